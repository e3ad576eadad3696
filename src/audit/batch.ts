import { Buffer } from "node:buffer";
import { type Head, linkHash, type Settled } from "../policy/audit-chain.ts";
import { type AuditEvent, type Ending, endingOf } from "../policy/events.ts";
import { AUDIT_LIMITS } from "../policy/limits.ts";

/** Where a tenant's chain ends. */
export interface Tip extends Head {
  /** About how much of D1 all its rows so far have taken. */
  bytes: number;
  /** The time of each event whose row says `running`, by `seq`. */
  running: Record<number, string>;
}

export interface Entries {
  events: AuditEvent[];
  endings: { seq: number; ending: Ending }[];
}

export interface NewRow {
  event: AuditEvent;
  seq: number;
  at: string;
  hash: string;
  body: string;
  bodyBytes: number;
}

export interface Batch {
  rows: NewRow[];
  late: { seq: number; at: string; ending: Ending }[];
  tip: Tip;
}

/** Few enough that they leave room for the event that carries them. */
const SETTLES_PER_EVENT = 500;
const TRUNCATED_FIELD_LENGTH = 1000;
const TRUNCATED_LIST_LENGTH = 100;

/** Puts each ending into its event, which is changed in place, and gives those whose event is not among these. */
export function fold({ events, endings }: Entries): Settled[] {
  const first = events[0]?.seq ?? 0;
  const late: Settled[] = [];
  for (const { seq, ending } of endings) {
    const event = events[seq - first];
    if (event?.seq === seq) Object.assign(event, ending);
    else late.push([seq, endingOf(ending)]);
  }
  return late;
}

function cutShort(value: unknown): unknown {
  if (typeof value === "string") return value.slice(0, TRUNCATED_FIELD_LENGTH);
  if (Array.isArray(value)) return value.slice(0, TRUNCATED_LIST_LENGTH).map(cutShort);
  return typeof value === "object" ? { start: cutShort(JSON.stringify(value)) } : value;
}

/** The event and its JSON, short enough for any row or message. */
export function bounded(event: AuditEvent): { event: AuditEvent; json: string } {
  const json = JSON.stringify(event);
  if (json.length <= AUDIT_LIMITS.eventLength) return { event, json };
  const fields = Object.entries(event).map(([key, value]) => [key, cutShort(value)]);
  const short = { ...Object.fromEntries(fields), truncated: true } as AuditEvent;
  return { event: short, json: JSON.stringify(short) };
}

/** SQLite keeps about 1,000 bytes of such an entry in its page, and gives the rest pages of its own. */
function entryBytes(payload: number): number {
  return payload > 990 ? payload + 4096 : payload * 1.25;
}

/** What a row and its index entries take in D1, erring on the high side. It can be many times the body. */
export function storedBytes({ event, body, bodyBytes }: NewRow): number {
  const { user = "", tool = "", agent = "", server = "" } = event;
  const width = bodyBytes === body.length ? 1 : 3;
  const indexed = (user.length + tool.length) * width;
  const row = bodyBytes + indexed + (agent.length + server.length) * width + 170;
  return Math.ceil(entryBytes(row) + 2 * entryBytes(indexed + 70) + entryBytes(90));
}

/** Chains entries on to `before`. The same input gives the same bytes, so a write can be repeated. */
export function chain(before: Tip, entries: Entries): Batch {
  const tip: Tip = { ...before, settles: [...before.settles], running: { ...before.running } };
  const late: Batch["late"] = [];
  for (const [seq, ending] of fold(entries)) {
    const at = tip.running[seq];
    if (at === undefined) continue;
    delete tip.running[seq];
    late.push({ seq, at, ending });
    tip.settles.push([seq, ending]);
  }
  const rows = entries.events.map((event): NewRow => {
    // An object that moves to another machine may find the clock behind, and the table's key needs time in order.
    if (event.at < tip.at) event.at = tip.at;
    const { seq, at } = event;
    if (event.kind === "call" && event.outcome === "running") tip.running[seq] = at;
    const kept = bounded(event);
    let body = kept.json;
    if (tip.settles.length > 0) {
      body = `${body.slice(0, -1)},"settles":${JSON.stringify(tip.settles.splice(0, SETTLES_PER_EVENT))}}`;
    }
    tip.seq = seq;
    tip.at = at;
    tip.hash = linkHash(tip.hash, body);
    const row = { event: kept.event, seq, at, hash: tip.hash, body, bodyBytes: Buffer.byteLength(body) };
    tip.bytes += storedBytes(row);
    return row;
  });
  return { rows, late, tip };
}
