import type { Call } from "../../policy/call.ts";
import type { Caller, Credential } from "../../policy/caller.ts";
import type { AuditEvent, CallEvent, ChangeEvent, Ending } from "../../policy/events.ts";
import { isoTime } from "../../policy/fields.ts";
import { LIMITS, TIMES } from "../../policy/limits.ts";
import { type Core, perTenant, ringBy } from "../core.ts";
import { table } from "../store.ts";

/** A credential, and the caller that it stood for when a call was decided. */
export interface Party {
  credential: Credential;
  caller: Caller;
}

/** A call's event, and what it takes to decide the call again after a restart. */
export interface CallEntry {
  event: CallEvent;
  /** Its place in the page's `parties`. */
  party: number;
  kind: Call["kind"];
  host?: string;
  session?: string;
  requestId?: string;
}

export interface EndingEntry {
  seq: number;
  id: string;
  server: string;
  version: string;
  ending: Ending;
}

/** One row of the journal: all that one turn of the object recorded. One write makes a whole batch durable. */
export interface Page {
  isolate?: string;
  parties: Party[];
  calls: CallEntry[];
  changes: ChangeEvent[];
  endings: EndingEntry[];
}

export interface Row {
  id: number;
  at: number;
  page: Page;
}

/** How far each reader of the journal has got, by row id. A row is deleted once all have passed it. */
interface Marks {
  tallied: number;
  /** Calls in rows up to here that still run have a record of their own. */
  checkpointed: number;
  drained: number;
  /** The last event in the rows up to `drained`. */
  drainedSeq: number;
  /** The last event in the rows up to `tallied`. */
  talliedSeq: number;
}

interface Journal {
  marks: Marks;
  lastRow: number;
  lastSeq: number;
  /** The pages after `marks.tallied`. */
  untallied: Page[];
}

/** Characters in one row, under the same bound as a record's part. */
const ROW_LENGTH = 600_000;

/** So few cannot fill the object, and the usual call is spared asking for its size. */
const UNWEIGHED_EVENTS = 20_000;

const storedMarks = table<Marks>("journal-marks");

export function* rowsAfter(core: Core, id: number): Generator<Row> {
  const query = "SELECT id, at, body FROM journal WHERE id > ? ORDER BY id";
  for (const row of core.sql.exec<{ id: number; at: number; body: string }>(query, id)) {
    yield { id: row.id, at: row.at, page: JSON.parse(row.body) as Page };
  }
}

/** A page's events in the order of their `seq`. */
export function eventsOf({ calls, changes }: Page): AuditEvent[] {
  const events = calls.map(({ event }) => event);
  return changes.length === 0 ? events : [...events, ...changes].toSorted((a, b) => a.seq - b.seq);
}

export const journalOf = perTenant((core): Journal => {
  const marks = storedMarks.get(core, []) ?? { tallied: 0, checkpointed: 0, drained: 0, drainedSeq: 0, talliedSeq: 0 };
  const journal: Journal = { marks, lastRow: marks.tallied, lastSeq: marks.talliedSeq, untallied: [] };
  for (const { id, page } of rowsAfter(core, marks.tallied)) {
    journal.lastRow = id;
    journal.lastSeq = eventsOf(page).at(-1)?.seq ?? journal.lastSeq;
    journal.untallied.push(page);
  }
  return journal;
});

export function moveMarks(core: Core, moved: Partial<Marks>): void {
  const { marks } = journalOf(core);
  storedMarks.put(core, [], Object.assign(marks, moved));
  core.sql.exec("DELETE FROM journal WHERE id <= ?", Math.min(marks.tallied, marks.checkpointed, marks.drained));
}

export function newPage(isolate?: string): Page {
  return { isolate, parties: [], calls: [], changes: [], endings: [] };
}

export function isBlank({ calls, changes, endings }: Page): boolean {
  return calls.length + changes.length + endings.length === 0;
}

/** The number for an event that goes on a page which is appended in this same turn. */
export function nextSeq(core: Core): number {
  return ++journalOf(core).lastSeq;
}

/** Events that D1 does not have yet. */
export function backlog(core: Core): number {
  const { lastSeq, marks } = journalOf(core);
  return lastSeq - marks.drainedSeq;
}

export function isJournalFull(core: Core): boolean {
  const events = backlog(core);
  return events >= LIMITS.journalEvents || (events > UNWEIGHED_EVENTS && core.sql.databaseSize > LIMITS.journalBytes);
}

export type ChangeNote = Omit<ChangeEvent, "seq" | "at" | "kind" | "revision">;

export function noteChange(core: Core, page: Page, change: ChangeNote): void {
  const { revision } = core.meta;
  page.changes.push({ seq: nextSeq(core), at: isoTime(Date.now()), kind: "change", revision, ...change });
}

/** The page as two, each with its own parties, for when it is too long for one row. */
function halves(page: Page): Page[] {
  const events = eventsOf(page);
  const middle = events[events.length >> 1]?.seq ?? 0;
  const endingsMiddle = events.length > 0 ? 0 : page.endings.length >> 1;
  return [true, false].map((isFirst) => {
    const calls = page.calls.filter(({ event }) => event.seq < middle === isFirst);
    const used = [...new Set(calls.map(({ party }) => party))];
    return {
      isolate: page.isolate,
      parties: used.flatMap((index) => page.parties[index] ?? []),
      calls: calls.map((entry) => ({ ...entry, party: used.indexOf(entry.party) })),
      changes: page.changes.filter(({ seq }) => seq < middle === isFirst),
      endings: isFirst ? page.endings.slice(0, endingsMiddle) : page.endings.slice(endingsMiddle),
    };
  });
}

/** Writes a page. No message leaves the object until the write is durable. */
export function append(core: Core, page: Page): void {
  const body = JSON.stringify(page);
  if (body.length > ROW_LENGTH && page.calls.length + page.changes.length !== 1) {
    for (const half of halves(page)) append(core, half);
    return;
  }
  const journal = journalOf(core);
  const now = Date.now();
  core.sql.exec("INSERT INTO journal VALUES (?, ?, ?)", ++journal.lastRow, now, body);
  journal.untallied.push(page);
  ringBy(core, now + TIMES.drain);
}

/** Records something that happened and that alters no decision. A change of authority goes through `commit`. */
export function record(core: Core, change: ChangeNote): void {
  const page = newPage();
  noteChange(core, page, change);
  append(core, page);
}
