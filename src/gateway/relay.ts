import { entries, isObject, type Members, members, objectText, stringOf, withMembers } from "../policy/json.ts";
import { LIMITS, TIMES } from "../policy/limits.ts";
import { Problem } from "../policy/problem.ts";
import { invitesRetry, type Refusal } from "../policy/refusals.ts";
import type { Settlement } from "../tenant/calls/wire.ts";
import { isModern, notification, tell } from "../upstream/peer.ts";
import { asUpstreamError, UpstreamError } from "../upstream/upstream-error.ts";
import { openAsides } from "./asides.ts";
import { type Relayed, SUBSCRIPTION_METHODS } from "./calls.ts";
import type { Visit } from "./context.ts";
import { type Answered, dispatch, type Passage, type Stopped, untilHalted } from "./dispatch.ts";
import { type Halt, takeOff } from "./flight.ts";
import { openReply, type Reply } from "./reply.ts";
import { answerFor } from "./results.ts";
import { resumeRound, sealRound, setParam, urlElicitation } from "./rounds.ts";
import { refusalText, RpcError } from "./rpc.ts";
import { subscription } from "./stream/subscribe.ts";

type Ending = Omit<Settlement, "id" | "durationMs">;
export type Conversed = Ending & Pick<Answered, "rest">;

/** A call that is still running after this gets its headers. Comments then follow often, since only a write shows that the client has left. */
const STREAM_AFTER_MS = 1000;
const COMMENT_EVERY_MS = 1000;
/** An upstream that keeps its stream open after its answer is hung up on. */
const LINGER_MS = 1000;
/** How long a cut waits for an older upstream to take `notifications/cancelled` before it is reported. */
const CANCEL_WAIT_MS = 500;
const ENDED_TASK = ["completed", "failed", "cancelled"];

/** The older era requires an id in a URL elicitation, which 2026-07-28 has dropped. */
function withElicitationId(request: string): string {
  const params = members(members(request).get("params"));
  if (stringOf(params.get("mode")) !== "url" || params.has("elicitationId")) return request;
  return withMembers(request, { params: objectText(params.set("elicitationId", `"${crypto.randomUUID()}"`)) });
}

/** Puts a 2026-07-28 upstream's questions to an older client, and gives the params of the round that answers them. */
async function gatherInput({ asides, flight }: Passage, params: Members, result: Members): Promise<Members> {
  const responses = entries(result.get("inputRequests")).map(async ([key, request]): Promise<[string, string]> => {
    const method = stringOf(members(request).get("method"));
    const answer = members(
      await asides.ask(method === "elicitation/create" ? withElicitationId(request) : request, method),
    ).get("result");
    if (answer !== undefined) return [key, answer];
    throw new UpstreamError("outcome_unknown", "The server needs input that the client did not give.");
  });
  const answered = await untilHalted(flight, Promise.all(responses));
  const next = new Map(params);
  setParam(next, "inputResponses", answered.length > 0 ? objectText(answered) : undefined);
  setParam(next, "requestState", result.get("requestState"));
  return next;
}

function resultTypeOf({ message, peer }: Answered): unknown {
  return isModern(peer) && isObject(message.value.result) ? message.value.result.resultType : undefined;
}

/** The handles in a result, each replaced by one that is sealed to the caller. */
async function ownHandles({ visit, relayed, flight }: Passage, answered: Answered): Promise<Record<string, string>> {
  const { message, route } = answered;
  const { result } = message.value;
  if (!isObject(result)) return {};
  if (resultTypeOf(answered) === "input_required") {
    const state = new Map(message.result).get("requestState");
    return { requestState: sealRound(visit, relayed, { state, version: route.version, previous: flight.id }) };
  }
  const { task } = relayed.question;
  if (task !== undefined) {
    if (ENDED_TASK.includes(String(result.status))) await visit.authority.finishTask(task).catch(() => undefined);
    return "taskId" in result ? { taskId: JSON.stringify(task) } : {};
  }
  const ttlMs = typeof result.ttlMs === "number" ? result.ttlMs : undefined;
  if (await visit.authority.openTask(flight.id, String(result.taskId), ttlMs).catch(() => false))
    return { taskId: JSON.stringify(flight.id) };
  throw new UpstreamError("outcome_unknown", "It began a task that the gateway could not record.");
}

async function converse(passage: Passage, reply: Reply): Promise<Conversed | Stopped> {
  const { visit, relayed, flight } = passage;
  const { client, shared } = visit.view;
  let { params } = relayed.envelope;
  for (let round = 0; ; round++) {
    const answered = await dispatch(passage, round === 0 ? flight.id : `${flight.id}.${round}`, params);
    if ("refusal" in answered) return answered;
    passage.pending = undefined;
    const { message, route, peer, rest } = answered;
    const resultType = resultTypeOf(answered);
    if (resultType === "input_required" && !client.modern) {
      await rest?.return?.();
      if (round === LIMITS.inputRounds) break;
      params = await gatherInput(passage, params, new Map(message.result));
      continue;
    }
    const hasHandles = resultType === "input_required" || resultType === "task" || relayed.question.task !== undefined;
    const own = hasHandles ? await ownHandles(passage, answered) : undefined;
    flight.signal.throwIfAborted();
    const { id, method } = relayed;
    const how = {
      id,
      method,
      modernClient: client.modern,
      modernUpstream: isModern(peer),
      server: shared ? route.server : undefined,
    };
    const { text, status } = answerFor(message, how, own);
    reply.end(text, status);
    const { result } = message.value;
    return { outcome: !isObject(result) ? "failed" : result.isError === true ? "tool_error" : "ok", rest };
  }
  throw new UpstreamError("outcome_unknown", `The server asked for input more than ${LIMITS.inputRounds} times.`);
}

