const KiB = 1024;
const MiB = 1024 * KiB;

export const AUDIT_LIMITS = {
  /** Characters in one event's JSON. A longer one keeps its fields, each cut short, and says `truncated`. */
  eventLength: 200_000,
  /** Bodies in one read from D1. A page that reaches it ends early, and its cursor goes on from there. */
  pageBytes: 4 * MiB,
  /** Rows in one read of an export or a verification. */
  scanRows: 5000,
  /** Rows that one verification request checks before it answers with a cursor. */
  verifyRows: 250_000,
  /** The most that a tenant's config may ask to keep. An export of it all stays within D1's 1,000 queries a request. */
  retentionDays: 3650,
  retentionEvents: 3_000_000,
  /** Characters of event JSON kept for one tenant, whatever its config says. D1 holds 10 GB in all. */
  retentionLength: 1536 * MiB,
  /** Tenants that a read of the whole fleet's audit brings up to date first. */
  flushedTenants: 500,
  /** Points in one time series. */
  seriesBuckets: 200,
  webhooksPerTenant: 10,
  /** What may wait for one sink. Past either, the oldest is dropped and counted. */
  sinkMessages: 100_000,
  sinkLength: 64 * MiB,
} as const;

export const DEFAULT_RETENTION = { days: 90, events: 2_000_000 } as const;
