import { type Context, Hono } from "hono";
import * as z from "zod";
import type { Env } from "../env.ts";
import { asAgent } from "../gateway/authenticate.ts";
import { personOf } from "../login/session.ts";
import { auditQuerySchema } from "../policy/audit-query.ts";
import { parseInput } from "../policy/problem.ts";
import { tenantOf, type TenantRemote } from "../tenant/remote.ts";
import type { Viewer } from "../tenant/self-service/viewer.ts";
import { requireSameOrigin } from "../web/forms.ts";
import { queryOf } from "./admin.ts";
import { ownEvents } from "./own-audit.ts";
import { revocationRoutes } from "./revocation-routes.ts";

export const meApi = new Hono<{ Bindings: Env }>();

interface OwnRequest<Query> {
  env: Env;
  tenant: TenantRemote;
  viewer: Viewer;
  param: (name: string) => string;
  query: Query;
}

/** A credential is never upgraded by a cookie that came along with it. */
async function viewerOf(c: Context<{ Bindings: Env }>, name: string): Promise<Viewer> {
  const wantsChange = c.req.method !== "GET" && c.req.method !== "HEAD";
  const person = c.req.header("authorization") === undefined ? await personOf(c, name) : undefined;
  if (!person) {
    return asAgent(c.env, c.req.raw, name, (credential) => tenantOf(c.env, name).agentViewer(credential, wantsChange));
  }
  if (wantsChange) requireSameOrigin(c.req.raw);
  return { caller: person, isPerson: true };
}

function serve<Query>(
  request: string,
  handle: (request: OwnRequest<Query>) => Promise<object>,
  schema?: z.ZodType<Query>,
): void {
  const [method = "", path] = request.split(" ");
  meApi.on(method, `/t/:tenant/me/${path}`, async (c, next) => {
    // The link to an approval is a page, at the same URL as its JSON.
    if (path === "approvals/:id" && !c.req.header("authorization") && !c.req.header("accept")?.includes("json"))
      return next();
    const param = (name: string): string => c.req.param(name) ?? "";
    const viewer = await viewerOf(c, param("tenant"));
    const query = parseInput(schema ?? z.strictObject({}), queryOf(new URL(c.req.url))) as Query;
    const result = await handle({ env: c.env, tenant: tenantOf(c.env, param("tenant")), viewer, param, query });
    return Response.json(result, { headers: { "cache-control": "no-store" } });
  });
}

serve("GET audit", ({ env, tenant, viewer, query }) => ownEvents(env, tenant, viewer, query), auditQuerySchema);

serve(
  "GET revocations",
  ({ tenant, viewer, query }) => tenant.listOwnReceipts(viewer, query),
  revocationRoutes.listRevocations.query,
);
serve("GET revocations/:id", ({ tenant, viewer, param }) => tenant.getOwnReceipt(viewer, param("id")));
serve("DELETE revocations/:id", ({ tenant, viewer, param }) => tenant.liftOwn(viewer, param("id")));

serve("GET connections", async ({ tenant, viewer }) => ({ connections: await tenant.listOwnConnections(viewer) }));
serve("DELETE connections/:server", ({ tenant, viewer, param }) => tenant.removeOwnConnection(viewer, param("server")));
serve("POST connections/:server/restore", ({ tenant, viewer, param }) =>
  tenant.restoreOwnConnection(viewer, param("server")),
);

serve("GET tools", async ({ tenant, viewer }) => ({ tools: await tenant.listOwnTools(viewer) }));
serve("DELETE tools/:server/:tool", ({ tenant, viewer, param }) =>
  tenant.removeOwnTool(viewer, param("server"), param("tool")),
);

serve("GET agents", async ({ tenant, viewer }) => ({ agents: await tenant.listOwnAgents(viewer) }));
serve("DELETE agents/:id", ({ tenant, viewer, param }) => tenant.removeOwnAgent(viewer, param("id")));

serve("GET approvals", async ({ tenant, viewer }) => ({ approvals: await tenant.listOwnApprovals(viewer) }));
serve("GET approvals/:id", ({ tenant, viewer, param }) => tenant.getOwnApproval(viewer, param("id")));
serve("POST approvals/:id/approve", ({ tenant, viewer, param }) =>
  tenant.decideOwnApproval(viewer, param("id"), "approved"),
);
serve("POST approvals/:id/deny", ({ tenant, viewer, param }) =>
  tenant.decideOwnApproval(viewer, param("id"), "denied"),
);
