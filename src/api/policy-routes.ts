import * as z from "zod";
import { nameField } from "../policy/fields.ts";
import { members } from "../policy/json.ts";
import { parseInput } from "../policy/problem.ts";
import { acceptSchema, explainSchema, keySchema, secretSchema } from "../policy/requests.ts";
import { route, TENANT_PATH as T } from "./route.ts";

const secretPath = z.object({ name: nameField });

export const policyRoutes = {
  status: route({
    method: "GET",
    path: `${T}/status`,
    role: "read",
    summary: "Each server's health, catalogue, withheld tools and figures by version; recent reasons for 401s.",
    handle: ({ tenant }) => tenant.status(),
  }),
  refreshServer: route({
    method: "POST",
    path: `${T}/servers/:server/refresh`,
    role: "admin",
    summary: "Read a server's catalogue now.",
    handle: ({ tenant, params }) => tenant.refreshServer(params.server),
  }),
  acceptDefinitions: route({
    method: "POST",
    path: `${T}/servers/:server/accept`,
    role: "admin",
    summary: "Accept changed definitions by their reviewed digests.",
    body: acceptSchema,
    handle: ({ tenant, params, body, operator }) =>
      tenant.acceptDefinitions(params.server, body.digests, operator.name),
  }),
  explain: route({
    method: "POST",
    path: `${T}/explain`,
    role: "read",
    summary: "What a call would get, by the code that decides calls.",
    body: explainSchema,
    handle: ({ tenant, body, text }) => tenant.explain(body, members(text).get("arguments") ?? "{}"),
  }),
  listSecrets: route({
    method: "GET",
    path: `${T}/secrets`,
    role: "read",
    summary: "List the names of the secrets. Their values cannot be read.",
    handle: async ({ tenant }) => ({ secrets: await tenant.listSecrets() }),
  }),
  putSecret: route({
    method: "PUT",
    path: `${T}/secrets/:name`,
    role: "admin",
    summary: "Set a secret. It is encrypted at rest.",
    body: secretSchema,
    handle: ({ tenant, params, body, operator }) =>
      tenant.putSecret(parseInput(secretPath, params).name, body.value, operator.name),
  }),
  deleteSecret: route({
    method: "DELETE",
    path: `${T}/secrets/:name`,
    role: "admin",
    summary: "Delete a secret.",
    handle: ({ tenant, params, operator }) => tenant.deleteSecret(params.name, operator.name),
  }),
  createKey: route({
    method: "POST",
    path: `${T}/keys`,
    role: "admin",
    summary: "Make an API key. It is shown once.",
    body: keySchema,
    handle: ({ tenant, body, operator }) => tenant.createKey(body, operator.name),
  }),
  listKeys: route({
    method: "GET",
    path: `${T}/keys`,
    role: "read",
    summary: "List the API keys.",
    handle: async ({ tenant }) => ({ keys: await tenant.listKeys() }),
  }),
  deleteKey: route({
    method: "DELETE",
    path: `${T}/keys/:id`,
    role: "revoke",
    summary: "Delete an API key, and cut its running calls.",
    handle: ({ tenant, params, operator }) => tenant.deleteKey(params.id, operator.name),
  }),
  listApprovals: route({
    method: "GET",
    path: `${T}/approvals`,
    role: "read",
    summary: "List the approvals that are pending, or decided and not yet used.",
    handle: async ({ tenant }) => ({ approvals: await tenant.listApprovals() }),
  }),
  getApproval: route({
    method: "GET",
    path: `${T}/approvals/:id`,
    role: "read",
    summary: "Read an approval, with its exact arguments.",
    handle: ({ tenant, params }) => tenant.getApproval(params.id),
  }),
  approve: route({
    method: "POST",
    path: `${T}/approvals/:id/approve`,
    role: "admin",
    summary: "Approve a call. The agent's retry then runs once.",
    handle: ({ tenant, params, operator }) => tenant.decideApproval(params.id, "approved", operator.name),
  }),
  deny: route({
    method: "POST",
    path: `${T}/approvals/:id/deny`,
    role: "revoke",
    summary: "Deny a call.",
    handle: ({ tenant, params, operator }) => tenant.decideApproval(params.id, "denied", operator.name),
  }),
};
