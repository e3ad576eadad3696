import type { Context } from "hono";
import type { Env } from "../env.ts";
import type { Resource } from "../identity/resource.ts";
import type { IdentityConfig, LoginConfig } from "../policy/identity-config.ts";
import { Problem } from "../policy/problem.ts";
import { tenantOf } from "../tenant/remote.ts";

export type LoginContext = Context<{ Bindings: Env }>;

export function resourceOf(c: LoginContext, tenant: string, server?: string): Resource {
  return { origin: new URL(c.req.url).origin, tenant, server };
}

/** To somebody who has not signed in, an unknown tenant looks like one with nothing set up. */
export function ifTenantExists<T>(answer: Promise<T>): Promise<T | undefined> {
  return answer.catch((error: unknown) => {
    if (error instanceof Problem && error.status === 404) return undefined;
    throw error;
  });
}

export function settingsOf(c: LoginContext, tenant: string): Promise<IdentityConfig | undefined> {
  return ifTenantExists(tenantOf(c.env, tenant).identitySettings());
}

export function noLogin(): Problem {
  return new Problem(404, "There is no sign-in at this address.");
}

export async function requireLogin(c: LoginContext, tenant: string): Promise<LoginConfig> {
  const { login } = (await settingsOf(c, tenant)) ?? {};
  if (!login) throw noLogin();
  return login;
}
