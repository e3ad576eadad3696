import { problemResponse } from "./api/problems.ts";
import { app } from "./app.ts";
import type { Env } from "./env.ts";
import { unready } from "./readiness.ts";

export { Fleet } from "./fleet/fleet.ts";
export { Gateway } from "./gateway/entrypoint.ts";
export { Tenant } from "./tenant/tenant.ts";

export default {
  fetch(request: Request, env: Env, ctx: ExecutionContext): Response | Promise<Response> {
    const problem = unready(request, env);
    return problem ? problemResponse(problem) : app.fetch(request, env, ctx);
  },
} satisfies ExportedHandler<Env>;
