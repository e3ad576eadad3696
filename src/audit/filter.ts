import type { AuditFilter } from "../policy/audit-query.ts";
import { isoTime } from "../policy/fields.ts";
import { allOf, type Clause, select } from "./read.ts";

/** Word for word the condition of the index `events_notable`, or SQLite would not use it. */
export const NOTABLE = "outcome IS NOT 'ok' AND outcome IS NOT 'running'";

export const BY_KEY = "events INDEXED BY sqlite_autoindex_events_1";

/** How far back in an index to look, to judge how sparse it is. */
const PROBE_DEPTH = 1000;
/** Times are compared as text, which holds only while the year has four digits. */
const LAST_TIME = Date.parse("9999-12-31T23:59:59.999Z");

/** The value is decoded as its column was, so that a NUL or half a surrogate pair matches too. */
function equals(column: string, value: string): Clause {
  return [`${column} = (? ->> '$')`, JSON.stringify(value)];
}

/** Far cheaper than parsing a body, and true of any that holds the value. */
function mentions(value: string): Clause {
  return ["(instr(body, ?) OR instr(ending, ?))", JSON.stringify(value), JSON.stringify(value)];
}

function timeClauses({ since, until }: AuditFilter): Clause[] {
  const bound = (sql: string, time?: string): Clause[] =>
    time === undefined ? [] : [[sql, isoTime(Math.min(Date.parse(time), LAST_TIME))]];
  return [...bound("at >= ?", since), ...bound("at <= ?", until)];
}

function isNotable({ kind, action, revocation, decision = "allowed", outcome = "ok" }: AuditFilter): boolean {
  const isAboutChange = kind === "change" || action !== undefined || revocation !== undefined;
  return isAboutChange || decision !== "allowed" || (outcome !== "ok" && outcome !== "running");
}

export function filterClauses(filter: AuditFilter): Clause[] {
  const { kind, decision, revocation, callId, action } = filter;
  const clauses = timeClauses(filter);
  if (isNotable(filter)) clauses.push([NOTABLE]);
  for (const column of ["user", "tool", "server", "agent", "outcome"] as const) {
    const value = filter[column];
    if (value !== undefined) clauses.push(value === null ? [`${column} IS NULL`] : equals(column, value));
  }
  if (kind === "change" || action !== undefined) clauses.push(["decision IS NULL"]);
  if (kind === "call") clauses.push(["decision IS NOT NULL"]);
  if (decision !== undefined)
    clauses.push(decision === "refused" ? ["decision <> 'allowed'"] : ["decision = ?", decision]);
  if (action !== undefined) clauses.push(equals("body ->> '$.action'", action));
  if (callId !== undefined) clauses.push(mentions(callId), equals("body ->> '$.callId'", callId));
  if (revocation !== undefined) {
    const among =
      "(? IN (body ->> '$.revocation', ending ->> '$.revocation') OR ? IN (SELECT value FROM json_each(body, '$.alsoRevokedBy')))";
    clauses.push(mentions(revocation), [among, revocation, revocation]);
  }
  return clauses;
}

/** The indexes that could serve a filter, each with the part of the filter that it serves. */
function indexesFor(filter: AuditFilter): [index: string, serves: Clause][] {
  const indexes: [string, Clause][] = [];
  if (filter.user !== undefined) indexes.push(["events_user", equals("user", filter.user)]);
  if (isNotable(filter)) indexes.push(["events_notable", [NOTABLE]]);
  if (filter.tool !== undefined) indexes.push(["events_tool", equals("tool", filter.tool)]);
  return indexes;
}

/**
 * The table, with the index to read it by. SQLite cannot know that one user is busy and one tool is rare,
 * so for one tenant the candidates are tried: the best is the one whose entries reach furthest back.
 */
export async function tableFor(db: D1Database, filter: AuditFilter, tenantId?: string): Promise<string> {
  const indexes = indexesFor(filter);
  let best = indexes[0];
  if (indexes.length > 1 && tenantId !== undefined) {
    const probes = indexes.map(([index, serves]): Clause => {
      const [condition, ...values] = allOf([["tenant = ?", tenantId], serves, ...timeClauses(filter)]);
      const probe = `SELECT at FROM events INDEXED BY ${index} WHERE ${condition} ORDER BY at DESC`;
      return [`coalesce((${probe} LIMIT 1 OFFSET ${PROBE_DEPTH}), '')`, ...values];
    });
    const [, ...values] = allOf(probes);
    const [reach = []] = await select<string[]>(db, [`SELECT ${probes.map(([sql]) => sql).join()}`, ...values]);
    best = indexes[reach.indexOf(reach.toSorted()[0] ?? "")];
  }
  if (!best) return BY_KEY;
  const table = `events INDEXED BY ${best[0]}`;
  const isByBoth = filter.user !== undefined && filter.tool !== undefined && best[0] !== "events_notable";
  if (!isByBoth || tenantId === undefined) return table;
  // Read as one table, every entry of the index would cost a search for its row, whether or not it matched.
  const rest = "SELECT tenant, at, seq, agent, server, decision, outcome, hash, ending, body FROM events";
  return `(SELECT tenant, at, seq, user, tool FROM ${table}) CROSS JOIN (${rest}) USING (tenant, at, seq)`;
}
