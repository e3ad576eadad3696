import { logError } from "../log.ts";
import type { Chained, ChainRow } from "../policy/audit-chain.ts";
import { AUDIT_LIMITS } from "../policy/audit-limits.ts";
import type { AuditEvent, Ending } from "../policy/events.ts";
import { Problem } from "../policy/problem.ts";

export interface StoredRow extends ChainRow {
  tenant: string;
  at: string;
}

/** A piece of SQL and the values for its placeholders. */
export type Clause = [sql: string, ...values: (string | number)[]];

function causeOf(error: unknown): string {
  const text = String(error);
  if (text.includes("no such table")) return "has no tables. Run `wrangler d1 migrations apply AUDIT --remote`";
  return /maximum DB size|SQLITE_FULL/.test(text) ? "is full. Lower audit.retention" : "cannot be reached";
}

/** Logs a failure of D1, and gives the answer for it. */
export function auditFailed(event: string, error: unknown, tenant?: string): Problem {
  const problem = `The audit database ${causeOf(error)}.`;
  logError(event, error, tenant, problem);
  return new Problem(503, `${problem} No event is lost; try again shortly.`);
}

export function allOf(clauses: Clause[]): Clause {
  return [clauses.map(([sql]) => sql).join(" AND ") || "TRUE", ...clauses.flatMap(([, ...values]) => values)];
}

/** The rows of a query, each as a list of its columns. */
export async function select<Row extends unknown[]>(db: D1Database, [sql, ...values]: Clause): Promise<Row[]> {
  try {
    return await db
      .prepare(sql)
      .bind(...values)
      .raw<Row>();
  } catch (error) {
    throw auditFailed("audit.read_failed", error);
  }
}

export interface Scan {
  /** What follows FROM. */
  from: string;
  where: Clause;
  order: "ASC" | "DESC";
  limit: number;
}

/** Events in the order of time, up to a count and a size. `more` is false only if no row follows them. */
export async function readRows(db: D1Database, scan: Scan): Promise<{ rows: StoredRow[]; more: boolean }> {
  const { from, where, order, limit } = scan;
  const [condition, ...values] = where;
  const sorted = `ORDER BY at ${order}, seq ${order}, tenant ${order}`;
  // Sizes first: a body's length is known without loading it, and a page of long ones would not fit in memory.
  const sizes = `SELECT octet_length(body) AS size FROM ${from} WHERE ${condition} ${sorted} LIMIT ?`;
  const measure = `SELECT count(*), total(size) FROM (${sizes})`;
  let [take, more] = [limit + 1, false];
  for (;;) {
    const [[count, bytes] = [0, 0]] = await select<[number, number]>(db, [measure, ...values, take]);
    if (count === 0) return { rows: [], more: false };
    if (bytes <= AUDIT_LIMITS.pageBytes || count === 1) break;
    [take, more] = [Math.max(1, Math.floor((0.9 * count * AUDIT_LIMITS.pageBytes) / bytes)), true];
  }
  const query = `SELECT tenant, at, seq, hash, ending, body FROM ${from} WHERE ${condition} ${sorted} LIMIT ?`;
  const found = await select<[string, string, number, string, string | null, string]>(db, [query, ...values, take]);
  const rows = found.map(([tenant, at, seq, hash, ending, body]) => ({ tenant, at, seq, hash, ending, body }));
  return { rows: rows.slice(0, limit), more: more || rows.length > limit };
}

/** The event as the API shows it. */
export function eventOf({ body, ending }: ChainRow): AuditEvent {
  const event = JSON.parse(body) as Chained;
  // These are about other callers' calls.
  if (event.settles) delete event.settles;
  return ending === null ? event : Object.assign(event, JSON.parse(ending) as Ending);
}
