// The object's end of notification streams. A Worker holds each client's stream and keeps one hibernatable
// WebSocket here, on which it is told what its client's lists come to and which upstream feeds it may hold.

import { Buffer } from "node:buffer";
import { logError } from "../../log.ts";
import type { Caller } from "../../policy/caller.ts";
import { sha256 } from "../../policy/digest.ts";
import { LIMITS, TIMES } from "../../policy/limits.ts";
import { authenticate, resolve } from "../callers/credentials.ts";
import { keyExpiry } from "../callers/keys.ts";
import { type ClientKey, hasEnded } from "../calls/sessions.ts";
import { sourceOf } from "../catalogue/catalogues.ts";
import { type Core, perTenant, within } from "../core.ts";
import { noteNotified } from "../revocations/receipts.ts";
import { answerFeed, openFeed, subscribe, unsubscribe } from "./feeds.ts";
import {
  type Attachment,
  planFeeds,
  register,
  registryOf,
  type Stream,
  streamsOfClient,
  unregister,
} from "./registry.ts";
import { surveyor } from "./standing.ts";
import { type Applied, type Hello, type Notice, PING, PONG } from "./wire.ts";

/** Those who wait for a Worker to say that it has opened its feeds. */
const confirmationsOf = perTenant(() => new Map<string, () => void>());

export function sendNotice(socket: WebSocket, notice: Notice): void {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(notice));
}

function hangUp(socket: WebSocket, end?: Notice["end"]): void {
  if (end) sendNotice(socket, { end });
  socket.serializeAttachment(null);
  if (socket.readyState !== WebSocket.CLOSED) socket.close(1000);
}

/** Sends whatever its Worker does not know yet. True if a list that the client listens for has changed. */
function update(core: Core, stream: Stream, more: Notice = {}): boolean {
  const { kept, socket, seen } = stream;
  const plans = planFeeds(core, stream);
  const feeds = plans.length > 0 ? sha256(JSON.stringify(plans)) : "";
  const isAltered = kept.kinds.some((kind) => kept.digests?.[kind] !== seen?.digests[kind]);
  const isNew = kept.feeds === undefined;
  if (!isAltered && feeds === kept.feeds) return false;
  sendNotice(socket, {
    ...more,
    digests: isAltered || isNew ? seen?.digests : undefined,
    feeds: feeds === kept.feeds ? undefined : plans,
  });
  socket.serializeAttachment(Object.assign(kept, { digests: seen?.digests, feeds }));
  return isAltered;
}

/** Tells each open stream what the change that was just committed means for it. */
export function notifyStreams(core: Core, revocation: string | undefined): void {
  const registry = registryOf(core);
  registry.surveyed = true;
  registry.lookouts.clear();
  if (registry.streams.size === 0) return;
  const standingOf = surveyor(core);
  const now = Date.now();
  const told: Caller[] = [];
  for (const stream of registry.streams.values()) {
    try {
      const party = resolve(core, stream.kept.credential, now);
      stream.seen = party && { ...standingOf(party.caller, stream.kept), party };
      if (party && update(core, stream)) told.push(party.caller);
      if (party) continue;
      hangUp(stream.socket, "unauthenticated");
    } catch (error) {
      // Its Worker connects again and is decided afresh, so one stream's fault cannot keep a change from the rest.
      logError("stream.notify_failed", error, core.meta.name);
      hangUp(stream.socket);
    }
    unregister(core, stream);
  }
  if (revocation !== undefined && told.length > 0) noteNotified(core, revocation, told);
}

/** The registry, with every stream's standing worked out, which a wake from hibernation has lost. */
export function surveyed(core: Core): ReturnType<typeof registryOf> {
  const registry = registryOf(core);
  if (!registry.surveyed) notifyStreams(core, undefined);
  return registry;
}

