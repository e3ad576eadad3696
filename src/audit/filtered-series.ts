import type { AuditFilter } from "../policy/audit-query.ts";
import { isoTime } from "../policy/fields.ts";
import { PAGE_LIMITS } from "../policy/limits.ts";
import { filterClauses, tableFor } from "./filter.ts";
import { allOf, select } from "./read.ts";
import { callSeries, type SeriesPoint, type SeriesSpan } from "./series.ts";

export interface Series {
  series: SeriesPoint[];
  /** Whether the filter selects more calls than are counted, so that the oldest are left out. */
  partial: boolean;
}

export type CallFilter = Omit<AuditFilter, "kind">;

/** The allowed and the refused among the calls that a filter selects, in each bucket, oldest first. */
export async function filteredSeries(
  db: D1Database,
  tenantId: string,
  span: SeriesSpan,
  filter: CallFilter,
): Promise<Series> {
  if (filterClauses(filter).length === 0) return { series: await callSeries(db, tenantId, span), partial: false };
  const { since, bucketMs, buckets } = span;
  // SQLite seeks by one lower bound only, and that must be the nearer one.
  const start = filter.since !== undefined && Date.parse(filter.since) > since ? filter.since : isoTime(since);
  const calls: AuditFilter = { ...filter, kind: "call", since: start };
  const [condition, ...values] = allOf([["tenant = ?", tenantId], ...filterClauses(calls)]);
  const newest = `SELECT at, decision FROM ${await tableFor(db, calls, tenantId)} WHERE ${condition}
    ORDER BY at DESC LIMIT ?`;
  const query = `SELECT CAST((round(unixepoch(at, 'subsec') * 1000) - ?) / ? AS INTEGER),
    sum(decision = 'allowed'), sum(decision <> 'allowed') FROM (${newest}) GROUP BY 1`;
  const { chartedCalls } = PAGE_LIMITS;
  const rows = await select<[number, number, number]>(db, [query, since, bucketMs, ...values, chartedCalls + 1]);
  const counted = new Map(rows.map(([bucket, allowed, refused]) => [bucket, { allowed, refused }]));
  return {
    series: Array.from({ length: buckets }, (_, bucket) => ({
      at: isoTime(since + bucket * bucketMs),
      ...(counted.get(bucket) ?? { allowed: 0, refused: 0 }),
    })),
    partial: rows.reduce((sum, [, allowed, refused]) => sum + allowed + refused, 0) > chartedCalls,
  };
}
