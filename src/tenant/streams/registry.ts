import { decide } from "../../policy/decide.ts";
import { isObject } from "../../policy/json.ts";
import type { Endpoint } from "../../policy/policy.ts";
import { MODERN_VERSION } from "../../policy/protocol.ts";
import { clientState } from "../calls/sessions.ts";
import { catalogueOf, sourceOf } from "../catalogue/catalogues.ts";
import { type Core, perTenant } from "../core.ts";
import type { Party } from "../record/journal.ts";
import { table } from "../store.ts";
import type { Standing } from "./standing.ts";
import { CHANGE_KINDS, type Digests, type FeedPlan, type Hello, type Subscription } from "./wire.ts";

/** What is kept on a socket, so that it outlasts hibernation. */
export interface Attachment extends Omit<Hello, "subscriptions"> {
  /** Counts up as streams are opened. */
  order: number;
  /** Its subscriptions are in storage, since they may be more than an attachment holds. */
  subscribes: boolean;
  /** What its Worker was last told: the digests, and a digest of the feeds. */
  digests?: Digests;
  feeds?: string;
}

export interface Stream {
  socket: WebSocket;
  kept: Attachment;
  subscriptions: Subscription[];
  /** As of the last commit. Absent until the streams are first gone through after a wake. */
  seen?: Standing & { party: Party };
}

interface Registry {
  /** By id, oldest first. */
  streams: Map<string, Stream>;
  byHolder: Map<string, Stream[]>;
  /** For each catalogue, the oldest stream that may listen to its upstream. */
  lookouts: Map<string, Stream>;
  lastOrder: number;
  surveyed: boolean;
}

const subscribed = table<Subscription[]>("stream-subscriptions");

function enter(registry: Registry, stream: Stream): void {
  const { id, credential, order } = stream.kept;
  registry.streams.set(id, stream);
  registry.byHolder.set(credential.holder, [...(registry.byHolder.get(credential.holder) ?? []), stream]);
  registry.lastOrder = order;
}

export const registryOf = perTenant((core): Registry => {
  const registry: Registry = {
    streams: new Map(),
    byHolder: new Map(),
    lookouts: new Map(),
    lastOrder: 0,
    surveyed: false,
  };
  const saved = new Map(Array.from(subscribed.entries(core), ([[id = ""], subscriptions]) => [id, subscriptions]));
  const found = core.ctx.getWebSockets().flatMap((socket) => {
    const kept = socket.deserializeAttachment() as Attachment | null;
    return kept ? [{ socket, kept, subscriptions: saved.get(kept.id) ?? [] }] : [];
  });
  for (const stream of found.toSorted((a, b) => a.kept.order - b.kept.order)) enter(registry, stream);
  // A reset closes sockets without a word.
  for (const id of saved.keys()) if (!registry.streams.has(id)) subscribed.delete(core, [id]);
  return registry;
});

export function register(core: Core, socket: WebSocket, { subscriptions, ...hello }: Hello): Stream {
  const registry = registryOf(core);
  const kept = { ...hello, order: registry.lastOrder + 1, subscribes: subscriptions.length > 0 };
  socket.serializeAttachment(kept);
  if (kept.subscribes) subscribed.put(core, [kept.id], subscriptions);
  const stream = { socket, kept, subscriptions };
  enter(registry, stream);
  return stream;
}

export function unregister(core: Core, stream: Stream): void {
  const { streams, byHolder } = registryOf(core);
  const { id, credential, subscribes } = stream.kept;
  streams.delete(id);
  const others = byHolder.get(credential.holder)?.filter((each) => each !== stream) ?? [];
  if (others.length > 0) byHolder.set(credential.holder, others);
  else byHolder.delete(credential.holder);
  if (subscribes) subscribed.delete(core, [id]);
}

/** An older client's GET streams, oldest first. */
export function streamsOfClient(core: Core, holder: string, session: string | undefined): Stream[] {
  const held = registryOf(core).byHolder.get(holder) ?? [];
  return held.filter(({ kept: { client } }) => !client.modern && client.session === session);
}

/** Whether an upstream declares a flag, such as `subscribe`, in one of its capabilities. */
function offers(core: Core, endpoint: Endpoint, user: string, capability: string, flag: string): boolean {
  const declared = catalogueOf(core, endpoint, user)?.capabilities[capability];
  return isObject(declared) && declared[flag] === true;
}

/** Between older peers a subscription is passed on whatever the upstream declares, and the upstream answers for itself. */
export function canSubscribe(core: Core, endpoint: Endpoint, user: string, modernClient: boolean): boolean {
  const isTranslated = modernClient || catalogueOf(core, endpoint, user)?.protocolVersion === MODERN_VERSION;
  return !isTranslated || offers(core, endpoint, user, "resources", "subscribe");
}

/** Makes the stream the lookout for each catalogue that it can reach and that has none. */
function claimLookouts(core: Core, stream: Stream, { party, reachable }: NonNullable<Stream["seen"]>): Endpoint[] {
  const { lookouts } = registryOf(core);
  const { user } = party.caller;
  return [...reachable.values()].filter((endpoint) => {
    const source = sourceOf(endpoint, user);
    if (!lookouts.has(source) && CHANGE_KINDS.some((kind) => offers(core, endpoint, user, kind, "listChanged"))) {
      lookouts.set(source, stream);
    }
    return lookouts.get(source) === stream;
  });
}

/** The feeds that a stream needs and that its caller may have, as things stand. */
export function planFeeds(core: Core, stream: Stream): FeedPlan[] {
  if (!stream.seen) return [];
  const { party, reachable } = stream.seen;
  const { client, credential, only } = stream.kept;
  const plans = new Map<string, FeedPlan>();
  const spokenAt = (endpoint: Endpoint): string | undefined =>
    catalogueOf(core, endpoint, party.caller.user)?.protocolVersion;
  const planFor = (endpoint: Endpoint): FeedPlan => {
    const { id, server, version } = endpoint;
    const plan = plans.get(id) ?? {
      id,
      server,
      version,
      protocolVersion: spokenAt(endpoint),
      lookout: false,
      subscriptions: [],
    };
    plans.set(id, plan);
    return plan;
  };
  for (const endpoint of claimLookouts(core, stream, stream.seen)) planFor(endpoint).lookout = true;

  // An upstream takes one GET for each session, and a client that opens another has usually lost the first.
  const isNewest = streamsOfClient(core, credential.holder, client.session).at(-1) === stream;
  const state = isNewest ? clientState(core, { party, session: client.session }) : undefined;
  for (const [id, { sessionId }] of Object.entries(state?.upstreams ?? {})) {
    const endpoint = reachable.get(id);
    if (endpoint && sessionId !== undefined && spokenAt(endpoint) !== MODERN_VERSION)
      planFor(endpoint).sessionId = sessionId;
  }
  for (const subscription of state?.subscriptions ?? stream.subscriptions) {
    const { server, uri: name } = subscription;
    if (only && !only.includes(server)) continue;
    const call = { stage: "running", kind: "resource", server, name, args: "{}" } as const;
    const verdict = decide(core.state, party.caller, call, Date.now());
    if (verdict.decision !== "allowed") continue;
    const isOffered = canSubscribe(core, verdict.endpoint, party.caller.user, client.modern);
    if (isOffered) planFor(verdict.endpoint).subscriptions.push(subscription);
  }
  return [...plans.values()];
}
