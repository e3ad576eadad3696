// The promises, stated over what agents, the operator, the upstreams and D1 saw. Nothing here is imported from src/.
import type { Call } from "./agent.ts";
import type { Ban } from "./changes.ts";
import type { History } from "./history.ts";
import type { Sending } from "./upstream.ts";
import { type Moment, NEVER } from "./world.ts";

export type Breach = { promise: string; what: string };

type Sent = History["sendings"];
type Check = (history: History, call: Call, sent: Sent) => Iterable<[promise: string, what: string]>;

const LEASE_MS = 10_000;
/** An answer that renews a lease may have been on its way for this long when the change was made. */
const TRANSIT_MS = 5000;

const isBefore = (a: Moment, b: Moment) => a.step < b.step;
const isUngranted = ({ user, server }: Call) => user === "stranger" || server === "vault";
const mayRefuse = (ban: Ban, call: Call) =>
  ban.covers(call) && isBefore(ban.asked, call.ended) && isBefore(call.began, ban.undone);
/** A request's connections close with it, or with its Worker. */
const closedAt = ({ closed }: Sending, { isolate, retired }: Call) =>
  [closed, retired, isolate.died].reduce((first, each) => (isBefore(each, first) ? each : first));

const nextCall: Check = function* ({ bans, restarts, calm }, call, sent) {
  for (const ban of bans) {
    if (!ban.covers(call) || !isBefore(ban.acknowledged, call.began)) continue;
    if (!sent.some((each) => isBefore(each.sent, ban.undoAsked))) continue;
    const upheavals = [...restarts, ...bans.filter(({ kind }) => kind === "config").map(({ asked }) => asked)];
    const isOutlived = upheavals.some((moment) => isBefore(ban.acknowledged, moment) && isBefore(moment, call.began));
    yield [ban.kind === "revocation" && isOutlived ? "P3" : "P1", `was sent after ${ban.label} was acknowledged`];
  }
  if (isUngranted(call) || bans.some((ban) => mayRefuse(ban, call))) return;
  const isDenied = ["revoked", "unknown_tool", "HTTP 401"].includes(call.outcome ?? "");
  if (isDenied || (isBefore(calm, call.began) && call.outcome !== "ok")) {
    yield ["P1", `got ${call.outcome} though nothing in force refused it`];
  }
};

const runningCalls: Check = function* ({ bans, sendings }, call, sent) {
  for (const ban of bans) {
    const { acknowledged, undoAsked, receipt, label } = ban;
    if (!ban.covers(call) || !receipt || !isBefore(call.began, acknowledged)) continue;
    const isConfirmed = receipt.inFlight.unconfirmed === 0;
    const deadline = acknowledged.at + TRANSIT_MS + LEASE_MS;
    for (const sending of sent.filter((each) => isBefore(each.sent, undoAsked))) {
      const closed = closedAt(sending, call);
      if (isBefore(acknowledged, sending.sent)) yield ["P2", `was sent after ${label} was acknowledged`];
      else if (isConfirmed && isBefore(acknowledged, closed)) yield ["P2", `ran on after ${label} was confirmed`];
      else if (isConfirmed && call.relayed && isBefore(acknowledged, call.relayed))
        yield ["P2", `was relayed to after ${label} was confirmed`];
      else if (Math.min(closed.at, undoAsked.at) > deadline) yield ["P2", `outlived its lease after ${label}`];
    }
  }
  for (const sending of sent) {
    const closed = closedAt(sending, call);
    const heard = call.isolate.heard.filter((moment) => isBefore(sending.sent, moment) && isBefore(moment, closed));
    const times = [sending.sent, ...heard, closed].map(({ at }) => at);
    if (times.some((at, index) => at - times[index - 1] > LEASE_MS))
      yield ["P2", "ran for over 10 s without word from the authority"];
    const isTold = sendings.some(({ params }) => params?.requestId === sending.id);
    if (sending.aborted && call.server === "legacy" && call.outcome === "revoked" && !isTold)
      yield ["P2", "was cut without notifications/cancelled"];
  }
};

const failClosed: Check = function* (_, call, sent) {
  if (sent.length > 0 && isUngranted(call)) yield ["P4", "was sent without an identity or a grant"];
  for (const sending of sent) {
    if (!call.isolate.heard.some((moment) => isBefore(call.began, moment) && isBefore(moment, sending.sent)))
      yield ["P4", "was sent without an answer from the authority"];
  }
};

const recorded: Check = function* ({ durable, events }, call, sent) {
  const mentionsCall = ([, values]) => values.some((value) => String(value).includes(call.mark));
  if (sent[0] && !durable.slice(0, sent[0].durable).some(mentionsCall))
    yield ["P5", "was sent before its record was durable"];
  const own = events.filter(({ traceparent }) => traceparent === call.mark);
  if (own.length > 1) yield ["P5", `has ${own.length} events`];
  if (sent.length > 0 && own[0]?.decision !== "allowed") yield ["P5", "was sent, and is not on record as allowed"];
  if (call.denial?.revision !== undefined && own.length === 0) yield ["P5", "was refused without a record"];
  const outcome = own[0]?.outcome;
  if (outcome === "running") yield ["P5", "is still on record as running"];
  else if (outcome && outcome !== "unknown" && call.outcome !== "left" && call.ended !== NEVER) {
    if ((outcome === "ok") !== (call.outcome === "ok"))
      yield ["P5", `got ${call.outcome}, and is on record as ${outcome}`];
  }
};

const honest: Check = function* (_, { outcome = "", denial, isolate, ended }, sent) {
  const runs = sent.filter(({ ran }) => ran).length;
  if (runs > 1) yield ["P6", `ran ${runs} times`];
  if (runs === 0 && outcome === "ok") yield ["P6", "succeeded without running"];
  if (runs > 0 && (denial?.reached === "no" || denial?.retry === "backoff" || outcome === "HTTP 401"))
    yield ["P6", `ran, and was told ${outcome}, as if it had not`];
  if (denial ? !denial.retry || !denial.reached : ended !== NEVER && !["ok", "left", "HTTP 401"].includes(outcome))
    yield ["P6", `got an answer that says nothing of what happened: ${outcome}`];
  if (ended === NEVER && !isolate.dead) yield ["P6", "was never answered"];
};

function* wholeHistory({ sendings, events, revisions, bans, world }: History): ReturnType<Check> {
  if (sendings.some(({ server }) => server === "vault")) yield ["P4", "a server without grants was contacted"];
  if (events.some(({ seq }, index) => seq !== index + 1)) yield ["P5", "the events have a gap or a repeat"];
  const changes = new Set(events.filter(({ kind }) => kind === "change").map(({ revision }) => revision));
  if (revisions.some((revision) => !changes.has(revision))) yield ["P5", "an acknowledged change has no event"];
  if (bans.some(({ acknowledged }) => acknowledged === NEVER)) yield ["P2", "a change was never acknowledged"];
  for (const error of world.errors) if (!error.includes("audit.drain_failed")) yield ["error", error];
}

export function breachesOf(history: History): Breach[] {
  const ofCalls = history.calls.flatMap((call, index) => {
    const sent = history.sendings.filter(({ params }) => params?._meta?.traceparent === call.mark);
    return [nextCall, runningCalls, failClosed, recorded, honest]
      .flatMap((check) => [...check(history, call, sent)])
      .map(([promise, what]) => [promise, `call ${index + 1} ${what}`]);
  });
  return [...ofCalls, ...wholeHistory(history)].map(([promise, what]) => ({ promise, what }));
}
