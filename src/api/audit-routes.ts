import * as z from "zod";
import { EXPORT_FORMATS, exportEvents } from "../audit/export.ts";
import { PROMETHEUS_TYPE } from "../audit/prometheus.ts";
import { type EventPage, type FleetEvent, queryEvents, queryFleetEvents } from "../audit/query.ts";
import { type Chain, type Verification, verifyChain } from "../audit/verify.ts";
import type { Env } from "../env.ts";
import { fleetOf } from "../fleet/remote.ts";
import { survey } from "../fleet/survey.ts";
import { auditFilterShape, auditQuerySchema } from "../policy/audit-query.ts";
import { textField } from "../policy/fields.ts";
import { AUDIT_LIMITS } from "../policy/limits.ts";
import type { auditOperations } from "../tenant/record/drain.ts";
import { type Remote, tenantOf } from "../tenant/remote.ts";
import { route, TENANT_PATH as T } from "./route.ts";

/** The object that keeps a chain's ends. */
type Keeper = Remote<typeof auditOperations>;

const FLEET_NAME = "_fleet";

const { verifyRows, flushedTenants } = AUDIT_LIMITS;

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

const fleetQuery = auditQuerySchema.extend({ tenant: textField.optional().describe("This tenant's events only.") });

/** `behind` counts the tenants whose newest events may be missing, because they did not confirm that D1 has them. */
async function readFleet(
  env: Env,
  { tenant, ...query }: z.output<typeof fleetQuery>,
): Promise<EventPage<FleetEvent> & { behind: number }> {
  if (tenant !== undefined) {
    const id = await (tenant === FLEET_NAME ? fleetOf(env) : tenantOf(env, tenant)).flushAudit();
    return { ...(await queryFleetEvents(env.AUDIT, query, id)), behind: 0 };
  }
  let behind = 0;
  // Later pages are older than the first, so bringing the tenants up to date again would add nothing to them.
  if (query.cursor === undefined) {
    await fleetOf(env).flushAudit();
    const { total } = await fleetOf(env).listTenants({ limit: 1 });
    behind = total > flushedTenants ? total : (await survey(env, "flushAudit", [], () => {})).unasked;
  }
  return { ...(await queryFleetEvents(env.AUDIT, query)), behind };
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
  fleetAudit: route({
    method: "GET",
    path: "/admin/audit",
    role: "read",
    summary: "Read every tenant's events and the fleet's own, newest first.",
    query: fleetQuery,
    handle: ({ env, query }) => readFleet(env, query),
  }),
  fleetAuditExport: route({
    method: "GET",
    path: "/admin/audit/export",
    role: "read",
    summary: "Download the fleet's own changes, oldest first.",
    query: exportQuery,
    handle: ({ env, query: { format, ...filter } }) =>
      exportEvents(chainOf(env, fleetOf(env)), FLEET_NAME, format, filter),
  }),
  fleetAuditVerify: route({
    method: "GET",
    path: "/admin/audit/verify",
    role: "read",
    summary: "Check the chain of the fleet's own changes.",
    query: verifyQuery,
    handle: ({ env, query }) => verify(env, fleetOf(env), query),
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
