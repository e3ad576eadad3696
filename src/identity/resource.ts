import type { IdentityConfig } from "../policy/identity-config.ts";

/** An MCP URL: the tenant's, or with `server` that server's own. */
export interface Resource {
  /** The gateway's origin, as the request named it. */
  origin: string;
  tenant: string;
  server?: string;
}

export const RESOURCE_METADATA = "/.well-known/oauth-protected-resource";

export function resourcePath({ tenant, server }: Omit<Resource, "origin">): string {
  return server === undefined ? `/t/${tenant}/mcp` : `/t/${tenant}/servers/${encodeURIComponent(server)}/mcp`;
}

export function resourceUrl(resource: Resource): string {
  return resource.origin + resourcePath(resource);
}

/**
 * Some clients want the resource to be their whole URL, `?servers=` and all (RFC 9728, 3.3). Only the tenant's own
 * authorization server is known to take such a resource.
 */
export function resourceQuery(url: string, { login }: IdentityConfig = {}): string {
  return login ? new URL(url).search.replaceAll("\\", "%5C") : "";
}

/** The issuer identifier of a tenant's own authorization server. */
export function loginIssuer({ origin, tenant }: Resource): string {
  return `${origin}/t/${tenant}`;
}

/** Where clients can get a token, and the scopes to ask the first of those for, since clients go to the first. */
export function advertised(
  resource: Resource,
  { issuers = [], login }: IdentityConfig = {},
): { servers: string[]; scopes?: string[] } {
  const all = login ? [{ issuer: loginIssuer(resource), scopes: login.scopes }, ...issuers] : issuers;
  const scopes = all[0]?.scopes;
  return { servers: [...new Set(all.map(({ issuer }) => issuer))], scopes: scopes?.length ? scopes : undefined };
}
