import { Hono } from "hono";
import type { Env } from "../env.ts";
import { bearerToken } from "../identity/credential.ts";
import { invalid, Problem } from "../policy/problem.ts";
import { invoke, readText } from "./invoke.ts";
import { operatorOf } from "./operator.ts";
import type { Operator, Route } from "./route.ts";
import { routes } from "./routes.ts";

export const adminApi = new Hono<{ Bindings: Env; Variables: { operator: Operator } }>();

/** A parameter that is given twice would silently lose one of its values. */
export function queryOf(url: URL): Record<string, string> {
  const twice = [...url.searchParams.keys()].find((key) => url.searchParams.getAll(key).length > 1);
  if (twice !== undefined) throw invalid([{ field: twice, message: "This parameter is given twice. Keep one." }]);
  return Object.fromEntries(url.searchParams);
}

adminApi.use("/admin/*", async (c, next) => {
  const token = bearerToken(c.req.raw.headers);
  const operator = token === undefined ? undefined : await operatorOf(c.env, token);
  if (!operator) throw new Problem(401, "Send an admin token as Authorization: Bearer.");
  c.set("operator", operator);
  await next();
});

for (const each of Object.values(routes) as Route[]) {
  adminApi.on(each.method, each.path, async (c) => {
    const url = new URL(c.req.url);
    const reply = { status: 200, headers: { "cache-control": "no-store" } };
    const text = each.body ? await readText(c.req.raw) : "";
    const input = { params: c.req.param(), query: queryOf(url), text, headers: c.req.raw.headers };
    const result = await invoke(each, { env: c.env, operator: c.get("operator"), origin: url.origin, reply }, input);
    return result instanceof Response ? result : Response.json(result, reply);
  });
}
