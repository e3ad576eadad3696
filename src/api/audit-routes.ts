import { z } from "zod";
import { EXPORT_FORMATS, exportEvents } from "../audit/export.ts";
import { PROMETHEUS_TYPE } from "../audit/prometheus.ts";
import { queryEvents } from "../audit/query.ts";
import { type Chain, type Verification, verifyChain } from "../audit/verify.ts";
import type { Env } from "../env.ts";
import { AUDIT_LIMITS } from "../policy/audit-limits.ts";
import { auditFilterShape, auditQuerySchema } from "../policy/audit-query.ts";
import { textField } from "../policy/fields.ts";
import type { auditOperations } from "../tenant/drain.ts";
import type { Remote } from "../tenant/remote.ts";
import { route, TENANT_PATH as T } from "./route.ts";

/** The object that keeps a chain's ends. */
type Keeper = Remote<typeof auditOperations>;

const { verifyRows } = AUDIT_LIMITS;

const exportQuery = z.strictObject({ ...auditFilterShape, format: z.enum(EXPORT_FORMATS).default("jsonl") });

const verifyQuery = z.strictObject({
  limit: z.coerce.number().int().min(1).max(verifyRows).default(verifyRows).describe("Events to check in this step."),
  cursor: textField.optional().describe("The `next` of the step before."),
});

function chainOf(env: Env, keeper: Keeper): Chain {
  return { db: env.AUDIT, snapshot: () => keeper.auditSnapshot() };
}

async function verify(
  env: Env,
  keeper: Keeper,
  { limit, cursor }: z.output<typeof verifyQuery>,
): Promise<Verification & { next: string | null }> {
  const resumed = cursor === undefined ? undefined : await keeper.keptProgress(cursor);
  const { verification, progress } = await verifyChain(chainOf(env, keeper), limit, resumed);
  return { ...verification, next: verification.intact === null ? await keeper.keepProgress(progress) : null };
}

export const auditRoutes = {
  audit: route({
    method: "GET",
    path: `${T}/audit`,
    role: "read",
    summary: "Read the tenant's events, newest first.",
    query: auditQuerySchema,
    handle: async ({ env, tenant, query }) => queryEvents(env.AUDIT, await tenant.flushAudit(), query),
  }),
  auditExport: route({
    method: "GET",
    path: `${T}/audit/export`,
    role: "read",
    summary: "Download the tenant's events, oldest first, as JSON Lines, CSV or CEF.",
    query: exportQuery,
    handle: ({ env, tenant, params, query: { format, ...filter } }) =>
      exportEvents(chainOf(env, tenant), params.tenant, format, filter),
  }),
  auditVerify: route({
    method: "GET",
    path: `${T}/audit/verify`,
    role: "read",
    summary: "Check that no event was changed, removed or inserted. Repeat with the cursor until there is none.",
    query: verifyQuery,
    handle: ({ env, tenant, query }) => verify(env, tenant, query),
  }),
  auditStatus: route({
    method: "GET",
    path: `${T}/audit/status`,
    role: "read",
    summary: "Show the audit's size, backlog and retention, and how each webhook and the OTLP sink is doing.",
    handle: ({ tenant }) => tenant.auditStatus(),
  }),
  metrics: route({
    method: "GET",
    path: `${T}/metrics`,
    role: "read",
    summary: "Read the tenant's metrics in Prometheus's text format.",
    handle: async ({ tenant, reply }) =>
      new Response(await tenant.metrics(), { headers: { ...reply.headers, "content-type": PROMETHEUS_TYPE } }),
  }),
};
