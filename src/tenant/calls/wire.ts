// What a Worker and the tenant's object say to each other on the call path. A deploy leaves the two on
// different releases for minutes, so fields may be added here but never change their meaning.

import type { Call } from "../../policy/call.ts";
import type { Credential } from "../../policy/caller.ts";
import type { Ending } from "../../policy/events.ts";
import type { Refusal } from "../../policy/refusals.ts";
import type { Peer } from "../../upstream/peer.ts";

export const SESSION_ENDED = "This session has ended. Initialize again.";

export interface Ask {
  /** The call's id. Asking again under it decides again, and records nothing more. */
  id: string;
  credential: Credential;
  method: string;
  /** A `server` of "" is for the authority to find: by the URI of a resource, or by `task`. */
  call: Call;
  /** The servers that the URL is narrowed to. */
  only?: readonly string[];
  /** The client's older-era session. */
  session?: string;
  /** An older client's JSON-RPC id, as JSON text, by which it may cancel the call. */
  requestId?: string;
  /** A task handle, which stands for the call that made it. */
  task?: string;
  /** The `Mcp-Param-*` headers of a 2026-07-28 client. */
  params?: Record<string, string>;
  traceparent?: string;
  /** The call has been sent, so its credential's expiry no longer matters. */
  sent?: boolean;
}

export interface Route {
  server: string;
  version: string;
  /** The upstream's own name for the tool, prompt, resource or task. */
  name: string;
  revision: number;
  timeoutMs: number;
  /** Absent while a handshake or a token is still to be got: `prepare`, then ask again. */
  peer?: Peer;
  /** `Mcp-Param-*` headers, made from the arguments. */
  params?: Record<string, string>;
  /** The level that an older client has set. */
  logLevel?: string;
}

export type Answer =
  | { is: "admitted"; route: Route }
  | { is: "refused"; refusal: Refusal }
  | { is: "unauthenticated" }
  | { is: "session_ended" }
  | { is: "needs_arguments" }
  | { is: "header_mismatch"; header: string };

export interface Settlement extends Ending {
  id: string;
  /** The upstream cannot have run it, so its quota and approval are given back. */
  unsent?: boolean;
  /** The failure looked like an upstream that is down. */
  down?: boolean;
}

/** All that one isolate has queued for a tenant. */
export interface Batch {
  isolate: string;
  asks: Ask[];
  settlements: Settlement[];
}

/** What the authority wants done with a running call. With no field but `id`: ask again, with the arguments. */
export interface Order {
  id: string;
  refusal?: Refusal;
  cancel?: boolean;
  /** The client's answers to requests that this call sent it, as JSON text. */
  answers?: string[];
}
