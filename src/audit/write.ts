import type { AuditEvent, Ending } from "../policy/events.ts";

/** Writing the same events and endings twice leaves what writing them once did. */
export async function writeEvents(
  db: D1Database,
  tenant: string,
  events: AuditEvent[],
  endings: { seq: number; ending: Ending }[],
): Promise<void> {
  await db.batch([
    db
      .prepare("INSERT OR IGNORE INTO events SELECT ?1, value ->> 'seq', value FROM json_each(?2)")
      .bind(tenant, JSON.stringify(events)),
    db
      .prepare(
        "UPDATE events SET body = json_patch(body, value -> 'ending') FROM json_each(?2) WHERE tenant = ?1 AND seq = value ->> 'seq'",
      )
      .bind(tenant, JSON.stringify(endings)),
  ]);
}
