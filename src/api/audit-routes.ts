import { queryEvents } from "../audit/query.ts";
import { auditQuerySchema } from "../policy/audit-query.ts";
import { route, TENANT_PATH as T } from "./route.ts";

export const auditRoutes = {
  audit: route({
    method: "GET",
    path: `${T}/audit`,
    role: "read",
    summary: "Read the tenant's events, newest first.",
    query: auditQuerySchema,
    handle: async ({ env, tenant, query }) => queryEvents(env.AUDIT, await tenant.flushAudit(), query),
  }),
};
