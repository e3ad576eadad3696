import type { Allowed, Call } from "../../policy/call.ts";
import type { Ending } from "../../policy/events.ts";
import { TIMES } from "../../policy/limits.ts";
import type { Refusal } from "../../policy/refusals.ts";
import type { Peer } from "../../upstream/peer.ts";
import { type Core, perTenant } from "../core.ts";
import {
  append,
  type CallEntry,
  journalOf,
  moveMarks,
  newPage,
  type Page,
  type Party,
  rowsAfter,
} from "../record/journal.ts";
import { table } from "../store.ts";

/**
 * How a call that a change was waiting for came out. `spared`: it does not count, because it may go on
 * now that its arguments are known, or because it had ended before the change and only its report was late.
 */
export type Report = "finished" | "cut" | "spared" | "unconfirmed";

/** A call that was admitted and has not been reported as ended. */
export interface Running {
  id: string;
  entry: CallEntry;
  isolate: string;
  party: Party;
  call: Call;
  admittedAt: number;
  /** When its Worker last mentioned it. */
  heardAt: number;
  /** What it was admitted on. A restart loses this, and with it only the giving back of quota. */
  verdict?: Allowed;
  /** Where it was last told to go. */
  peer?: Peer;
  /** What its Worker is to do, and when it was last told. */
  refusal?: Refusal;
  cancel?: boolean;
  doubted?: boolean;
  answers?: string[];
  toldAt?: number;
  waiters?: { since: number; resolve: (report: Report) => void }[];
  checkpointed?: boolean;
}

interface Calls {
  running: Map<string, Running>;
  /** The ids of recorded calls, newer and older, for long enough that no repeated ask is recorded again. */
  recent: [Set<string>, Set<string>];
  recentSince: number;
}

type Checkpoint = Pick<Running, "entry" | "isolate" | "party">;

/** Longer than a Worker goes on asking. */
const REPEAT_WINDOW = TIMES.authority + TIMES.admission;

const checkpoints = table<Checkpoint>("running");

function revive({ entry, isolate, party }: Checkpoint, checkpointed: boolean): Running {
  const { callId: id, server = "", tool, name = "", version, at } = entry.event;
  const call: Call = { stage: "running", kind: entry.kind, server, name: tool ?? name, version, host: entry.host };
  return { id, entry, isolate, party, call, admittedAt: Date.parse(at), heardAt: Date.now(), checkpointed };
}

export const callsOf = perTenant((core): Calls => {
  const running = new Map(checkpoints.values(core).map((saved) => [saved.entry.event.callId, revive(saved, true)]));
  const recent = new Set<string>();
  for (const { page } of rowsAfter(core, journalOf(core).marks.checkpointed)) {
    for (const entry of page.calls) {
      const { callId, decision } = entry.event;
      const party = page.parties[entry.party];
      recent.add(callId);
      if (decision !== "allowed" || !party || running.has(callId)) continue;
      running.set(callId, revive({ entry, isolate: page.isolate ?? "", party }, false));
    }
    for (const { id } of page.endings) {
      running.delete(id);
      recent.add(id);
    }
  }
  return { running, recent: [recent, new Set()], recentSince: Date.now() };
});

export function wasRecorded(core: Core, id: string): boolean {
  const { recent } = callsOf(core);
  return recent[0].has(id) || recent[1].has(id);
}

export function report(call: Running, how: Report, endedBy: number = Infinity): void {
  for (const { since, resolve } of call.waiters?.splice(0) ?? []) {
    resolve(how === "finished" && endedBy <= since ? "spared" : how);
  }
}

/** Closes a running call's record on `page`. */
export function end(core: Core, page: Page, call: Running, ending: Ending): void {
  const { id, entry } = call;
  const { running, recent } = callsOf(core);
  running.delete(id);
  // A call asks again while it runs, and such an ask can arrive after its outcome.
  recent[0].add(id);
  if (call.checkpointed) checkpoints.delete(core, [id]);
  page.endings.push({ seq: entry.event.seq, id, server: call.call.server, version: entry.event.version ?? "", ending });
  const how = ending.outcome === "cut" ? "cut" : ending.outcome === "unknown" ? "unconfirmed" : "finished";
  // The Worker's span began before the admission, so this is never too early, whatever its clock says.
  report(call, how, call.admittedAt + (ending.durationMs ?? Infinity));
}

/** Gives up on calls whose Worker has gone quiet, and frees the journal's older rows of the calls that still run. */
export function tendCalls(core: Core, now: number): number | undefined {
  const calls = callsOf(core);
  const orphans = [...calls.running.values()].filter(({ heardAt }) => now - heardAt >= TIMES.orphan);
  if (orphans.length > 0) {
    const page = newPage();
    for (const call of orphans) end(core, page, call, { outcome: "unknown" });
    append(core, page);
  }
  if (now - calls.recentSince >= REPEAT_WINDOW) {
    calls.recent = [new Set(), calls.recent[0]];
    calls.recentSince = now;
  }

  const { marks, lastRow } = journalOf(core);
  const cutoff = now - REPEAT_WINDOW;
  const firstYoung = "SELECT id, at FROM journal WHERE id > ? AND at > ? ORDER BY id LIMIT 1";
  const [young] = core.sql.exec<{ id: number; at: number }>(firstYoung, marks.checkpointed, cutoff).toArray();
  const checkpointed = young ? young.id - 1 : lastRow;
  if (checkpointed > marks.checkpointed) {
    for (const call of calls.running.values()) {
      if (call.checkpointed || call.admittedAt > (young?.at ?? Infinity)) continue;
      checkpoints.put(core, [call.id], { entry: call.entry, isolate: call.isolate, party: call.party });
      call.checkpointed = true;
    }
    moveMarks(core, { checkpointed });
  }
  return young || calls.running.size > 0 ? now + REPEAT_WINDOW : undefined;
}
