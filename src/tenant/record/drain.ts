import { auditFailed } from "../../audit/read.ts";
import type { Snapshot } from "../../audit/scan.ts";
import { TIMES } from "../../policy/limits.ts";
import { Problem } from "../../policy/problem.ts";
import { atomically } from "../commit.ts";
import { type Core, once, perTenant, within } from "../core.ts";
import { table } from "../store.ts";
import { auditStatus, keepProgress, keptProgress } from "./audit-status.ts";
import { eventsOf, journalOf, moveMarks, type Page } from "./journal.ts";
import { advance, chainState, trim, writeEntries } from "./ledger.ts";
import { metrics } from "./metrics.ts";
import { tally } from "./tally.ts";

/** Enough to spread the cost of a write thinly, and few enough that no call waits long behind one. */
const ROWS_PER_WRITE = 1000;
const BYTES_PER_WRITE = 1_000_000;
/** Steps of retention in one ring of the alarm: more than a second's events, at any rate that one object reaches. */
const TRIMS_PER_RING = 20;
const LONGEST_BACKOFF_MS = 60_000;

/** The last journal row of the write under way. A write that is tried again must take exactly the same rows. */
const intents = table<number>("audit-intent");
const setbacks = table<{ failures: number; retryAt: number }>("audit-setback");

const flightsOf = perTenant(() => new Map<string, Promise<void>>());

/** The last journal row of the next write. */
function intend(core: Core, drained: number): number {
  let last = intents.get(core, []) ?? 0;
  if (last > drained) return last;
  const sizes = "SELECT id, octet_length(body) AS size FROM journal WHERE id > ? ORDER BY id LIMIT ?";
  let total = 0;
  for (const { id, size } of core.sql.exec<{ id: number; size: number }>(sizes, drained, ROWS_PER_WRITE)) {
    if (total < BYTES_PER_WRITE) [last, total] = [id, total + size];
  }
  intents.put(core, [], last);
  return last;
}

async function drainSome(core: Core): Promise<void> {
  const after = journalOf(core).marks.drained;
  const drained = intend(core, after);
  const bodies = core.sql.exec<{ body: string }>("SELECT body FROM journal WHERE id > ? AND id <= ?", after, drained);
  const pages = Array.from(bodies, ({ body }) => JSON.parse(body) as Page);
  const entries = { events: pages.flatMap(eventsOf), endings: pages.flatMap(({ endings }) => endings) };
  const batch = await writeEntries(core, entries);
  if (core.meta.deleted) return;
  atomically(core, () => {
    advance(core, batch);
    moveMarks(core, { drained, drainedSeq: batch.tip.seq });
    setbacks.delete(core, []);
  });
}

/** Moves to D1 all that the journal holds now, or as much as it can before `deadline`. */
async function drain(core: Core, deadline: number): Promise<boolean> {
  if (!core.meta.deleted) tally(core);
  const { marks, lastRow } = journalOf(core);
  while (marks.drained < lastRow && !core.meta.deleted && Date.now() < deadline) {
    await once(flightsOf(core), "", () => drainSome(core));
  }
  return marks.drained >= lastRow;
}

/** Resolves once no write to D1 is under way. A tenant that is marked deleted starts no other. */
export async function drainStopped(core: Core): Promise<void> {
  await Promise.allSettled(flightsOf(core).values());
}

async function trimSome(core: Core, now: number): Promise<number | undefined> {
  let due: number | undefined = now;
  for (let step = 0; step < TRIMS_PER_RING && due !== undefined && due <= now; step++) {
    due = core.meta.deleted ? undefined : await trim(core, now);
  }
  return due;
}

async function drainAndTrim(core: Core, now: number): Promise<number | undefined> {
  // The alarm has other work, so a long backlog is moved in turns.
  const isDrained = await drain(core, now + TIMES.authority).catch(async (error: unknown) => {
    // A full database refuses writes, and only retention can make room.
    await trimSome(core, now);
    throw error;
  });
  const due = await trimSome(core, now);
  if (!core.meta.deleted) setbacks.delete(core, []);
  return isDrained || core.meta.deleted ? due : now;
}

/** The alarm's part in the audit. It says when it is next due. */
export async function tendAudit(core: Core, now: number): Promise<number | undefined> {
  if (core.meta.deleted) return undefined;
  const { failures, retryAt } = setbacks.get(core, []) ?? { failures: 0, retryAt: 0 };
  if (retryAt > now) return retryAt;
  try {
    return await drainAndTrim(core, now);
  } catch (error) {
    auditFailed("audit.drain_failed", error, core.meta.name);
    if (core.meta.deleted) return undefined;
    const next = Date.now() + Math.min(TIMES.drain * 2 ** failures, LONGEST_BACKOFF_MS);
    setbacks.put(core, [], { failures: failures + 1, retryAt: next });
    return next;
  }
}

/** Makes D1 hold every event so far, and gives the id that the tenant's rows are under. */
async function flushAudit(core: Core): Promise<string> {
  const drained = drain(core, Date.now() + TIMES.authority).catch((error: unknown) => {
    throw auditFailed("audit.drain_failed", error, core.meta.name);
  });
  if (await within(TIMES.authority, drained)) return core.meta.id;
  throw new Problem(503, "The audit database is still catching up. No event is lost; try again shortly.");
}

/** The chain's ends, once D1 has every event so far. */
async function auditSnapshot(core: Core): Promise<Snapshot> {
  return { id: await flushAudit(core), name: core.meta.name, ...chainState(core) };
}

export const auditOperations = { flushAudit, auditSnapshot, keepProgress, keptProgress, auditStatus, metrics };
