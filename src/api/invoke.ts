import * as z from "zod";
import type { Env } from "../env.ts";
import { ROOT_NAME } from "../fleet/tokens.ts";
import { isDeeperThan } from "../policy/json.ts";
import { LIMITS } from "../policy/limits.ts";
import { invalid, parseInput, Problem } from "../policy/problem.ts";
import { duplicateKey } from "../policy/strict-json.ts";
import { tenantOf } from "../tenant/remote.ts";
import { readBytes } from "../upstream/body.ts";
import { type Operator, ROLES, type Route, type RouteInput, type RouteRequest, TENANT_PATH } from "./route.ts";

const NO_QUERY = z.strictObject({});

/** `?dryRun`, alone or with a value. */
export const flagField = z
  .enum(["", "true", "1", "false", "0"], "Give it alone, or as true or false.")
  .optional()
  .transform((value) => value !== undefined && value !== "false" && value !== "0");

export const dryRunQuery = z.strictObject({ dryRun: flagField });

export async function readText(request: Request): Promise<string> {
  const bytes = await readBytes(request, LIMITS.configBytes);
  if (!bytes) throw new Problem(413, `The body is over the limit of ${LIMITS.configBytes >> 20} MiB.`);
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: false }).decode(bytes);
  } catch {
    throw new Problem(400, "The body is not UTF-8. Save it with that encoding.");
  }
}

/** The parser's own message quotes the text, which may be a secret, so only its position is passed on. */
export function parseJson(text: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    const where = /\(line \d+ column \d+\)/.exec(String(error))?.[0];
    throw new Problem(
      400,
      text.trim() === "" ? "This request needs a JSON body." : `The body is not valid JSON${where ? ` ${where}` : ""}.`,
    );
  }
  if (isDeeperThan(text, LIMITS.nesting))
    throw new Problem(400, `The body is nested more than ${LIMITS.nesting} levels deep.`);
  const field = duplicateKey(text);
  if (field !== undefined) throw invalid([{ field, message: "This key is given twice. Keep one." }]);
  return value;
}

export function mayUse(operator: Operator, route: Route, tenant: string | undefined, dryRun: boolean = false): boolean {
  if (route.rootOnly) return operator.name === ROOT_NAME;
  const role = dryRun ? (route.dryRunRole ?? route.role) : route.role;
  const isInReach = route.path.startsWith(TENANT_PATH) ? tenant === operator.tenant : route.anyTenant === true;
  return ROLES.indexOf(operator.role) >= ROLES.indexOf(role) && (operator.tenant === undefined || isInReach);
}

export interface Invocation {
  env: Env;
  operator: Operator;
  origin: string;
  reply?: RouteRequest<string, unknown, unknown>["reply"];
}

/** Checks the role and the input, then runs the route. The API and the console both come through here. */
export async function invoke<Result>(
  route: Route<string, unknown, unknown, Result>,
  { env, operator, origin, reply = { status: 200, headers: {} } }: Invocation,
  { params = {}, query: given = {}, text = "", headers = new Headers() }: RouteInput,
): Promise<Result> {
  const query = parseInput((route.query as z.ZodType | undefined) ?? NO_QUERY, given) as { dryRun?: boolean };
  if (!mayUse(operator, route, params.tenant, query.dryRun)) {
    if (route.rootOnly) throw new Problem(403, "This request takes the root token, CALLGATE_ADMIN_TOKEN.");
    const reach = operator.tenant === undefined ? "" : ` for the tenant ${operator.tenant}`;
    throw new Problem(403, `This token has the role ${operator.role}${reach}, which is not enough for this request.`);
  }
  const schema = route.body as z.ZodType | undefined;
  const isLeftOut = text.trim() === "" && schema instanceof z.ZodPrefault;
  const body = schema && parseInput(schema, isLeftOut ? undefined : parseJson(text));
  const tenant = tenantOf(env, params.tenant ?? "");
  const request = { env, operator, origin, params, query, body, text, headers, tenant, reply };
  return route.handle(request as unknown as RouteRequest<string, unknown, unknown>);
}
