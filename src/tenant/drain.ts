import { writeEvents } from "../audit/write.ts";
import { logError } from "../log.ts";
import type { AuditEvent } from "../policy/events.ts";
import { TIMES } from "../policy/limits.ts";
import { Problem } from "../policy/problem.ts";
import { type Core, once, perTenant, within } from "./core.ts";
import { type EndingEntry, eventsOf, journalOf, moveMarks, rowsAfter } from "./journal.ts";
import { tally } from "./tally.ts";

const EVENTS_PER_WRITE = 1000;

const flightsOf = perTenant(() => new Map<string, Promise<void>>());

async function drainSome(core: Core): Promise<void> {
  const { marks } = journalOf(core);
  const events: AuditEvent[] = [];
  const endings: EndingEntry[] = [];
  let drained = marks.drained;
  for (const { id, page } of rowsAfter(core, drained)) {
    events.push(...eventsOf(page));
    endings.push(...page.endings);
    drained = id;
    if (events.length + endings.length >= EVENTS_PER_WRITE) break;
  }
  await writeEvents(core.env.AUDIT, core.meta.id, events, endings);
  moveMarks(core, { drained, drainedSeq: events.at(-1)?.seq ?? marks.drainedSeq });
}

/** Moves to D1 all that the journal holds now. */
async function drain(core: Core): Promise<true> {
  tally(core);
  const { marks, lastRow } = journalOf(core);
  while (marks.drained < lastRow) await once(flightsOf(core), "", () => drainSome(core));
  return true;
}

/** The alarm's part in the audit. It says when it is next due. */
export async function tendAudit(core: Core): Promise<number | undefined> {
  try {
    await drain(core);
    return undefined;
  } catch (error) {
    logError("audit.drain_failed", error, core.meta.name);
    return Date.now() + TIMES.drain;
  }
}

/** Makes D1 hold every event so far, and gives the id that the tenant's rows are under. */
async function flushAudit(core: Core): Promise<string> {
  if (
    await within(
      TIMES.authority,
      drain(core).catch(() => false),
    )
  )
    return core.meta.id;
  throw new Problem(503, "The audit database cannot be reached. No event is lost; try again shortly.");
}

export const auditOperations = { flushAudit };
