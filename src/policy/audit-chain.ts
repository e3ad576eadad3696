import { sha256 } from "./digest.ts";
import type { AuditEvent, Ending } from "./events.ts";

/** A place in a tenant's chain: an event, and the hash of everything up to and including it. */
export interface Link {
  seq: number;
  at: string;
  hash: string;
}

/** The outcome of a call whose event was chained while it still ran. */
export type Settled = [seq: number, ending: Ending];

/** An event as it is hashed. A link cannot change, so a late outcome is chained by the next event carrying it. */
export type Chained = AuditEvent & { settles?: Settled[] };

export interface Head extends Link {
  /** Late outcomes that no event carries yet. */
  settles: Settled[];
}

export interface ChainRow {
  seq: number;
  hash: string;
  /** The JSON of a `Chained`. */
  body: string;
  /** The JSON of an outcome that came late. */
  ending: string | null;
}

export interface ChainFault {
  kind: "changed" | "missing" | "inserted";
  seq: number;
}

/** A check of a chain, part of the way along. It is plain data, so that it can be put aside and resumed. */
export interface ChainCheck {
  /** The first event that the check covers. */
  first: number;
  seq: number;
  hash: string;
  /** Late outcomes that rows have shown, and that the chain has not vouched for yet. */
  claimed: Record<number, string>;
}

export const GENESIS: Link = { seq: 0, at: "", hash: "0".repeat(64) };

export function linkHash(previous: string, body: string): string {
  return sha256(previous + body);
}

export function checkFrom({ seq, hash }: Pick<Link, "seq" | "hash">): ChainCheck {
  return { first: seq + 1, seq, hash, claimed: {} };
}

function vouch({ first, claimed }: ChainCheck, settles: Settled[]): ChainFault | undefined {
  for (const [seq, ending] of settles) {
    if (seq >= first && claimed[seq] !== JSON.stringify(ending)) return { kind: "changed", seq };
    delete claimed[seq];
  }
  return undefined;
}

/** Moves `check` past the next row, or says what is wrong there. `at` is the time that the row is filed under. */
export function checkRow(check: ChainCheck, row: ChainRow, at?: string): ChainFault | undefined {
  const { seq, hash, body, ending } = row;
  const expected = check.seq + 1;
  if (seq < expected) return { kind: "inserted", seq };
  const isLinked = linkHash(check.hash, body) === hash;
  if (seq !== expected) return { kind: isLinked ? "changed" : "missing", seq: expected };
  if (!isLinked) return { kind: "changed", seq };
  const event = JSON.parse(body) as Chained;
  if (event.seq !== seq || (at !== undefined && event.at !== at)) return { kind: "changed", seq };
  check.seq = seq;
  check.hash = hash;
  if (ending !== null) check.claimed[seq] = ending;
  return event.settles && vouch(check, event.settles);
}

/** Compares a check that has passed the last row with where the chain is known to end. */
export function checkEnd(check: ChainCheck, head: Omit<Head, "at">): ChainFault | undefined {
  if (check.seq < head.seq) return { kind: "missing", seq: check.seq + 1 };
  if (check.seq > head.seq) return { kind: "inserted", seq: head.seq + 1 };
  if (check.hash !== head.hash) return { kind: "changed", seq: head.seq };
  const fault = vouch(check, head.settles);
  const [unvouched] = Object.keys(check.claimed);
  return fault ?? (unvouched === undefined ? undefined : { kind: "changed", seq: Number(unvouched) });
}
