import * as z from "zod";
import { fleetOf } from "../fleet/remote.ts";
import { findDefinitions, previewTemplate } from "../fleet/reports.ts";
import { deliver } from "../fleet/survey.ts";
import type { TemplateReceipt } from "../fleet/templates.ts";
import { fingerprint } from "../policy/digest.ts";
import { nameField } from "../policy/fields.ts";
import { parseInput, Problem } from "../policy/problem.ts";
import { acceptSchema, secretSchema } from "../policy/requests.ts";
import { serverIn } from "../tenant/config/held-template.ts";
import { acknowledge } from "./acknowledge.ts";
import { dryRunQuery } from "./invoke.ts";
import { route, type RouteRequest } from "./route.ts";

const TEMPLATE = "/admin/templates/:name";

const namesInPath = z.object({ name: nameField, secret: nameField.optional() });

type TemplateRequest = Pick<RouteRequest<typeof TEMPLATE, unknown, unknown>, "env" | "params" | "reply">;

/** Takes a change that the Fleet object has stored to the template's tenants. */
async function spread({ env, params, reply }: TemplateRequest): Promise<TemplateReceipt> {
  await deliver(env, { kind: "template", name: params.name });
  return acknowledge(reply, await fleetOf(env).templateReceipt(params.name));
}

export const templateRoutes = {
  listTemplates: route({
    method: "GET",
    path: "/admin/templates",
    role: "read",
    summary: "List the templates.",
    handle: async ({ env }) => ({ templates: await fleetOf(env).listTemplates() }),
  }),
  putTemplate: route({
    method: "PUT",
    path: TEMPLATE,
    role: "admin",
    dryRunRole: "read",
    summary: "Create a template or change it for all its tenants. With ?dryRun, show the effect and who would refuse.",
    query: dryRunQuery,
    body: z.unknown(),
    async handle(request) {
      const { env, query, body, headers, operator, reply } = request;
      const { name } = parseInput(namesInPath, request.params);
      const change = { document: body, by: operator.name, ifMatch: headers.get("if-match") ?? undefined };
      if (query.dryRun) return previewTemplate(env, await fleetOf(env).draftTemplate(name, change));
      await fleetOf(env).putTemplate(name, change);
      reply.headers.etag = `"${fingerprint(body)}"`;
      return spread(request);
    },
  }),
  getTemplate: route({
    method: "GET",
    path: TEMPLATE,
    role: "read",
    summary: "Read a template, with an ETag for If-Match.",
    async handle({ env, params, reply }) {
      const { document } = await fleetOf(env).requireTemplate(params.name);
      reply.headers.etag = `"${fingerprint(document)}"`;
      return document;
    },
  }),
  deleteTemplate: route({
    method: "DELETE",
    path: TEMPLATE,
    role: "admin",
    summary: "Delete a template that no tenant extends.",
    handle: ({ env, params, operator }) => fleetOf(env).deleteTemplate(params.name, operator.name),
  }),
  templateStatus: route({
    method: "GET",
    path: `${TEMPLATE}/status`,
    role: "read",
    summary: "Which tenants have taken the last change; the names of the secrets; the accepted definitions.",
    handle: ({ env, params }) => fleetOf(env).templateStatus(params.name),
  }),
  putTemplateSecret: route({
    method: "PUT",
    path: `${TEMPLATE}/secrets/:secret`,
    role: "admin",
    summary: "Set a secret that the template's own servers use in every tenant.",
    body: secretSchema,
    async handle(request) {
      const { env, params, body, operator } = request;
      parseInput(namesInPath, params);
      await fleetOf(env).putTemplateSecret(params.name, params.secret, body.value, operator.name);
      return spread(request);
    },
  }),
  deleteTemplateSecret: route({
    method: "DELETE",
    path: `${TEMPLATE}/secrets/:secret`,
    role: "admin",
    summary: "Delete a template's secret.",
    async handle(request) {
      const { env, params, operator } = request;
      await fleetOf(env).deleteTemplateSecret(params.name, params.secret, operator.name);
      return spread(request);
    },
  }),
  acceptTemplateDefinitions: route({
    method: "POST",
    path: `${TEMPLATE}/servers/:server/accept`,
    role: "admin",
    summary: "Accept changed definitions for all of the template's tenants, by their reviewed digests.",
    body: acceptSchema,
    async handle(request) {
      const { env, params, body, operator } = request;
      const { document } = await fleetOf(env).requireTemplate(params.name);
      if (!serverIn(document, params.server)?.isPinned) {
        throw new Problem(404, 'The template has no server of this name with "definitions": "pinned".');
      }
      const reviewed = await findDefinitions(env, params.name, params.server, body.digests);
      await fleetOf(env).acceptShared(params.name, reviewed, operator.name);
      return spread(request);
    },
  }),
};
