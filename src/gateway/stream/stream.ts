// The two ways to open a notification stream: the older era's GET, and `subscriptions/listen`.

import { INVALID_REQUEST, SUBSCRIPTION_ID_META_KEY } from "@modelcontextprotocol/server";
import * as z from "zod";
import { randomId } from "../../identity/seal.ts";
import { LIMITS, TIMES } from "../../policy/limits.ts";
import { fieldName, Problem } from "../../policy/problem.ts";
import { carriedCapabilities, MODERN_VERSION } from "../../policy/protocol.ts";
import { describeRefusal, type Refusal } from "../../policy/refusals.ts";
import { SESSION_ENDED } from "../../tenant/calls/wire.ts";
import { CHANGE_KINDS, type ChangeKind, type Hello, type Subscription } from "../../tenant/streams/wire.ts";
import { callOf } from "../calls.ts";
import type { Visit } from "../context.ts";
import type { Envelope } from "../envelope.ts";
import { type Flight, takeOff } from "../flight.ts";
import { takesStream } from "../reply.ts";
import { invalidParams, jsonResponse, refusalText, resultText, RpcError } from "../rpc.ts";
import { LISTEN } from "./feed.ts";
import { holdStream } from "./hold.ts";
import { notificationFor } from "./relay.ts";
import { connectSocket, type Socket } from "./socket.ts";

/** One resource of a listen, decided as a call of its own. */
type Decided = { asked: string; flight: Flight } & (
  | { subscription: Subscription; refusal?: undefined }
  | { subscription?: undefined; refusal: Refusal }
);

const flag = z.boolean().optional();
const listenSchema = z.object({
  notifications: z.object({
    toolsListChanged: flag,
    promptsListChanged: flag,
    resourcesListChanged: flag,
    resourceSubscriptions: z
      .array(z.string().max(LIMITS.nameLength))
      .max(LIMITS.subscriptionsPerStream, `It is over the limit of ${LIMITS.subscriptionsPerStream} subscriptions.`)
      .default([]),
  }),
});

const TOO_MANY: Refusal = {
  code: "rate_limited",
  retryAfterMs: TIMES.drain,
  note: `This credential has ${LIMITS.streamsPerCaller} streams open, which is the limit.`,
};

const TOO_LARGE = "The token's claims and the client's capabilities are over a stream's limit of 15 kB.";

function requireEventStream({ request }: Visit): void {
  if (!takesStream(request.headers.get("accept")))
    throw new RpcError(INVALID_REQUEST, "Accept must include text/event-stream.", 406);
}

function helloOf({ view }: Visit, kinds: ChangeKind[], subscriptions: Subscription[]): Hello {
  const { credential, client, shared, only } = view;
  const capabilities = carriedCapabilities(client, client.modern);
  return { id: randomId("str"), credential, client: { ...client, capabilities }, shared, only, kinds, subscriptions };
}

/** Undefined if the caller has all the streams that it may have. */
async function connect({ env, tenant }: Visit, hello: Hello): Promise<Socket | undefined> {
  // A reset of the object fails the attempt that was under way, and the next one finds the new instance.
  const socket = (await connectSocket(env, tenant, hello)) ?? (await connectSocket(env, tenant, hello));
  if (!socket) throw new Problem(503, "The gateway's state cannot be reached. Try again shortly.");
  const { end } = socket.first;
  if (end === undefined) return socket;
  socket.close();
  if (end === "too_many") return undefined;
  if (end === "too_large") throw new RpcError(INVALID_REQUEST, TOO_LARGE, 400);
  if (end === "session_ended") throw new Problem(404, SESSION_ENDED);
  throw new Problem(401, "The credential is not valid.");
}

export async function openStream(visit: Visit): Promise<Response> {
  if (visit.request.headers.get("mcp-protocol-version") === MODERN_VERSION) {
    throw new RpcError(INVALID_REQUEST, `${MODERN_VERSION} has no GET stream. Send ${LISTEN}.`, 405);
  }
  requireEventStream(visit);
  const hello = helloOf(visit, [...CHANGE_KINDS], []);
  const socket = await connect(visit, hello);
  if (!socket) throw new RpcError(INVALID_REQUEST, TOO_MANY.note ?? "", 429);
  return holdStream(visit, hello, socket);
}

async function decideSubscription(visit: Visit, asked: string, flight: Flight): Promise<Decided> {
  const answer = await flight.admit();
  if (answer.is === "admitted") {
    return { asked, flight, subscription: { server: answer.route.server, uri: answer.route.name, asked } };
  }
  if (answer.is !== "refused") throw new Problem(401, "The credential is not valid.");
  const { url } = answer.refusal;
  return { asked, flight, refusal: { ...answer.refusal, url: url && visit.origin + url } };
}

export async function listen(visit: Visit, { values }: Envelope, id: string): Promise<Response> {
  requireEventStream(visit);
  const { data, error } = listenSchema.safeParse(values);
  if (!data)
    throw invalidParams(error.issues.map(({ path, message }) => `params.${fieldName(path)}: ${message}`)[0] ?? "");
  const { resourceSubscriptions, ...flags } = data.notifications;
  const kinds = CHANGE_KINDS.filter((kind) => flags[`${kind}ListChanged`]);
  const { credential, only } = visit.view;
  const flights = new Map(
    [...new Set(resourceSubscriptions)].map((uri) => {
      return [uri, takeOff(visit, { credential, only, method: LISTEN, call: callOf(visit, "resource", uri) })];
    }),
  );
  const refuse = (name: string, callId: string, refusal: Refusal): Response =>
    jsonResponse(refusalText({ id, method: LISTEN, modern: true, name, callId }, refusal));

  let honoured: string[] = [];
  try {
    const decided = await Promise.all(Array.from(flights, ([uri, flight]) => decideSubscription(visit, uri, flight)));
    const subscriptions = decided.flatMap(({ subscription }) => subscription ?? []);
    const refused = decided.filter((each) => each.refusal !== undefined);
    // A stream that is short of something only for now would look complete to its client for as long as it lasts.
    const passing = refused.find(({ refusal }) => refusal.code === "authority_unavailable");
    const fatal = passing ?? (kinds.length + subscriptions.length === 0 ? refused[0] : undefined);
    if (fatal) return refuse(fatal.asked, fatal.flight.id, fatal.refusal);

    const hello = helloOf(visit, kinds, subscriptions);
    const socket = await connect(visit, hello);
    if (!socket) return refuse(LISTEN, hello.id, TOO_MANY);
    honoured = socket.first.feeds?.flatMap((feed) => feed.subscriptions.map(({ asked }) => asked)) ?? [];
    const notifications = {
      ...Object.fromEntries(kinds.map((kind) => [`${kind}ListChanged`, true])),
      ...(honoured.length > 0 && { resourceSubscriptions: honoured }),
    };
    const denials = refused.map(({ asked, flight, refusal }) => ({
      uri: asked,
      ...describeRefusal(refusal, flight.id, asked).denial,
    }));
    const params = JSON.stringify({ notifications, _meta: denials.length > 0 ? { "callgate/denials": denials } : {} });
    return await holdStream(visit, hello, socket, {
      id,
      opening: notificationFor(id, "notifications/subscriptions/acknowledged", params),
      closing: resultText(id, `{"resultType":"complete","_meta":{"${SUBSCRIPTION_ID_META_KEY}":${id}}}`),
    });
  } finally {
    for (const [uri, flight] of flights) {
      flight.land(honoured.includes(uri) ? { outcome: "ok" } : { outcome: "failed", unsent: true });
    }
  }
}
