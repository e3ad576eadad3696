import * as z from "zod";
import { callerShape, nameField, textField, urlField } from "../policy/fields.ts";
import { parseInput } from "../policy/problem.ts";
import type { Link } from "../tenant/callers/links.ts";
import { route, type RouteRequest, TENANT_PATH } from "./route.ts";

const USER = `${TENANT_PATH}/users/:user` as const;

const groups = callerShape.groups.describe("The user's groups at the identity provider, which grants may name.");

function userIn(params: { user: string }): string {
  return parseInput(z.object({ user: textField }), params).user;
}

async function linkFor(
  { tenant, params, operator, origin, reply }: Omit<RouteRequest<typeof USER, unknown, unknown>, "body" | "query">,
  link: Omit<Link, "user">,
): Promise<{ url: string; expiresAt: string }> {
  const { path, expiresAt } = await tenant.createLink({ ...link, user: userIn(params) }, operator.name);
  reply.status = 201;
  return { url: origin + path, expiresAt };
}

export const connectionRoutes = {
  listConnections: route({
    method: "GET",
    path: `${USER}/connections`,
    role: "read",
    summary: "List the servers that a user may use, has connected or has removed.",
    query: z.strictObject({ groups: z.string().optional().describe("The user's groups, separated by commas.") }),
    handle: async ({ tenant, params, query }) => ({
      connections: await tenant.listConnections(
        userIn(params),
        query.groups?.split(",").map((group) => group.trim()),
      ),
    }),
  }),
  createConnectLink: route({
    method: "POST",
    path: `${USER}/connections/:server`,
    role: "admin",
    summary: "Get a single-use link that signs the user in, connects or restores the server, and goes to returnTo.",
    body: z.strictObject({ returnTo: urlField.optional(), version: nameField.optional(), groups }).prefault({}),
    handle: (request) => linkFor(request, { ...request.body, server: request.params.server }),
  }),
  removeConnection: route({
    method: "DELETE",
    path: `${USER}/connections/:server`,
    role: "revoke",
    summary: "Remove, for the user: revoke the server, delete their tokens and revoke those at the provider.",
    handle: ({ tenant, params, operator }) => tenant.removeConnectionOf(userIn(params), params.server, operator.name),
  }),
  createUserLink: route({
    method: "POST",
    path: `${USER}/links`,
    role: "admin",
    summary: "Get a single-use link that signs the user in and opens their page.",
    body: z.strictObject({ groups }).prefault({}),
    handle: (request) => linkFor(request, request.body),
  }),
};
