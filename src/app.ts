import { Hono } from "hono";
import { adminApi } from "./api/admin.ts";
import { connectRoutes } from "./api/connect.ts";
import { meApi } from "./api/me.ts";
import { problemResponse } from "./api/problems.ts";
import type { Env } from "./env.ts";
import { serveMcp } from "./gateway/endpoint.ts";
import { loginRoutes } from "./login/routes.ts";
import { Problem } from "./policy/problem.ts";
import { webRoutes } from "./web/routes.ts";

export const app = new Hono<{ Bindings: Env }>({ strict: false });

app.all("/t/:tenant/mcp", (c) =>
  serveMcp({ request: c.req.raw, env: c.env, ctx: c.executionCtx, tenant: c.req.param("tenant") }),
);
app.all("/t/:tenant/servers/:server/mcp", (c) =>
  serveMcp({ request: c.req.raw, env: c.env, ctx: c.executionCtx, ...c.req.param() }),
);
app.get("/healthz", (c) => c.json({ ok: true }));
for (const routes of [loginRoutes, connectRoutes, meApi, webRoutes]) app.route("/", routes);
app.route("/", adminApi);

app.notFound(() =>
  problemResponse(new Problem(404, "There is nothing at this path for this method. Agents use /t/{tenant}/mcp.")),
);
app.onError(problemResponse);
