import { Buffer } from "node:buffer";
import type { Allowed, Call, Refused } from "../../policy/call.ts";
import type { Credential } from "../../policy/caller.ts";
import { decide } from "../../policy/decide.ts";
import type { CallEvent } from "../../policy/events.ts";
import { isoTime } from "../../policy/fields.ts";
import { LIMITS, TIMES } from "../../policy/limits.ts";
import { hashIn } from "../../policy/names.ts";
import type { Refusal } from "../../policy/refusals.ts";
import { mismatchedParam, paramHeaders } from "../../upstream/headers.ts";
import { authenticate } from "../callers/credentials.ts";
import { refreshIfOlder } from "../catalogue/refresh.ts";
import { atomically, recheck } from "../commit.ts";
import { type Core, fence } from "../core.ts";
import {
  append,
  type CallEntry,
  isBlank,
  isJournalFull,
  newPage,
  nextSeq,
  type Page,
  type Party,
} from "../record/journal.ts";
import { requestApproval, restoreApproval, spendApproval } from "./approvals.ts";
import { noteCallHealth, PROBE_INTERVAL_MS } from "./circuit.ts";
import { findCall } from "./find-call.ts";
import { saveQuota, spendQuota } from "./quota.ts";
import { refusalOf } from "./refusal.ts";
import { callsOf, end, report, type Running, wasRecorded } from "./running.ts";
import { clientState, hasEnded, peerOf } from "./sessions.ts";
import type { Answer, Ask, Batch, Settlement } from "./wire.ts";

/** One batch, while it is being decided. */
interface Turn {
  core: Core;
  page: Page;
  isolate: string;
  now: number;
  at: string;
  /** Each credential is looked up once, and gets its place on the page when a call of its is recorded. */
  parties: Map<Credential, Party | undefined>;
  places: Map<Party, number>;
}

/** Characters of arguments that are kept while their call runs. */
const ARGUMENTS_HELD = 1024;

const UNAUTHENTICATED: Answer = { is: "unauthenticated" };
const NEEDS_ARGUMENTS: Answer = { is: "needs_arguments" };

function partyOf({ core, parties, now }: Turn, credential: Credential): Party | undefined {
  if (!parties.has(credential)) parties.set(credential, authenticate(core, credential, now));
  return parties.get(credential);
}

function recordCall(turn: Turn, ask: Ask, party: Party, asked: Call, verdict: Allowed | Refused): CallEntry {
  const { core, page, places } = turn;
  const { user, agent, key } = party.caller;
  const { kind, server, name, version } = verdict.call ?? asked;
  const event: CallEvent = {
    seq: nextSeq(core),
    at: turn.at,
    kind: "call",
    callId: ask.id,
    user,
    agent,
    key,
    method: ask.method,
    server: server || undefined,
    tool: kind === "tool" ? name : undefined,
    name: kind === "tool" ? undefined : name,
    version,
    revision: core.meta.revision,
    decision: verdict.decision,
    rule: verdict.rule,
    traceparent: ask.traceparent,
  };
  if (core.config.audit?.arguments) {
    // Copied, because a slice keeps the whole of a long text in memory.
    event.arguments = asked.args && Buffer.from(asked.args.slice(0, LIMITS.recordedArgumentBytes)).toString();
  }
  if (verdict.decision === "allowed") {
    event.outcome = "running";
    event.approval = verdict.approvals[0]?.id;
  } else {
    const [first, ...others] = verdict.revocations?.map(({ id }) => id) ?? [];
    event.revocation = first;
    event.alsoRevokedBy = others.length > 0 ? others : undefined;
    event.approval = verdict.approval?.state?.id;
  }
  if (!places.has(party)) places.set(party, page.parties.push(party) - 1);
  const { session, requestId } = ask;
  const entry = { event, party: places.get(party) ?? 0, kind, host: verdict.target?.host, session, requestId };
  page.calls.push(entry);
  callsOf(core).recent[0].add(ask.id);
  return entry;
}

function admitted(core: Core, call: Running, { endpoint, item, facts }: Allowed, name: string): Answer {
  const client = { party: call.party, session: call.entry.session };
  const { server, version, timeoutMs } = endpoint;
  const { args } = call.call;
  call.peer = peerOf(core, client, endpoint);
  const params = item?.headerParams && args !== undefined ? paramHeaders(item.headerParams, args) : undefined;
  // A few dozen long calls would fill the object's memory. Their Worker has the arguments if a new condition needs them.
  call.call.known = facts;
  if (args !== undefined && args.length > ARGUMENTS_HELD) call.call.args = undefined;
  const logLevel = client.session === undefined ? undefined : clientState(core, client).logLevel;
  const { revision } = core.meta;
  return {
    is: "admitted",
    route: {
      server,
      version,
      name,
      revision,
      timeoutMs,
      peer: call.peer,
      params,
      logLevel,
    },
  };
}

/** A first call to a server with token exchange is admitted before there is a catalogue, which may then lack it. */
function missingItem(core: Core, { call, party, verdict: first }: Running, now: Allowed): Refusal | undefined {
  if (first?.item || now.item || call.kind === "resource" || now.endpoint.auth?.type !== "token_exchange")
    return undefined;
  if (!core.state.catalogue(now.endpoint, party.caller.user)) return undefined;
  // A shortened name could not be told without the catalogue, so it was judged as another. The next try can.
  return { code: hashIn(call.name) === undefined ? "unknown_tool" : "upstream_unavailable" };
}

