import { logError } from "../log.ts";
import type { Chained, ChainRow } from "../policy/audit-chain.ts";
import type { AuditEvent, Ending } from "../policy/events.ts";
import { AUDIT_LIMITS } from "../policy/limits.ts";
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

/** The last is the mean size of a body if the page is too large, and otherwise 0. */
type Columns = [string, string, number, string, string | null, string, number];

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
  const matching = `FROM ${from} WHERE ${condition} ${sorted}`;
  // A body's length is known without loading it. A page that would not fit in memory gives one row only.
  const query = `WITH page (found, bytes) AS MATERIALIZED
      (SELECT count(*), total(size) FROM (SELECT octet_length(body) AS size ${matching} LIMIT ?))
    SELECT tenant, at, seq, hash, ending, body, (SELECT iif(bytes > ${AUDIT_LIMITS.pageBytes}, bytes / found, 0) FROM page)
    ${matching} LIMIT (SELECT iif(bytes > ${AUDIT_LIMITS.pageBytes}, 1, found) FROM page)`;
  for (let take = limit + 1; ;) {
    const found = await select<Columns>(db, [query, ...values, take, ...values]);
    const meanSize = found[0]?.[6] ?? 0;
    if (meanSize === 0 || take === 1) {
      const rows = found.map(([tenant, at, seq, hash, ending, body]) => ({ tenant, at, seq, hash, ending, body }));
      return { rows: rows.slice(0, limit), more: rows.length === take };
    }
    take = Math.max(1, Math.floor((0.9 * AUDIT_LIMITS.pageBytes) / meanSize));
  }
}

/** The event as the API shows it. */
export function eventOf({ body, ending }: ChainRow): AuditEvent {
  const event = JSON.parse(body) as Chained;
  // These are about other callers' calls.
  if (event.settles) delete event.settles;
  return ending === null ? event : Object.assign(event, JSON.parse(ending) as Ending);
}
