import { type EventPage, queryEvents } from "../audit/query.ts";
import type { Env } from "../env.ts";
import type { AuditQuery } from "../policy/audit-query.ts";
import type { AuditEvent } from "../policy/events.ts";
import { actorFor } from "../tenant/own-receipts.ts";
import type { TenantRemote } from "../tenant/remote.ts";
import type { Viewer } from "../tenant/viewer.ts";

function withoutOthers(user: string, event: AuditEvent): AuditEvent {
  return event.kind === "call" ? event : { ...event, by: actorFor(user, event.by), details: undefined };
}

/** The viewer's own events. A filter that names someone else matches none. */
export async function ownEvents(env: Env, tenant: TenantRemote, viewer: Viewer, query: AuditQuery): Promise<EventPage> {
  const { user } = viewer.caller;
  const agent = viewer.isPerson ? query.agent : (viewer.caller.agent ?? null);
  if ((query.user ?? user) !== user || (query.agent !== undefined && query.agent !== agent))
    return { events: [], next: null };
  const { events, next } = await queryEvents(env.AUDIT, await tenant.flushAudit(), { ...query, user, agent });
  return { events: events.map((event) => withoutOthers(user, event)), next };
}
