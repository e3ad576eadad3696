import { WorkerEntrypoint } from "cloudflare:workers";
import { Hono } from "hono";
import * as z from "zod";
import { problemResponse } from "../api/problems.ts";
import type { Env } from "../env.ts";
import type { Caller, Credential } from "../policy/caller.ts";
import { fingerprint } from "../policy/digest.ts";
import { callerShape, textField, timeField } from "../policy/fields.ts";
import { parseInput, Problem } from "../policy/problem.ts";
import { unready } from "../readiness.ts";
import { serveMcp } from "./endpoint.ts";

const callerSchema = z.strictObject({
  ...callerShape,
  email: textField.toLowerCase().optional(),
  /** When the person signed in, for `issuedBefore`. The default is now. */
  issuedAt: timeField.optional(),
});
export type StatedCaller = z.input<typeof callerSchema>;

/** What a binding's `props` fix, whatever the Worker that holds it goes on to say. */
const propsSchema = callerSchema.partial().extend({ tenant: textField.optional() });

interface Statement {
  props: unknown;
  caller: unknown;
}

function credentialOf(tenant: string, { props, caller: given }: Statement): Credential {
  const { tenant: only = tenant, ...fixed } = parseInput(propsSchema, props ?? {});
  if (only !== tenant) throw new Problem(403, `This binding is for the tenant ${only} only.`);
  const stated = parseInput(callerSchema, { ...parseInput(callerSchema.partial(), given), ...fixed });
  const { groups = [], scopes = [], issuedAt } = stated;
  const caller: Caller = { ...stated, groups, scopes, issuedAt: issuedAt ? Date.parse(issuedAt) : Date.now() };
  return { kind: "binding", holder: fingerprint([tenant, "binding", caller.user, caller.agent]), caller };
}

const routes = new Hono<{ Bindings: Statement & { env: Env } }>({ strict: false });

routes.on("ALL", ["/t/:tenant/mcp", "/t/:tenant/servers/:server/mcp"], (c) => {
  const tenant = c.req.param("tenant");
  const arrival = { request: c.req.raw, env: c.env.env, ctx: c.executionCtx, tenant, server: c.req.param("server") };
  return serveMcp(arrival, credentialOf(tenant, c.env));
});
routes.notFound(() =>
  problemResponse(new Problem(404, "A binding serves the MCP URLs only, such as /t/{tenant}/mcp.")),
);
routes.onError(problemResponse);

/**
 * For other Workers in the same account. Only a service binding can reach it. The caller is never read
 * from the request, so a Worker that passes a public request on cannot be made to speak for somebody else.
 */
export class Gateway extends WorkerEntrypoint<Env> {
  /** Serves an MCP request as `caller`. */
  async serve(request: Request, caller: Partial<StatedCaller>): Promise<Response> {
    const { env, ctx } = this;
    const problem = unready(request, env);
    return problem ? problemResponse(problem) : routes.fetch(request, { env, props: ctx.props, caller }, ctx);
  }

  /** Serves an MCP request as the caller in the binding's `props`. */
  override fetch(request: Request): Promise<Response> {
    return this.serve(request, {});
  }
}
