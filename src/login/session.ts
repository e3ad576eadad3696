import type { Caller } from "../policy/caller.ts";
import { TENANT_NAME } from "../policy/fields.ts";
import { IDENTITY_TIMES } from "../policy/limits.ts";
import { tenantOf } from "../tenant/remote.ts";
import { clearCookie, readCookie, writeCookie } from "./cookies.ts";
import { beginLogin } from "./oidc.ts";
import { ifTenantExists, type LoginContext, settingsOf } from "./tenant.ts";

function cookieName(tenant: string): string {
  return `callgate-session.${tenant}`;
}

export function sessionToken(c: LoginContext, tenant: string): string | undefined {
  return TENANT_NAME.test(tenant) ? readCookie(c, cookieName(tenant)) : undefined;
}

/** The person at this browser, with the config's groups. Only the cookie counts: no header stands for a person. */
export async function personOf(c: LoginContext, tenant: string): Promise<Caller | undefined> {
  const token = sessionToken(c, tenant);
  return token === undefined ? undefined : ifTenantExists(tenantOf(c.env, tenant).browserPerson(token));
}

/** Sets the cookie on `c`, or throws a 403 for a user who is revoked outright. `login` is for the OIDC callback. */
export async function openSession(c: LoginContext, tenant: string, caller: Caller, login?: string): Promise<void> {
  const remote = tenantOf(c.env, tenant);
  const previous = sessionToken(c, tenant);
  writeCookie(c, cookieName(tenant), await remote.openBrowserSession(caller, login), IDENTITY_TIMES.session);
  if (previous !== undefined) await remote.closeBrowserSession(previous);
}

export async function closeSession(c: LoginContext, tenant: string): Promise<void> {
  const token = sessionToken(c, tenant);
  if (token === undefined) return;
  await ifTenantExists(tenantOf(c.env, tenant).closeBrowserSession(token));
  clearCookie(c, cookieName(tenant));
}

/** A redirect to the tenant's login, which leads back to the path `returnTo`. Undefined if the tenant has no login. */
export async function signIn(c: LoginContext, tenant: string, returnTo: string): Promise<Response | undefined> {
  const { login } = (await settingsOf(c, tenant)) ?? {};
  return login && beginLogin(c, tenant, login, returnTo);
}
