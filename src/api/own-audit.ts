import { type EventPage, queryEvents } from "../audit/query.ts";
import type { Env } from "../env.ts";
import type { AuditQuery } from "../policy/audit-query.ts";
import type { AuditEvent } from "../policy/events.ts";
import type { TenantRemote } from "../tenant/remote.ts";
import { actorFor } from "../tenant/self-service/own-receipts.ts";
import type { Viewer } from "../tenant/self-service/viewer.ts";

function withoutOthers(user: string, event: AuditEvent): AuditEvent {
  if (event.kind === "change") return { ...event, by: actorFor(user, event.by), details: undefined };
  // Only a server that exists has a version, and one without a grant must look like one that does not.
  return event.decision === "unknown_tool" ? { ...event, version: undefined } : event;
}

/** The revocation that an event makes or ends. */
function revocationOf(event: AuditEvent): string | undefined {
  return event.kind === "change" && event.action.startsWith("revocation.") ? event.revocation : undefined;
}

/** The viewer's own events. A filter that names someone else matches none. */
export async function ownEvents(env: Env, tenant: TenantRemote, viewer: Viewer, query: AuditQuery): Promise<EventPage> {
  const { user } = viewer.caller;
  const agent = viewer.isPerson ? query.agent : (viewer.caller.agent ?? null);
  if ((query.user ?? user) !== user || (query.agent !== undefined && query.agent !== agent))
    return { events: [], next: null };
  const { events, next } = await queryEvents(env.AUDIT, await tenant.flushAudit(), { ...query, user, agent });
  const ids = [...new Set(events.flatMap((event) => revocationOf(event) ?? []))];
  const withheld = new Set<string | undefined>(ids.length === 0 ? [] : await tenant.withheldRevocations(viewer, ids));
  const shown = events.filter((event) => !withheld.has(revocationOf(event)));
  return { events: shown.map((event) => withoutOthers(user, event)), next };
}
