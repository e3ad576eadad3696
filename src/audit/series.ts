import { isoTime } from "../policy/fields.ts";
import { AUDIT_LIMITS } from "../policy/limits.ts";
import { NOTABLE } from "./filter.ts";
import { select } from "./read.ts";

export interface SeriesPoint {
  /** When the bucket starts. */
  at: string;
  allowed: number;
  refused: number;
}

export interface SeriesSpan {
  /** When the first bucket starts, in milliseconds. */
  since: number;
  bucketMs: number;
  buckets: number;
}

const IN_BUCKET = "tenant = ?1 AND at >= bucket.value ->> 0 AND at < bucket.value ->> 1";
const notable = (which: string): string =>
  `(SELECT count(*) FROM events INDEXED BY events_notable WHERE ${IN_BUCKET} AND ${NOTABLE} AND ${which})`;

// Events are numbered without gaps, so a bucket's size is a difference, and allowed calls are never read.
const SERIES = `SELECT bucket.value ->> 0,
    coalesce((SELECT seq FROM events WHERE ${IN_BUCKET} ORDER BY at DESC, seq DESC LIMIT 1)
      - (SELECT seq FROM events WHERE ${IN_BUCKET} ORDER BY at, seq LIMIT 1) + 1, 0),
    ${notable("decision IS NULL")}, ${notable("decision <> 'allowed'")}
  FROM json_each(?2) AS bucket ORDER BY bucket.key`;

/** A tenant's allowed and refused calls in each bucket, oldest first. */
export async function callSeries(db: D1Database, tenantId: string, span: SeriesSpan): Promise<SeriesPoint[]> {
  const start = (index: number): string => isoTime(span.since + index * span.bucketMs);
  const length = Math.min(span.buckets, AUDIT_LIMITS.seriesBuckets);
  const buckets = JSON.stringify(Array.from({ length }, (_, index) => [start(index), start(index + 1)]));
  const rows = await select<[string, number, number, number]>(db, [SERIES, tenantId, buckets]);
  return rows.map(([at, events, changes, refused]) => ({ at, allowed: events - changes - refused, refused }));
}
