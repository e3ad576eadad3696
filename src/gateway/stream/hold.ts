import { LIMITS, TIMES } from "../../policy/limits.ts";
import { within } from "../../tenant/core.ts";
import { tenantOf } from "../../tenant/remote.ts";
import type { Hello, Notice } from "../../tenant/streams/wire.ts";
import { tell } from "../../upstream/peer.ts";
import type { Visit } from "../context.ts";
import { openReply } from "../reply.ts";
import type { Feed, FeedHost } from "./feed.ts";
import { feedsOf } from "./feeds.ts";
import { listChanged, notificationFor, openFeedRelay } from "./relay.ts";
import { backOff, connectSocket, type Socket } from "./socket.ts";

/** What a `subscriptions/listen` adds to a stream, all as JSON text. */
export interface Listening {
  id: string;
  opening: string;
  closing: string;
}

/** Messages from one stream's feeds that may be on their way to the client before the feeds are made to wait. */
const RELAYS_AT_ONCE = 32;
/** Only a write shows that the client has left, and one that holds feeds open should not be waited on for long. */
const FEEDING_COMMENT_MS = 1000;
/** The longest that a timer can be set for. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/**
 * Serves a client's stream until the client goes or its credential ends. The stream outlives
 * any one socket: digests are compared here, so what changed while the object was away is still noticed.
 */
export function holdStream(visit: Visit, hello: Hello, firstSocket: Socket, listening?: Listening): Promise<Response> {
  const { env, tenant: name } = visit;
  const { subjectToken } = visit.view;
  const reply = openReply(visit.request, () => finish("left"));
  const tenant = tenantOf(env, name);
  const relay = openFeedRelay(hello.shared, listening?.id);
  const controller = new AbortController();
  const { signal } = controller;
  const refreshes = new Map<string, { again: boolean }>();
  let connection = Promise.withResolvers<Socket | undefined>();
  let socket: Socket | undefined = firstSocket;
  let { digests } = firstSocket.first;
  let expiry: ReturnType<typeof setTimeout> | undefined;
  let comments: ReturnType<typeof setInterval> | undefined;
  let relaying = 0;
  let steps = 0;

  function finish(how: "left" | "ended"): void {
    if (signal.aborted) return;
    controller.abort(how);
    void feeds.stop(how === "left");
    reply.end(how === "ended" ? listening?.closing : undefined);
    socket?.close();
    connection.resolve(undefined);
  }

  function step(): void {
    if (++steps > LIMITS.stepsPerStream) finish("left");
  }

  async function write(message: string): Promise<void> {
    if (signal.aborted) return;
    // A client that has stopped reading would otherwise be queued for without end.
    const taken = reply.send(message).then(() => true);
    if (!(await within(2 * TIMES.keepAlive, taken))) finish("left");
  }

  async function caughtUp(): Promise<void> {
    while (!signal.aborted && !(await (await connection.promise)?.isCaughtUp())) await scheduler.wait(0);
  }

  /** However often an upstream says so, one read is under way and at most one more follows it. */
  async function refresh({ plan: { id, server, version } }: Feed): Promise<void> {
    const underWay = refreshes.get(id);
    if (underWay) return void (underWay.again = true);
    const state = { again: true };
    refreshes.set(id, state);
    for (let failures = 0; state.again && !signal.aborted; failures++) {
      state.again = false;
      step();
      await tenant.upstreamChanged(hello.credential, server, version, subjectToken).catch(() => (state.again = true));
      if (state.again) await backOff(failures, TIMES.authority, signal);
    }
    refreshes.delete(id);
  }

  const host: FeedHost = {
    tenant,
    asking: { stream: hello.id, subjectToken },
    caughtUp,
    step,
    onGap: (feed) => void refresh(feed),
    async onMessage(feed, message) {
      if (message.value.method === undefined) return;
      relaying++;
      // Each message waits for its own proof that no acknowledged change refuses it, and then for its turn.
      const turn = Promise.all([caughtUp(), queue]).then(async () => {
        const { toClient, toUpstream, listChanged: isStale } = feed.signal.aborted ? {} : relay.pass(feed, message);
        if (isStale) void refresh(feed);
        if (toUpstream) step();
        if (toUpstream && feed.peer) await tell(feed.peer, { body: toUpstream, signal: feed.signal });
        if (toClient) await write(toClient);
        relaying--;
      });
      queue = turn;
      if (relaying >= RELAYS_AT_ONCE) await turn;
    },
  };
  const feeds = feedsOf(host);
  const opened = Promise.withResolvers<void>();
  let queue: Promise<unknown> = opened.promise;

  function onNotice(from: Socket, notice: Notice): void {
    const { confirm, answer, expiresIn } = notice;
    if (notice.end) return finish("ended");
    if (notice.feeds) {
      feeds.apply(notice.feeds);
      clearInterval(comments);
      if (notice.feeds.length > 0) comments = setInterval(() => reply.keepAlive(), FEEDING_COMMENT_MS);
    }
    if (confirm !== undefined) void feeds.ready().then(() => from.send({ applied: confirm }));
    if (expiresIn !== undefined) {
      clearTimeout(expiry);
      expiry = setTimeout(() => finish("ended"), Math.min(expiresIn, LONGEST_TIMER_MS));
    }
    const asker = answer && feeds.get(answer.feed);
    const body = answer && relay.answer(answer.text);
    if (body) step();
    if (asker?.peer && body) void tell(asker.peer, { body, signal: asker.signal });
    if (notice.probe) reply.keepAlive();
    if (!notice.digests) return;
    for (const kind of hello.kinds.filter((each) => digests?.[each] !== notice.digests?.[each])) {
      void opened.promise.then(() => reply.send(notificationFor(listening?.id, listChanged(kind))));
    }
    digests = notice.digests;
  }

  async function reconnect(): Promise<Socket | undefined> {
    // As with a running call, a feed goes on for only so long without word from the authority.
    const lease = setTimeout(() => void feeds.stop(false), TIMES.lease);
    let next: Socket | undefined;
    for (let failures = 0; !next && !signal.aborted; failures++) {
      await backOff(failures, TIMES.authority, signal);
      step();
      if (!signal.aborted) next = await connectSocket(env, name, hello);
    }
    clearTimeout(lease);
    if (!signal.aborted) return next;
    next?.close();
    return undefined;
  }

  async function greet(): Promise<void> {
    if (listening) {
      if (hello.subscriptions.length > 0) await within(TIMES.acknowledge, feeds.ready());
      await write(listening.opening);
    }
    opened.resolve();
  }

  async function serve(): Promise<void> {
    const keepAlive = setInterval(() => {
      reply.keepAlive();
      void socket?.isCaughtUp();
    }, TIMES.keepAlive);
    reply.keepAlive();
    while (socket) {
      const current = socket;
      const lost = current.follow((notice) => onNotice(current, notice));
      connection.resolve(current);
      if (current === firstSocket) void greet();
      await lost;
      if (signal.aborted) break;
      connection = Promise.withResolvers();
      socket = await reconnect();
    }
    clearInterval(keepAlive);
    clearInterval(comments);
    clearTimeout(expiry);
    await feeds.stop(signal.reason === "left");
  }

  // Under waitUntil, so that the feeds of a client that has left are still closed.
  visit.ctx.waitUntil(serve());
  return reply.response;
}
