import { Hono } from "hono";
import type { Env } from "../env.ts";
import { asAgent } from "../gateway/authenticate.ts";
import { tenantOf } from "../tenant/remote.ts";

export const meApi = new Hono<{ Bindings: Env }>();

meApi.delete("/t/:tenant/me/connections/:server", async (c) => {
  const { tenant: name, server } = c.req.param();
  const tenant = tenantOf(c.env, name);
  const { user } = await asAgent(c.env, c.req.raw, name, (credential) => tenant.whoIs(credential));
  return c.json(await tenant.removeConnection(user, server, `user:${user}`));
});
