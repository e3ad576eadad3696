import { type Batch, chain, type Entries, storedBytes, type Tip } from "../../audit/batch.ts";
import { deleteThrough } from "../../audit/purge.ts";
import { writeBatch } from "../../audit/write.ts";
import { GENESIS, type Link } from "../../policy/audit-chain.ts";
import { AUDIT_LIMITS, DEFAULT_RETENTION } from "../../policy/limits.ts";
import { type Core, within } from "../core.ts";
import { table } from "../store.ts";

/** A place where the chain may be cut. Retention trusts these alone, so no edit in D1 can make it delete early. */
interface Milestone extends Link {
  bytes: number;
}

/** Where the chain in D1 starts and ends, kept out of reach of whoever can write to D1. */
export interface ChainState {
  tip: Tip;
  /** The last event that retention has given up. */
  anchor: Milestone;
  /** Whether D1 is known to hold nothing up to the anchor. */
  swept: boolean;
  /** The `seq` of the newest milestone, or of the anchor if there is none. */
  marked: number;
}

const DAY_MS = 86_400_000;
/** How long one request to D1 may take. Each is safe to repeat, even if it lands later. */
const D1_DEADLINE_MS = 15_000;
/** The most events between two milestones, which is also the most that is kept beyond the cap. */
const STRETCH_EVENTS = 1000;

/** Milestones that one step of retention may pass. */
const MILESTONES_PER_STEP = 200;

const START: Milestone = { ...GENESIS, bytes: 0 };

const states = table<ChainState>("audit-chain");
/** Each is under the `seq` of the one before it. */
const milestones = table<Milestone>("audit-milestone");

export function chainState(core: Core): ChainState {
  return states.get(core, []) ?? { tip: { ...START, settles: [], running: {} }, anchor: START, swept: true, marked: 0 };
}

export function retentionOf({ config }: Core): { days: number; events: number } {
  const { days = DEFAULT_RETENTION.days, events = DEFAULT_RETENTION.events } = config.audit?.retention ?? {};
  return { days, events };
}

async function inTime<T>(work: Promise<T>): Promise<T> {
  const done = await within(
    D1_DEADLINE_MS,
    work.then((value) => ({ value })),
  );
  if (!done) throw new DOMException("D1 did not answer.", "TimeoutError");
  return done.value;
}

/** Writes entries to D1, and stores nothing. After a failure the same entries must be given again. */
export async function writeEntries(core: Core, entries: Entries): Promise<Batch> {
  const batch = chain(chainState(core).tip, entries);
  await inTime(writeBatch(core.env.AUDIT, core.meta, batch));
  return batch;
}

/** Moves the head past a batch that D1 has. Call it in the turn that lets go of the entries. */
export function advance(core: Core, { rows, tip }: Batch): void {
  const state = chainState(core);
  const events = Math.min(STRETCH_EVENTS, retentionOf(core).events / 10);
  let { seq, at, hash, bytes } = state.tip;
  for (const row of rows) {
    const isNewDay = row.at !== at && !row.at.startsWith(at.slice(0, 10));
    if (seq > state.marked && (isNewDay || seq - state.marked >= events)) {
      milestones.put(core, [String(state.marked)], { seq, at, hash, bytes });
      state.marked = seq;
    }
    ({ seq, at, hash } = row);
    bytes += storedBytes(row);
  }
  states.put(core, [], { ...state, tip });
}

/** When retention will give up the events through `last`. */
function dueAt(core: Core, { tip, anchor }: ChainState, last: Milestone): number {
  const retention = retentionOf(core);
  const isOver = tip.seq - last.seq >= retention.events || tip.bytes - anchor.bytes > AUDIT_LIMITS.retentionBytes;
  return isOver ? 0 : Date.parse(last.at) + retention.days * DAY_MS;
}

/** Moves the anchor past the milestones that are due. If there is none, it says when one will be, if ever. */
function moveAnchor(core: Core, state: ChainState, now: number): number | undefined {
  for (let passed = 0; passed < MILESTONES_PER_STEP && state.anchor.seq < state.tip.seq; passed++) {
    const key = [String(state.anchor.seq)];
    const { seq, at, hash, bytes } = milestones.get(core, key) ?? state.tip;
    const anchor = { seq, at, hash, bytes };
    const due = dueAt(core, state, anchor);
    if (due > now) return due;
    milestones.delete(core, key);
    Object.assign(state, { anchor, swept: false, marked: Math.max(state.marked, seq) });
  }
  return undefined;
}

/**
 * One bounded step of retention. It says when the next is due, if ever. The anchor moves before any row
 * is deleted, so a verification never takes retention for tampering.
 */
export async function trim(core: Core, now: number): Promise<number | undefined> {
  const state = chainState(core);
  if (state.swept) {
    const due = moveAnchor(core, state, now);
    if (state.swept) return due;
    states.put(core, [], state);
  }
  const more = await inTime(deleteThrough(core.env.AUDIT, core.meta.id, state.anchor));
  if (!more && !core.meta.deleted) states.put(core, [], { ...chainState(core), swept: true });
  return now;
}
