import { type ChainCheck, type ChainFault, checkEnd, checkFrom, checkRow, type Link } from "../policy/audit-chain.ts";
import { AUDIT_LIMITS } from "../policy/limits.ts";
import { BY_KEY } from "./filter.ts";
import { select, type StoredRow } from "./read.ts";
import { asOf, type Position, scan, type Snapshot } from "./scan.ts";

/** A verification between two requests. */
export interface Progress {
  snapshot: Snapshot;
  check: ChainCheck;
  after?: Position;
  /** Calls that were running at the snapshot, and whose rows show an outcome. */
  endedSince: number[];
}

export interface Verification {
  /** Null until the last step. */
  intact: boolean | null;
  /** The first thing that is wrong. */
  fault: ChainFault | null;
  /** The oldest event that retention keeps. */
  first: number;
  checked: number;
  /** Where the chain ended when the verification began. Kept elsewhere, it proves a later export. */
  head: Link;
}

export interface Chain {
  db: D1Database;
  snapshot: () => Promise<Snapshot>;
}

function changed(seq: number): ChainFault {
  return { kind: "changed", seq };
}

function begin(snapshot: Snapshot): Progress {
  const { anchor, swept } = snapshot;
  return { snapshot, check: checkFrom(anchor), after: swept ? undefined : anchor, endedSince: [] };
}

const COLUMNS_AGREE = [
  ...["kind", "user", "tool", "agent", "server", "decision"].map((column) => `${column} IS body ->> '$.${column}'`),
  "outcome IS coalesce(ending ->> '$.outcome', body ->> '$.outcome')",
].join(" AND ");

/** The first of these rows with a column that says something else than its body. It would escape queries. */
async function firstMisfiled(db: D1Database, rows: StoredRow[]): Promise<number | undefined> {
  const [first, last] = [rows[0], rows.at(-1)];
  if (!first || !last) return undefined;
  const query = `SELECT seq FROM ${BY_KEY} WHERE tenant = ? AND (at, seq) >= (?, ?) AND (at, seq) <= (?, ?)
    AND NOT iif(json_valid(body) AND json_valid(coalesce(ending, 0)), ${COLUMNS_AGREE}, FALSE) LIMIT 1`;
  const [found] = await select<[number]>(db, [query, first.tenant, first.at, first.seq, last.at, last.seq]);
  return found?.[0];
}

/** Looks for what the snapshot cannot judge, because the drain may have written it since. */
async function checkBeyond({ db, snapshot }: Chain, progress: Progress): Promise<ChainFault | undefined> {
  const newest = "SELECT at, seq FROM events WHERE tenant = ? ORDER BY at DESC, seq DESC LIMIT 1";
  const [last] = await select<[string, number]>(db, [newest, progress.snapshot.id]);
  const { tip } = await snapshot();
  const forged = progress.endedSince.find((seq) => seq in tip.running);
  if (forged !== undefined) return changed(forged);
  if (!last) return undefined;
  const [at, seq] = last;
  return typeof at !== "string" || at > tip.at || seq > tip.seq ? { kind: "inserted", seq } : undefined;
}

/** The fleet's audit finds a tenant's events by its name, so that must lead to this chain and to no other. */
async function checkName({ db }: Chain, { snapshot, check }: Progress): Promise<ChainFault | undefined> {
  const ids = (await select<[string]>(db, ["SELECT id FROM tenants WHERE name = ? LIMIT 2", snapshot.name])).flat();
  if (snapshot.tip.seq === 0) return undefined;
  if (!ids.includes(snapshot.id)) return changed(check.first);
  return ids.length > 1 ? { kind: "inserted", seq: check.first } : undefined;
}

/** Checks one page. It gives a fault, null at the end of a sound chain, or undefined if there is more. */
async function step(chain: Chain, progress: Progress, limit: number): Promise<ChainFault | null | undefined> {
  const { snapshot, check } = progress;
  const { rows, more } = await scan(chain.db, snapshot, progress.after, { limit });
  const misfiled = await firstMisfiled(chain.db, rows);
  for (const stored of rows) {
    const row = asOf(snapshot, stored);
    if (row !== stored) progress.endedSince.push(row.seq);
    const fault = row.seq === misfiled && row.seq === check.seq + 1 ? changed(row.seq) : checkRow(check, row, row.at);
    if (fault)
      return fault.kind === "missing" && row.seq > snapshot.tip.seq ? { kind: "inserted", seq: row.seq } : fault;
    progress.after = { at: row.at, seq: row.seq };
  }
  if (more) return undefined;
  return (
    checkEnd(check, snapshot.tip) ?? (await checkBeyond(chain, progress)) ?? (await checkName(chain, progress)) ?? null
  );
}

/** Goes on with a verification, or begins one, for about `limit` events, or fewer if they are long. */
export async function verifyChain(
  chain: Chain,
  limit: number,
  resumed?: Progress,
): Promise<{ verification: Verification; progress: Progress }> {
  let progress = resumed ?? begin(await chain.snapshot());
  let fault: ChainFault | null | undefined;
  for (let left = limit; left > 0 && fault === undefined; left -= AUDIT_LIMITS.scanRows) {
    fault = await step(chain, progress, left);
    if (fault?.kind !== "missing") continue;
    // Retention may have taken the rows since the snapshot. Then the chain starts later now.
    const fresh = await chain.snapshot();
    if (fresh.anchor.seq >= fault.seq) [progress, fault] = [begin(fresh), undefined];
  }
  const { first, seq: last } = progress.check;
  const { seq, at, hash } = progress.snapshot.tip;
  const intact = fault === undefined ? null : fault === null;
  const verification = { intact, fault: fault ?? null, first, checked: last - first + 1, head: { seq, at, hash } };
  return { verification, progress };
}