/** Decides again a call that is already on record: after a handshake, a slow answer, or a change that needs its arguments. */
function readmit(turn: Turn, ask: Ask, call: Running): Answer {
  const { core } = turn;
  call.heardAt = turn.now;
  if (!call.refusal && !ask.sent && !partyOf(turn, ask.credential)) return UNAUTHENTICATED;
  const found = findCall(core, ask, call.party);
  // A call that is still to be sent goes wherever its version is now, so that is the host to judge.
  call.call = {
    ...call.call,
    args: ask.call.args ?? call.call.args,
    facts: found?.call.facts,
    host: ask.sent ? call.call.host : undefined,
  };
  const verdict = recheck(core, call);
  if (call.refusal) return { is: "refused", refusal: call.refusal };
  const missing = verdict?.decision === "allowed" && !ask.sent && missingItem(core, call, verdict);
  if (missing) return { is: "refused", refusal: missing };
  if (verdict?.decision !== "allowed" || (verdict.item?.headerParams && call.call.args === undefined && !ask.task))
    return NEEDS_ARGUMENTS;
  call.call.host = verdict.target.host;
  call.doubted = false;
  report(call, "spared");
  return admitted(core, call, verdict, found?.taskId ?? call.call.name);
}

function refuse(turn: Turn, ask: Ask, party: Party, call: Call, refused: Refused): Answer {
  const { core } = turn;
  const verdict =
    refused.decision === "approval_required" ? requestApproval(core, turn.page, party.caller, refused) : refused;
  if (!wasRecorded(core, ask.id)) recordCall(turn, ask, party, call, verdict);
  if (verdict.endpoint && verdict.decision.startsWith("upstream_")) {
    void refreshIfOlder(core, verdict.endpoint, party.caller, PROBE_INTERVAL_MS);
  }
  return { is: "refused", refusal: refusalOf(core, verdict, party.caller.user) };
}

function admit(turn: Turn, ask: Ask): Answer {
  const { core, now } = turn;
  const { running } = callsOf(core);
  const known = running.get(ask.id);
  if (known) return readmit(turn, ask, known);

  const party = partyOf(turn, ask.credential);
  if (!party) return UNAUTHENTICATED;
  if (hasEnded(core, { party, session: ask.session })) return { is: "session_ended" };
  if (isJournalFull(core))
    return { is: "refused", refusal: { code: "authority_unavailable", note: "The audit journal is full." } };
  const found = findCall(core, ask, party);
  const call = found?.call ?? ask.call;
  if (call.args === undefined && !ask.task && core.config.audit?.arguments) return NEEDS_ARGUMENTS;
  const verdict = found ? decide(core.state, party.caller, call, now) : ({ decision: "unknown_tool" } as const);
  if (verdict.decision === "needs_arguments") return NEEDS_ARGUMENTS;
  if (verdict.decision !== "allowed") return refuse(turn, ask, party, call, verdict);
  // This id has a record that says it was refused or has ended, so it cannot be admitted now.
  if (wasRecorded(core, ask.id) || ask.sent) return { is: "refused", refusal: { code: "authority_unavailable" } };

  const headerParams = ask.task ? undefined : verdict.item?.headerParams;
  if (headerParams) {
    if (call.args === undefined) return NEEDS_ARGUMENTS;
    const header = ask.params && mismatchedParam(headerParams, call.args, ask.params);
    if (header !== undefined) return { is: "header_mismatch", header };
  }

  for (const limit of verdict.limits) spendQuota(core, limit, party.caller, now, 1);
  for (const { id } of verdict.approvals) spendApproval(core, id, ask.id);
  const entry = recordCall(turn, ask, party, call, verdict);
  const begun: Call = { ...verdict.call, stage: "running", host: verdict.target.host };
  if (verdict.approvals.length === 0) verdict.call.args = undefined;
  const started: Running = {
    id: ask.id,
    entry,
    isolate: turn.isolate,
    party,
    call: begun,
    admittedAt: now,
    heardAt: now,
    verdict,
  };
  running.set(ask.id, started);
  void refreshIfOlder(core, verdict.endpoint, party.caller, TIMES.catalogueAge);
  return admitted(core, started, verdict, found?.taskId ?? begun.name);
}

function settle({ core, page }: Turn, { id, unsent, down = false, ...ending }: Settlement): void {
  const call = callsOf(core).running.get(id);
  if (!call) return;
  end(core, page, call, ending);
  const { verdict, party, admittedAt } = call;
  if (!verdict) return;
  if (down || !unsent) noteCallHealth(core, verdict.endpoint, party.caller.user, down);
  if (!unsent) return;
  for (const limit of verdict.limits) spendQuota(core, limit, party.caller, admittedAt, -1);
  for (const approval of verdict.approvals) restoreApproval(core, approval.id, id, verdict.call);
}

/**
 * Decides a batch and writes its record in one synchronous turn. The answers leave only when that write is
 * durable, so no call is admitted without a record, and none on the word of an instance that has been replaced.
 */
export function exchange(core: Core, { isolate, asks, settlements }: Batch): Answer[] {
  const now = Date.now();
  const turn: Turn = {
    core,
    page: newPage(isolate),
    isolate,
    now,
    at: isoTime(now),
    parties: new Map(),
    places: new Map(),
  };
  return atomically(core, () => {
    for (const settlement of settlements) settle(turn, settlement);
    const answers = asks.map((ask) => admit(turn, ask));
    saveQuota(core);
    if (!isBlank(turn.page)) append(core, turn.page);
    else if (answers.some(({ is }) => is === "admitted")) fence(core);
    return answers;
  });
}
