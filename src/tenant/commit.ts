import { logError } from "../log.ts";
import type { Verdict } from "../policy/call.ts";
import { decide } from "../policy/decide.ts";
import { TIMES } from "../policy/limits.ts";
import { resolve } from "./callers/credentials.ts";
import { refusalOf } from "./calls/refusal.ts";
import { callsOf, type Report, type Running } from "./calls/running.ts";
import { taskCanceller } from "./calls/tasks.ts";
import { flag } from "./calls/watch.ts";
import { type Core, fence, within } from "./core.ts";
import { abortUnwantedErrands } from "./errands.ts";
import { type ChangeNote, record } from "./record/journal.ts";
import { notifyStreams } from "./streams/streams.ts";

export interface InFlight {
  finished: number;
  cut: number;
  unconfirmed: number;
}

/** The acknowledgement of a change. */
export interface Committed {
  revision: number;
  inFlight: InFlight;
}

/**
 * Runs writes as one transaction. Memory is changed along with storage, so if anything throws the
 * object is reset, and starts again from what is durable.
 */
export function atomically<T>(core: Core, work: () => T): T {
  try {
    return core.ctx.storage.transactionSync(work);
  } catch (error) {
    logError("tenant.write_failed", error, core.meta.name);
    core.ctx.abort("A write failed.");
    throw error;
  }
}

/** Decides a running call again, and orders it cut if it is now refused. Undefined: its credential is gone. */
export function recheck(core: Core, call: Running): Verdict | undefined {
  // A credential that merely expires while its call runs is no change, so it is judged as of the admission.
  const party = resolve(core, call.party.credential, call.admittedAt);
  const verdict = party && decide(core.state, party.caller, call.call, Date.now());
  if (verdict?.decision === "allowed") {
    call.call.known = verdict.facts;
    return verdict;
  }
  if (verdict?.decision === "needs_arguments") call.doubted = true;
  else {
    const refusal = verdict && refusalOf(core, verdict, call.party.caller.user);
    // A connection that has expired was not taken away, and its user can mend it.
    if (refusal?.code === "connection_required") call.refusal ??= refusal;
    const { revocation, note } = refusal ?? {};
    call.refusal ??= { code: "revoked", revision: core.meta.revision, revocation, note };
  }
  flag(core, call);
  return verdict;
}

/**
 * Whether a call that was already ordered cut is this revocation's to wait for as well. The selector is asked
 * and not the verdict, which names no revocation once the call's server or grant is gone.
 */
function isCoveredBy(core: Core, revocation: string, { call, party }: Running, verdict: Verdict | undefined): boolean {
  const { server, version = "", host = "", kind, name } = call;
  const judged = verdict && "target" in verdict ? verdict.target : undefined;
  const target = judged ?? { server, version, host, tool: kind === "tool" ? name : undefined };
  return core.state.revocations.matching(party.caller, target).some(({ id }) => id === revocation);
}

/** Gets the calls that a change waits for, while this is still the turn that made it. A report may come after the wait. */
export type Follower = (awaited: ReadonlyMap<Running, Promise<Report>>) => void;

/** Stops whatever the current state refuses, and waits to hear that it has stopped. */
export async function enforce(core: Core, revocation?: string, follow?: Follower): Promise<Committed> {
  const { revision } = core.meta;
  const inFlight: InFlight = { finished: 0, cut: 0, unconfirmed: 0 };
  const awaited = new Map<Running, Promise<Report>>();
  for (const call of callsOf(core).running.values()) {
    const wasCut = call.refusal !== undefined;
    const verdict = recheck(core, call);
    if (verdict?.decision === "allowed") continue;
    if (wasCut && revocation && !isCoveredBy(core, revocation, call, verdict)) continue;
    inFlight.unconfirmed++;
    awaited.set(call, new Promise((done) => (call.waiters ??= []).push({ since: Date.now(), resolve: done })));
  }
  follow?.(awaited);
  const reports = Array.from(awaited.values(), async (reported) => {
    const how = await reported;
    inFlight.unconfirmed--;
    if (how !== "spared") inFlight[how]++;
  });
  notifyStreams(core, revocation);
  abortUnwantedErrands(core);
  if (reports.length > 0) await within(TIMES.acknowledge, Promise.all(reports));
  return { revision, inFlight: { ...inFlight } };
}

/** Changes that no running call, task or list can be affected by, so that none of those needs to be looked at. */
const INERT = new Set(["key.create", "approval.approve", "approval.deny"]);

/**
 * The one way to change what `decide` reads. `apply` runs at once, in the transaction that records the change
 * and with the new revision already set. It must not fail: check the input first.
 */
export async function commit(core: Core, change: ChangeNote, apply: () => void, follow?: Follower): Promise<Committed> {
  const cancelRefusedTasks = INERT.has(change.action) ? undefined : taskCanceller(core);
  atomically(core, () => {
    core.meta.revision++;
    apply();
    fence(core);
    record(core, change);
  });
  if (!cancelRefusedTasks) return { revision: core.meta.revision, inFlight: { finished: 0, cut: 0, unconfirmed: 0 } };
  const revocation = change.action === "revocation.create" ? change.revocation : undefined;
  const [committed] = await Promise.all([enforce(core, revocation, follow), ...cancelRefusedTasks()]);
  return committed;
}