/** What the agent is told. Once the upstream may have acted, no refusal says that it did not. */
function honest(refusal: Refusal, { visit, relayed, flight }: Passage): Refusal {
  const { code, note, revision, revocation, url } = refusal;
  if (!flight.sent) {
    const linked = url === undefined ? refusal : { ...refusal, url: visit.origin + url };
    const unsent: Refusal = code === "outcome_unknown" ? { code: "authority_unavailable", note } : linked;
    // A client's SDK hides the rounds, so a harness that tries again would begin with the first.
    const isLaterRound = relayed.question.call.previous !== undefined;
    return isLaterRound && invitesRetry(unsent) ? { ...unsent, reached: "maybe" } : unsent;
  }
  return code === "revoked"
    ? { code, note, revision, revocation, reached: "maybe" }
    : { code: "outcome_unknown", note, revision };
}

function haltOf(error: unknown, sent: boolean): Halt {
  const { code, message: note, details } = asUpstreamError(error);
  const isOurs = !sent && !(error instanceof UpstreamError);
  return {
    outcome: "failed",
    refusal: isOurs ? { code: "authority_unavailable" } : { code, note, retryAfterMs: details.retryAfterMs },
    down: !isOurs && details.down,
  };
}

/** Ends a call that has no answer to relay: tells the client why, and an older upstream to stop. */
async function abandon(passage: Passage, reply: Reply, halt: Halt): Promise<Ending> {
  const { visit, relayed, flight, pending } = passage;
  const refusal = halt.refusal && honest(halt.refusal, passage);
  const refusing = { ...relayed, modern: visit.view.client.modern, callId: flight.id };
  reply.end(refusal && (urlElicitation(visit, relayed, refusal, flight.id) ?? refusalText(refusing, refusal)));
  if (pending) {
    const isStoppedByUs = flight.halted !== undefined;
    flight.halt(halt);
    // To an older upstream a closed connection does not mean "stop".
    if (isStoppedByUs && !isModern(pending.peer)) {
      const body = notification("notifications/cancelled", {
        requestId: pending.id,
        reason: `The call was ${halt.outcome === "failed" ? "timed out" : halt.outcome}.`,
      });
      const told = tell(pending.peer, { body });
      visit.ctx.waitUntil(told);
      await Promise.race([told, scheduler.wait(CANCEL_WAIT_MS)]);
    }
  }
  return {
    outcome: halt.outcome,
    error: refusal?.code,
    revocation: refusal?.revocation,
    unsent: !flight.sent,
    down: halt.down,
  };
}

function keepTime(passage: Passage, reply: Reply): (now: number) => void {
  const { flight, asides } = passage;
  const startedAt = Date.now();
  let commentAt = startedAt + STREAM_AFTER_MS;
  return (now) => {
    if (now >= commentAt) {
      reply.keepAlive();
      commentAt = now + COMMENT_EVERY_MS;
    }
    // While a person is being asked, the silence is not the upstream's.
    if (asides.open.size > 0 && now - startedAt < TIMES.round) passage.heardAt = now;
    const allowedMs = passage.pending?.route.timeoutMs ?? TIMES.upstreamSilence;
    if (now - passage.heardAt < allowedMs) return;
    flight.halt({
      outcome: "failed",
      refusal: { code: "outcome_unknown", note: `The server was silent for ${allowedMs / 1000} s.` },
      down: true,
    });
  };
}

async function drain({ flight }: Passage, rest: AsyncIterator<unknown>): Promise<void> {
  const timer = setTimeout(() => flight.halt({ outcome: "cancelled" }), LINGER_MS);
  try {
    while (!(await rest.next()).done);
  } catch {
    // The answer has been relayed; how the stream ends no longer matters.
  } finally {
    clearTimeout(timer);
  }
}

async function run(passage: Passage, reply: Reply): Promise<void> {
  const { flight } = passage;
  let halt: Halt;
  try {
    const ended = await (SUBSCRIPTION_METHODS.includes(passage.relayed.method)
      ? subscription(passage, reply, () => converse(passage, reply))
      : converse(passage, reply));
    if ("outcome" in ended) {
      flight.land({ outcome: ended.outcome });
      return ended.rest && drain(passage, ended.rest);
    }
    const { down, ...refusal } = ended.refusal;
    halt = { outcome: refusal.code === "revoked" ? "cut" : "failed", refusal, down };
  } catch (error) {
    if ((error instanceof Problem || error instanceof RpcError) && !flight.sent && reply.fail(error)) {
      return flight.land({ outcome: "failed", unsent: true });
    }
    halt = haltOf(error, flight.sent);
  }
  flight.land(await abandon(passage, reply, flight.halted ?? halt));
}

/** The one relay: admits a request, sends it upstream, and brings back what comes of it. */
export function relay(visit: Visit, relayed: Relayed): Promise<Response> {
  const isResumed = relayed.envelope.params.has("requestState");
  return isResumed ? resumeRound(visit, relayed).then(() => begin(visit, relayed)) : begin(visit, relayed);
}

function begin(visit: Visit, relayed: Relayed): Promise<Response> {
  const flight = takeOff(visit, relayed.question);
  const reply = openReply(visit.request, () => flight.halt({ outcome: "cancelled" }));
  const asides = openAsides(visit, flight, reply, relayed.logLevel);
  const passage: Passage = { visit, relayed, flight, asides, pending: undefined, heardAt: Date.now() };
  flight.onTick = keepTime(passage, reply);
  // Under waitUntil, so that a call whose client has left is still ended and its outcome recorded.
  visit.ctx.waitUntil(run(passage, reply));
  return reply.response;
}
