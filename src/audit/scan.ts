import type { Link } from "../policy/audit-chain.ts";
import { AUDIT_LIMITS } from "../policy/limits.ts";
import type { Tip } from "./batch.ts";
import { BY_KEY } from "./filter.ts";
import { allOf, type Clause, readRows, type StoredRow } from "./read.ts";

/** A chain's two ends at one moment, as its object has them. */
export interface Snapshot {
  /** The id that its rows are under. */
  id: string;
  /** The name that the fleet's audit shows them under. */
  name: string;
  tip: Tip;
  anchor: Link;
  /** Whether D1 should hold nothing up to the anchor. */
  swept: boolean;
}

export type Position = Pick<Link, "at" | "seq">;

export interface Selection {
  from?: string;
  clauses?: Clause[];
  limit?: number;
}

/** The next rows after `after`, oldest first, as far as the snapshot's head. */
export function scan(
  db: D1Database,
  { id, tip }: Snapshot,
  after: Position | undefined,
  { from = BY_KEY, clauses = [], limit = Infinity }: Selection,
): Promise<{ rows: StoredRow[]; more: boolean }> {
  const start: Clause[] = after ? [["(at, seq) > (?, ?)", after.at, after.seq]] : [];
  const where = allOf([["tenant = ?", id], ...start, ["(at, seq) <= (?, ?)", tip.at, tip.seq], ...clauses]);
  return readRows(db, { from, where, order: "ASC", limit: Math.min(limit, AUDIT_LIMITS.scanRows) });
}

/** The row as it was when the snapshot was taken: its call may have ended since. */
export function asOf({ tip }: Snapshot, row: StoredRow): StoredRow {
  return row.ending !== null && row.seq in tip.running ? { ...row, ending: null } : row;
}
