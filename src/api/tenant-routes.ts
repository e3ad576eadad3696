import { z } from "zod";
import { TENANT_NAME } from "../policy/fields.ts";
import { invalid } from "../policy/problem.ts";
import { type Returned, unwrap } from "../tenant/remote.ts";
import { dryRunQuery } from "./invoke.ts";
import { route, TENANT_PATH as T } from "./route.ts";

export const tenantRoutes = {
  putTenant: route({
    method: "PUT",
    path: T,
    role: "admin",
    dryRunRole: "read",
    summary: "Create the tenant or replace its config. With ?dryRun, show who would gain and lose what.",
    query: dryRunQuery,
    body: z.unknown(),
    async handle({ env, tenant, params, query, body, headers, operator, origin, reply }) {
      if (!TENANT_NAME.test(params.tenant)) {
        throw invalid([{ field: "tenant", message: "Use up to 64 letters, digits, dashes and underscores." }]);
      }
      const change = { document: body, by: operator.name, origin, ifMatch: headers.get("if-match") ?? undefined };
      if (query.dryRun) return tenant.previewConfig(change);
      await unwrap(async () => (await env.TENANT.getByName(params.tenant).create(params.tenant, change)) as Returned);
      const saved = await tenant.putConfig(change);
      reply.headers.etag = `"${saved.revision}"`;
      return saved;
    },
  }),
  getTenant: route({
    method: "GET",
    path: T,
    role: "read",
    summary: "Read the tenant's config, with an ETag for If-Match.",
    async handle({ tenant, reply }) {
      const { document, etag } = await tenant.getConfig();
      reply.headers.etag = etag;
      return document;
    },
  }),
};
