import { METHOD_NOT_FOUND } from "@modelcontextprotocol/server";
import { isObject } from "../../policy/json.ts";
import { TIMES } from "../../policy/limits.ts";
import type { TenantRemote } from "../../tenant/remote.ts";
import type { FeedRequest } from "../../tenant/streams/feeds.ts";
import type { FeedPlan } from "../../tenant/streams/wire.ts";
import { closeSession, initialize } from "../../upstream/handshake.ts";
import { isEventStream, type Message, messagesOf, type StreamPosition } from "../../upstream/messages.ts";
import { errorAnswer, isModern, mirrorHeaders, modernMeta, type Peer, request, send } from "../../upstream/peer.ts";
import { asUpstreamError } from "../../upstream/upstream-error.ts";
import { backOff } from "./socket.ts";

export const LISTEN = "subscriptions/listen";
const LISTEN_ID = "feed";
const LONGEST_RETRY_MS = 60_000;
/** A stream that its upstream ends sooner than this has heard nothing, so there is no gap to close yet. */
const SETTLED_MS = 200;
/** The ways in which servers say that they have no such stream. */
const NO_STREAM = new Set([400, 404, 405, 406, 415, 501]);

/** What a feed needs of the client's stream that it is held for. */
export interface FeedHost {
  tenant: TenantRemote;
  asking: Pick<FeedRequest, "stream" | "subjectToken">;
  /** Resolves once every change that has been acknowledged so far has had its effect on the feeds. */
  caughtUp(): Promise<void>;
  /** Counts a few requests against what one stream may make. */
  step(): void;
  onMessage(feed: Feed, message: Message): Promise<void>;
  /** The upstream's lists may have changed while nobody was listening. */
  onGap(feed: Feed): void;
}

/** A stream of notifications from one upstream, kept open until it is stopped. */
export interface Feed {
  plan: FeedPlan;
  /** Where it is connected. */
  peer?: Peer;
  signal: AbortSignal;
  /** Its first attempt to connect has come to something. */
  ready: Promise<void>;
  done: Promise<void>;
  /** `tidily` also closes a session that was opened for it, which a caller who has lost the server may not do. */
  stop(tidily: boolean): void;
}

function listen(peer: Peer, { lookout, subscriptions }: FeedPlan, signal: AbortSignal): Promise<Response> {
  const notifications = {
    ...(lookout && { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true }),
    ...(subscriptions.length > 0 && { resourceSubscriptions: [...new Set(subscriptions.map(({ uri }) => uri))] }),
  };
  const params = { notifications, _meta: modernMeta({}) };
  const body = JSON.stringify({ jsonrpc: "2.0", id: LISTEN_ID, method: LISTEN, params });
  return send(peer, { body, headers: mirrorHeaders(peer, LISTEN, undefined) }, signal);
}

/** `isLate`: the stream has been open for a while, so this feed takes over from another. */
export function startFeed(host: FeedHost, plan: FeedPlan, isLate: boolean): Feed {
  const controller = new AbortController();
  const { signal } = controller;
  const ready = Promise.withResolvers<void>();
  let position: StreamPosition = {};
  let rejected: Peer["auth"] | undefined;
  let isRecorded = false;
  let hasGap = isLate;
  let settling: ReturnType<typeof setTimeout> | undefined;
  let isTidy = false;
  /** A session that was opened for this feed alone. */
  let opened: Pick<Peer, "sessionId" | "protocolVersion"> | undefined;
  /** The client's own, until the upstream says that it has forgotten it. */
  let borrowed = plan.sessionId;

  async function allowed(): Promise<void> {
    host.step();
    await host.caughtUp();
    signal.throwIfAborted();
  }

  async function olderStream(base: Peer, stateful: boolean): Promise<Response> {
    if (stateful && borrowed === undefined && !opened) {
      const { sessionId, protocolVersion } = (await initialize(base, {}, signal)).peer;
      opened = { sessionId, protocolVersion };
    }
    const peer = (feed.peer = { ...base, sessionId: borrowed, ...opened });
    const untold = feed.plan.subscriptions.filter(({ madeIn }) => madeIn === undefined || madeIn !== peer.sessionId);
    for (const uri of new Set(untold.map((subscription) => subscription.uri))) {
      await allowed();
      await request(peer, { method: "resources/subscribe", params: { uri }, signal }).catch((error: unknown) => {
        // One resource that the upstream turns down must not silence the others.
        if (asUpstreamError(error).details.rpcCode === undefined) throw error;
      });
    }
    await allowed();
    const headers = position.lastEventId === undefined ? undefined : { "last-event-id": position.lastEventId };
    return send(peer, { method: "GET", headers }, signal);
  }

  /** One connection, from its decision to its end. False if the upstream offers no such stream. */
  async function connect(): Promise<boolean> {
    host.step();
    const route = await host.tenant.openFeed({ ...host.asking, feed: plan.id, again: isRecorded, rejected });
    rejected = undefined;
    if (!route) return true;
    isRecorded = true;
    const { stateful, ...base } = route;
    await allowed();
    const isFresh = !opened && borrowed === undefined;
    feed.peer = base;
    const response = await (isModern(base) ? listen(base, feed.plan, signal) : olderStream(base, stateful));
    const { status } = response;
    // A 404 in a session that is seconds old is from a server that has no route for GET.
    if ((status === 404 && isFresh) || (response.ok && !isEventStream(response))) {
      await response.body?.cancel();
      return false;
    }
    if (!response.ok) {
      position = {};
      await errorAnswer(feed.peer, response, LISTEN_ID).catch((error: unknown) => {
        if (asUpstreamError(error).details.stale) throw error;
      });
      return !NO_STREAM.has(status);
    }
    if (!isModern(base)) ready.resolve();
    if (hasGap && feed.plan.lookout) settling = setTimeout(() => host.onGap(feed), SETTLED_MS);
    for await (const message of messagesOf(response, position)) {
      ready.resolve();
      if (isObject(message.value.error) && message.value.error.code === METHOD_NOT_FOUND) return false;
      await host.onMessage(feed, message);
    }
    return true;
  }

  /** Whether to try again. */
  function recover(thrown: unknown): boolean {
    const { stale } = asUpstreamError(thrown).details;
    if (stale === "credential") rejected = feed.peer?.auth;
    if (stale === "protocol") host.onGap(feed);
    if (stale !== "session") return true;
    // The client's next call renews its session. Until then, only what needs no particular session can go on.
    opened = borrowed = undefined;
    position = {};
    return feed.plan.lookout || feed.plan.subscriptions.length > 0;
  }

  async function run(): Promise<void> {
    for (let failures = 0; !signal.aborted; failures++) {
      const startedAt = Date.now();
      const goesOn = await connect().catch(recover);
      ready.resolve();
      clearTimeout(settling);
      hasGap = true;
      if (!goesOn) break;
      if (Date.now() - startedAt > TIMES.keepAlive) failures = 0;
      await backOff(failures, LONGEST_RETRY_MS, signal);
    }
    if (opened && feed.peer && (isTidy || !signal.aborted)) await closeSession({ ...feed.peer, ...opened });
  }

  const feed: Feed = {
    plan,
    signal,
    ready: ready.promise,
    done: Promise.resolve().then(run),
    stop(tidily: boolean): void {
      isTidy = tidily;
      controller.abort();
      ready.resolve();
    },
  };
  return feed;
}
