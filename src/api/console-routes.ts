import * as z from "zod";
import { filteredSeries } from "../audit/filtered-series.ts";
import type { Env } from "../env.ts";
import { fleetOf } from "../fleet/remote.ts";
import { bearerToken } from "../identity/credential.ts";
import { randomId, seal, unseal } from "../identity/seal.ts";
import { auditFilterShape } from "../policy/audit-query.ts";
import { sha256 } from "../policy/digest.ts";
import { nameField } from "../policy/fields.ts";
import { AUDIT_LIMITS } from "../policy/limits.ts";
import { route, TENANT_PATH as T } from "./route.ts";

interface ConsoleLink {
  token?: string;
  tenant?: string;
}

const { kind: _kind, ...callFilterShape } = auditFilterShape;

const LINK = /^cgl_[\da-f]{64}$/;

/** What a link stands for, once. */
export async function spendConsoleLink(env: Env, link: string): Promise<ConsoleLink | undefined> {
  const sealed = LINK.test(link) ? await fleetOf(env).takeConsoleLink(sha256(link)) : undefined;
  return sealed === undefined ? undefined : unseal<ConsoleLink>(env, ["console-link", link], sealed);
}

export const consoleRoutes = {
  consoleLink: route({
    method: "POST",
    path: "/admin/console-links",
    role: "read",
    anyTenant: true,
    summary: "Get a single-use link that opens the console, signed in with this token.",
    body: z.strictObject({ tenant: nameField.optional().describe("The tenant to open.") }).prefault({}),
    async handle({ env, headers, body, origin, reply }) {
      const link = randomId("cgl", 32);
      const sealed = seal(env, ["console-link", link], { token: bearerToken(headers), tenant: body.tenant });
      const expiresAt = await fleetOf(env).keepConsoleLink(sha256(link), sealed);
      reply.status = 201;
      return { url: `${origin}/console/sign-in?link=${link}`, expiresAt };
    },
  }),
  auditSeries: route({
    method: "GET",
    path: `${T}/audit/series`,
    role: "read",
    summary: "Count the allowed and the refused calls in each of the latest spans of time, oldest first.",
    query: z.strictObject({
      ...callFilterShape,
      seconds: z.coerce.number().int().min(1).max(86_400).default(60).describe("The length of one span."),
      spans: z.coerce.number().int().min(1).max(AUDIT_LIMITS.seriesBuckets).default(60),
    }),
    async handle({ env, tenant, query: { seconds, spans: buckets, ...filter } }) {
      const bucketMs = seconds * 1000;
      const since = (Math.floor(Date.now() / bucketMs) + 1 - buckets) * bucketMs;
      return filteredSeries(env.AUDIT, await tenant.flushAudit(), { since, bucketMs, buckets }, filter);
    },
  }),
};