/** Ends a stream, and hands what it was doing for others to those who can go on with it. */
function drop(core: Core, stream: Stream, end?: Notice["end"]): void {
  const { streams, lookouts } = registryOf(core);
  const { credential, client } = stream.kept;
  hangUp(stream.socket, end);
  unregister(core, stream);
  const user = stream.seen?.party.caller.user ?? "";
  const watched = [...(stream.seen?.reachable.values() ?? [])].filter(
    (endpoint) => lookouts.get(sourceOf(endpoint, user)) === stream,
  );
  for (const endpoint of watched) lookouts.delete(sourceOf(endpoint, user));
  const heirs = watched.map(({ id, perUser }) =>
    streams.values().find(({ seen }) => seen?.reachable.has(id) && (!perUser || seen.party.caller.user === user)),
  );
  for (const heir of new Set([...heirs, streamsOfClient(core, credential.holder, client.session).at(-1)])) {
    if (heir) update(core, heir);
  }
}

function greet(core: Core, socket: WebSocket, hello: Hello): void {
  const { streams, byHolder } = surveyed(core);
  const { id, credential, client } = hello;
  const replaced = streams.get(id);
  if (replaced) drop(core, replaced);
  const now = Date.now();
  const party = authenticate(core, credential, now);
  if (!party) return hangUp(socket, "unauthenticated");
  if (hasEnded(core, { party, session: client.session })) return hangUp(socket, "session_ended");
  const held = byHolder.get(credential.holder) ?? [];
  if (held.length >= LIMITS.streamsPerCaller) {
    for (const other of held) sendNotice(other.socket, { probe: true });
    return hangUp(socket, "too_many");
  }
  if (Buffer.byteLength(JSON.stringify({ ...hello, subscriptions: [] })) > LIMITS.streamCallerBytes)
    return hangUp(socket, "too_large");

  const previous = streamsOfClient(core, credential.holder, client.session).at(-1);
  const stream = register(core, socket, hello);
  stream.seen = { ...surveyor(core)(party.caller, hello), party };
  if (previous) update(core, previous);
  const expiresAt =
    credential.kind === "key" ? keyExpiry(core, credential.hash) : "expiresAt" in credential && credential.expiresAt;
  update(core, stream, { expiresIn: expiresAt ? expiresAt - now : undefined });
}

/** Answers a Worker's request for a socket. Who it is for comes in the first message. */
export function acceptStream(ctx: DurableObjectState): Response {
  const { 0: theirs, 1: ours } = new WebSocketPair();
  ctx.setWebSocketAutoResponse(new WebSocketRequestResponsePair(PING, PONG));
  ctx.acceptWebSocket(ours);
  return new Response(null, { status: 101, webSocket: theirs });
}

/** `core` is undefined where there is no tenant. */
export function onStreamMessage(core: Core | undefined, socket: WebSocket, text: string | ArrayBuffer): void {
  if (!core || typeof text !== "string") return hangUp(socket, "unauthenticated");
  const message = JSON.parse(text) as Hello | Applied;
  if ("applied" in message) confirmationsOf(core).get(message.applied)?.();
  else greet(core, socket, message);
}

export function onStreamClose(core: Core | undefined, socket: WebSocket): void {
  const kept = socket.deserializeAttachment() as Attachment | null;
  const stream = core && kept && surveyed(core).streams.get(kept.id);
  if (core && stream && stream.kept.order === kept.order) return drop(core, stream);
  // A socket that closed while the object slept is no longer among its own, and the survey has passed its work on.
  hangUp(socket);
}

/**
 * After a change to an older client's sessions or subscriptions. It waits briefly for the feeds to open,
 * so that what the upstream says next is heard.
 */
export async function refeed(core: Core, { party, session }: ClientKey): Promise<void> {
  const stream = streamsOfClient(core, party.credential.holder, session).at(-1);
  if (!stream) return;
  const before = stream.kept.feeds;
  surveyed(core);
  if (stream.seen) update(core, stream);
  if (stream.kept.feeds === before) return;
  const confirm = crypto.randomUUID();
  const confirmations = confirmationsOf(core);
  sendNotice(stream.socket, { confirm });
  await within(TIMES.admission, new Promise<void>((done) => confirmations.set(confirm, done)));
  confirmations.delete(confirm);
}

export function endStreams(core: Core, { party, session }: ClientKey): void {
  surveyed(core);
  for (const stream of streamsOfClient(core, party.credential.holder, session)) drop(core, stream, "session_ended");
}

export const streamOperations = { openFeed, answerFeed, subscribe, unsubscribe };
