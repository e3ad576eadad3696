// What a Worker that holds a client's stream and the tenant's object say to each other on their WebSocket.
// As on the call path, fields may be added here but never change their meaning.

import type { Credential } from "../../policy/caller.ts";
import type { Client } from "../../policy/protocol.ts";

export const CHANGE_KINDS = ["tools", "prompts", "resources"] as const;
export type ChangeKind = (typeof CHANGE_KINDS)[number];

/** A digest of each list as one client is shown it. */
export type Digests = Record<ChangeKind, string>;

/** The runtime answers a ping without waking the object. */
export const PING = "ping";
export const PONG = "pong";

export interface Subscription {
  server: string;
  /** The upstream's own URI. */
  uri: string;
  /** The URI as the client gave it. */
  asked: string;
  /** The upstream session that has been told of it. */
  madeIn?: string;
}

/** The first message on a socket. */
export interface Hello {
  /** Stays the same when the Worker connects again. */
  id: string;
  credential: Credential;
  client: Client;
  shared: boolean;
  only?: readonly string[];
  kinds: ChangeKind[];
  /** Those of a `subscriptions/listen`, each already admitted. */
  subscriptions: Subscription[];
}

/** A stream that the Worker is to hold open to one upstream, for its client's stream. */
export interface FeedPlan {
  /** The endpoint's id. */
  id: string;
  server: string;
  version: string;
  protocolVersion?: string;
  /** It is the one that hears of changes to the upstream's lists for everyone who shares the catalogue. */
  lookout: boolean;
  /** The older client's own session at the upstream, whose logs and requests are the client's. */
  sessionId?: string;
  subscriptions: Subscription[];
}

/** From the object. The first one has `digests` and `feeds`, or else `end`. */
export interface Notice {
  digests?: Digests;
  /** All the feeds that the stream may have. Any other is to be closed. */
  feeds?: FeedPlan[];
  /** To be sent back as `Applied` once those feeds are open. */
  confirm?: string;
  /** Milliseconds until the credential expires. */
  expiresIn?: number;
  /** A client's answer to a request that came from a feed, as JSON text. */
  answer?: { feed: string; text: string };
  /** Asks for a write to the client, which is the only way to find that it has left. */
  probe?: boolean;
  end?: "unauthenticated" | "too_many" | "too_large" | "session_ended";
}

export interface Applied {
  applied: string;
}
