import type { Members } from "../policy/json.ts";
import { LIMITS } from "../policy/limits.ts";
import { Problem } from "../policy/problem.ts";
import type { Refusal } from "../policy/refusals.ts";
import { type Route, SESSION_ENDED } from "../tenant/calls/wire.ts";
import { tenantOf } from "../tenant/remote.ts";
import {
  bodyMessages,
  isAnswerTo,
  isEventStream,
  type Message,
  messagesOf,
  type StreamPosition,
} from "../upstream/messages.ts";
import { errorAnswer, HEADER_MISMATCH, type Peer } from "../upstream/peer.ts";
import { type Stale, UpstreamError } from "../upstream/upstream-error.ts";
import type { Asides } from "./asides.ts";
import type { Relayed } from "./calls.ts";
import type { Visit } from "./context.ts";
import type { Admission, Flight } from "./flight.ts";
import { outboundRequest } from "./outbound.ts";
import { RpcError } from "./rpc.ts";

/** One call on its way through the gateway. */
export interface Passage {
  visit: Visit;
  relayed: Relayed;
  flight: Flight;
  asides: Asides;
  /** The request that the upstream is working on. */
  pending?: { id: string; route: Route; peer: Peer };
  /** When the upstream was last heard from, or written to. */
  heardAt: number;
}

/** The upstream's answer. `rest` reads its stream to the end, so that the connection can be used again. */
export interface Answered {
  message: Message;
  route: Route;
  peer: Peer;
  rest?: AsyncIterator<Message>;
}

export type Stopped = { refusal: Refusal & { down?: boolean } };

type Ready = Required<Admission> & { peer: Peer };

/** Each can find that the one before has been overtaken, as by a token that expired in between. */
const PREPARATIONS = 3;
const LONGEST_POLL_WAIT_MS = 10_000;

export function untilHalted<T>({ signal }: Flight, work: Promise<T>): Promise<T> {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason));
    work.then(resolve, reject);
  });
}

/** An admission that can be sent on at once, getting a token and a session first if need be. */
export async function ready({ visit, flight }: Passage, renew?: Stale): Promise<Ready | Stopped> {
  let stale = renew;
  for (let preparations = 0; preparations <= PREPARATIONS; preparations++) {
    if (preparations > 0 || stale) {
      const { client, subjectToken } = visit.view;
      const preparing = tenantOf(visit.env, visit.tenant).prepare(flight.id, { client, stale, subjectToken });
      const refusal = await untilHalted(
        flight,
        preparing.catch((): Refusal => ({ code: "authority_unavailable" })),
      );
      if (refusal) return { refusal };
      stale = undefined;
    }
    const admitted = await flight.admit();
    if (admitted.is === "refused") return admitted;
    if (admitted.is === "unauthenticated") throw new Problem(401, "The credential is not valid.");
    if (admitted.is === "session_ended") throw new Problem(404, SESSION_ENDED);
    if (admitted.is === "header_mismatch") {
      throw new RpcError(
        HEADER_MISMATCH,
        `The Mcp-Param-${admitted.header} header is missing, or disagrees with the body.`,
        400,
      );
    }
    const { route, send } = admitted;
    if (send && route.peer) return { is: "admitted", route, send, peer: route.peer };
  }
  return { refusal: { code: "upstream_unavailable", note: "No session with it could be kept open." } };
}

async function readAnswer(
  passage: Passage,
  first: Response,
  id: string,
  route: Route,
): Promise<Pick<Answered, "message" | "rest"> | Stopped> {
  const { flight, asides } = passage;
  const position: StreamPosition = {};
  for (let response = first; ;) {
    const messages = isEventStream(response) ? messagesOf(response, position) : (await bodyMessages(response)).values();
    for (let next = await messages.next(); !next.done; next = await messages.next()) {
      flight.signal.throwIfAborted();
      if (isAnswerTo(next.value, id))
        return { message: next.value, rest: Symbol.asyncIterator in messages ? messages : undefined };
      await asides.pass(next.value, route);
      passage.heardAt = Date.now();
    }
    // An older upstream may close its stream on purpose, having said where and when to take it up again.
    const { lastEventId, retryMs } = position;
    if (lastEventId === undefined || retryMs === undefined) break;
    await untilHalted(flight, scheduler.wait(Math.min(Math.max(retryMs, 50), LONGEST_POLL_WAIT_MS)));
    const again = await ready(passage);
    if ("refusal" in again) return again;
    response = await again.send({ method: "GET", headers: { "last-event-id": lastEventId } });
    if (!response.ok || !isEventStream(response)) break;
  }
  throw new UpstreamError("outcome_unknown", "The server's stream ended before its answer.");
}

/**
 * Admits one request and sends it. It is sent again only after the upstream has shown that it did not run it:
 * once for each thing that it turned down, and for a redirect within its own origin.
 */
export async function dispatch(passage: Passage, id: string, params: Members): Promise<Answered | Stopped> {
  const { visit, relayed, flight } = passage;
  const ranBefore = flight.sent;
  const renewed: Stale[] = [];
  const redirects: string[] = [];
  for (let stale: Stale | undefined; ;) {
    const admission = await ready(passage, stale);
    if ("refusal" in admission) return admission;
    const { route, peer } = admission;
    const sending = admission.send(outboundRequest(visit, relayed, route, peer, { id, params }), redirects.at(-1));
    flight.sent = true;
    passage.pending = { id, route, peer };
    passage.heardAt = Date.now();
    const response = await sending;
    if (response.ok) {
      const read = await readAnswer(passage, response, id, route);
      return "refusal" in read ? read : { message: read.message, route, peer, rest: read.rest };
    }
    try {
      return { message: await errorAnswer(peer, response, id), route, peer };
    } catch (error) {
      if (!(error instanceof UpstreamError) || error.code === "outcome_unknown") throw error;
      flight.sent = ranBefore;
      passage.pending = undefined;
      const { location } = error.details;
      stale = error.details.stale;
      if (location !== undefined && redirects.length < LIMITS.redirects) redirects.push(location);
      else if (stale && !renewed.includes(stale)) renewed.push(stale);
      else throw error;
    }
  }
}
