import { z } from "zod";
import type { AuditEvent } from "../policy/events.ts";
import { LIMITS } from "../policy/limits.ts";
import { route, TENANT_PATH as T } from "./route.ts";

export const auditRoutes = {
  audit: route({
    method: "GET",
    path: `${T}/audit`,
    role: "read",
    summary: "Read the tenant's events, newest first.",
    query: z.object({ limit: z.coerce.number().int().min(1).max(LIMITS.auditPage).default(100) }),
    async handle({ env, tenant, query }) {
      const read = env.AUDIT.prepare("SELECT body FROM events WHERE tenant = ? ORDER BY seq DESC LIMIT ?");
      const { results } = await read.bind(await tenant.flushAudit(), query.limit).all<{ body: string }>();
      return { events: results.map(({ body }) => JSON.parse(body) as AuditEvent), next: null };
    },
  }),
};
