import * as z from "zod";
import { fleetOf } from "../fleet/remote.ts";
import { nameField, TENANT_NAME } from "../policy/fields.ts";
import { FLEET_LIMITS } from "../policy/limits.ts";
import { invalid, Problem } from "../policy/problem.ts";
import type { ConfigReceipt } from "../tenant/config/config.ts";
import type { ConfigPreview } from "../tenant/config/previews.ts";
import { type Returned, unwrap } from "../tenant/remote.ts";
import { dryRunQuery } from "./invoke.ts";
import { route, TENANT_PATH as T } from "./route.ts";

export const tenantRoutes = {
  listTenants: route({
    method: "GET",
    path: "/admin/tenants",
    role: "read",
    anyTenant: true,
    summary: "List the tenants by name.",
    query: z.strictObject({
      limit: z.coerce.number().int().min(1).max(FLEET_LIMITS.tenantsNamed).default(FLEET_LIMITS.tenantsNamed),
      cursor: z.string().optional(),
      template: nameField.optional(),
    }),
    handle: ({ env, query, operator }) => fleetOf(env).listTenants({ ...query, only: operator.tenant }),
  }),
  putTenant: route({
    method: "PUT",
    path: T,
    role: "admin",
    dryRunRole: "read",
    summary: "Create the tenant or replace its config. With ?dryRun, show who would gain and lose what.",
    query: dryRunQuery,
    body: z.unknown(),
    async handle({ env, params: { tenant: name }, query, body, headers, operator, origin, reply }) {
      if (!TENANT_NAME.test(name)) {
        throw invalid([{ field: "tenant", message: "Use up to 64 letters, digits, dashes and underscores." }]);
      }
      const change = { document: body, by: operator.name, origin, ifMatch: headers.get("if-match") ?? undefined };
      const isOnlyToCreate = headers.get("if-none-match") === "*";
      const request = { ...change, name, isOnlyToCreate, isConfined: operator.tenant !== undefined };
      const answer = await unwrap(
        async () =>
          (await env.TENANT.getByName(name).configure(request, query.dryRun)) as Returned<
            ConfigReceipt | ConfigPreview
          >,
      );
      if ("revision" in answer) reply.headers.etag = `"${answer.revision}"`;
      return answer;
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
  deleteTenant: route({
    method: "DELETE",
    path: T,
    role: "admin",
    summary: "Delete the tenant: cut its calls, and erase its data and its audit.",
    async handle({ env, params, operator, reply }) {
      if (operator.tenant !== undefined) {
        throw new Problem(403, "Deleting a tenant erases its audit, so it takes an admin of the whole fleet.");
      }
      const deletion = await fleetOf(env).deleteTenant(params.tenant, operator.name);
      if (deletion.revision === null) reply.status = 202;
      return deletion;
    },
  }),
};
