import type { Link } from "../policy/audit-chain.ts";

const DELETED_PER_STEP = 2000;

const DELETE = `DELETE FROM events WHERE tenant = ?1 AND (at, seq) IN
  (SELECT at, seq FROM events WHERE tenant = ?1 AND (at, seq) <= (?2, ?3) ORDER BY at, seq LIMIT ${DELETED_PER_STEP})`;

/** Deletes some of a tenant's events up to and including `last`, and says whether more remain. */
export async function deleteThrough(db: D1Database, tenantId: string, last: Omit<Link, "hash">): Promise<boolean> {
  const { meta } = await db.prepare(DELETE).bind(tenantId, last.at, last.seq).run();
  return meta.changes >= DELETED_PER_STEP;
}

/** Deletes some of a deleted tenant's events, and says whether more remain. From the first step on, none is shown. */
export async function purgeEvents(db: D1Database, tenantId: string): Promise<boolean> {
  await db.prepare("DELETE FROM tenants WHERE id = ?").bind(tenantId).run();
  return deleteThrough(db, tenantId, { at: "~", seq: 0 });
}
