import * as z from "zod";
import { LIMITS } from "../policy/limits.ts";
import { revocationSchema } from "../policy/revocation.ts";
import { dryRunQuery } from "./invoke.ts";
import { route, TENANT_PATH as T } from "./route.ts";

export const revocationRoutes = {
  revoke: route({
    method: "POST",
    path: `${T}/revocations`,
    role: "revoke",
    dryRunRole: "read",
    summary: "Revoke. The receipt is the acknowledgement. With ?dryRun, show what it would cover.",
    query: dryRunQuery,
    body: revocationSchema,
    handle: async ({ tenant, query, body, operator }) =>
      query.dryRun
        ? tenant.previewRevocation(body)
        : tenant.createRevocation(body, { owner: "tenant", by: operator.name }),
  }),
  listRevocations: route({
    method: "GET",
    path: `${T}/revocations`,
    role: "read",
    summary: "List receipts, newest first. By default, of the revocations in force.",
    query: z.strictObject({
      status: z.enum(["active", "lifted", "expired", "all"]).default("active"),
      limit: z.coerce.number().int().min(1).max(LIMITS.auditPage).default(LIMITS.auditPage),
      cursor: z.coerce.number().int().optional(),
    }),
    handle: ({ tenant, query }) => tenant.listReceipts(query),
  }),
  getReceipt: route({
    method: "GET",
    path: `${T}/revocations/:id`,
    role: "read",
    summary: "Read a receipt. It outlives the lift.",
    handle: ({ tenant, params }) => tenant.getReceipt(params.id),
  }),
  lift: route({
    method: "DELETE",
    path: `${T}/revocations/:id`,
    role: "admin",
    summary: "Lift a revocation.",
    handle: ({ tenant, params, operator }) => tenant.liftRevocation(params.id, { owner: "tenant", by: operator.name }),
  }),
  staleAgents: route({
    method: "GET",
    path: `${T}/stale-agents`,
    role: "read",
    summary: "List the agents that try what is revoked and have not listed their tools since.",
    handle: async ({ tenant }) => ({ agents: await tenant.staleAgents() }),
  }),
};
