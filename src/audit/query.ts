import { Buffer } from "node:buffer";
import type { AuditQuery } from "../policy/audit-query.ts";
import type { AuditEvent } from "../policy/events.ts";
import { invalid } from "../policy/problem.ts";
import { filterClauses, tableFor } from "./filter.ts";
import { allOf, type Clause, eventOf, readRows, select, type StoredRow } from "./read.ts";

export interface EventPage<Event = AuditEvent> {
  events: Event[];
  /** The cursor for the next page, or null at the end. */
  next: string | null;
}

/** `tenant` is `_fleet` on a change to the fleet itself. */
export type FleetEvent = AuditEvent & { tenant: string };

const DEFAULT_LIMIT = 100;
const CURSOR = /^(\d{4}-[\d:.TZ-]{19}) (\d{1,15}) ([\w-]+)$/;

function cursorAt({ at, seq, tenant }: StoredRow): string {
  return Buffer.from(`${at} ${seq} ${tenant}`).toString("base64url");
}

async function readPage(
  db: D1Database,
  from: string,
  scope: Clause,
  { cursor, limit = DEFAULT_LIMIT, ...filter }: AuditQuery,
): Promise<{ rows: StoredRow[]; next: string | null }> {
  const clauses = [scope];
  if (cursor !== undefined) {
    const [, at, seq, tenant] = CURSOR.exec(Buffer.from(cursor, "base64url").toString()) ?? [];
    if (!at || !tenant) throw invalid([{ field: "cursor", message: "Give the `next` of the page before, as it was." }]);
    clauses.push(["(at, seq, +tenant) < (?, ?, ?)", at, Number(seq), tenant]);
    // SQLite seeks by one upper bound only, and that must be the nearer one.
    if (filter.until === undefined || Date.parse(at) < Date.parse(filter.until)) filter.until = at;
  }
  const where = allOf([...filterClauses(filter), ...clauses]);
  const { rows, more } = await readRows(db, { from, where, order: "DESC", limit });
  const last = rows.at(-1);
  return { rows, next: more && last ? cursorAt(last) : null };
}

/** A tenant's events, newest first. `tenantId` is what the tenant's `flushAudit` gives. */
export async function queryEvents(db: D1Database, tenantId: string, query: AuditQuery): Promise<EventPage> {
  const { rows, next } = await readPage(db, await tableFor(db, query, tenantId), ["tenant = ?", tenantId], query);
  return { events: rows.map(eventOf), next };
}

/** Every tenant's events and the fleet's own, newest first; or those of the tenant with this id only. */
export async function queryFleetEvents(
  db: D1Database,
  query: AuditQuery,
  only?: string,
): Promise<EventPage<FleetEvent>> {
  const table = await tableFor(db, query, only);
  // Each tenant's rows come in order, so SQLite leaves a tenant at its first row that is too old for the page.
  const { rows, next } = await (only === undefined
    ? readPage(db, `tenants CROSS JOIN ${table}`, ["tenant = tenants.id"], query)
    : readPage(db, table, ["tenant = ?", only], query));
  const ids = JSON.stringify([...new Set(rows.map(({ tenant }) => tenant))]);
  const named = "SELECT id, name FROM tenants WHERE id IN (SELECT value FROM json_each(?))";
  const names = new Map(await select<[string, string]>(db, [named, ids]));
  const shown = rows.filter(({ tenant }) => names.has(tenant));
  return { events: shown.map((row) => ({ tenant: names.get(row.tenant) ?? "", ...eventOf(row) })), next };
}
