import type { Credential } from "../policy/caller.ts";
import type { Rejected, Verified } from "./jwt.ts";
import type { Resource } from "./resource.ts";
import { type Keyring, seal, type SealContext, unseal } from "./seal.ts";

export const ACCESS_TOKEN_PREFIX = "cga_";

export type LoginCredential = Extract<Credential, { kind: "login" }>;

interface Contents {
  credential: LoginCredential;
  server?: string;
}

function contextOf({ origin, tenant }: Resource): SealContext {
  return ["access-token", origin, tenant];
}

/** It only names a grant. Who the caller is, and whether the grant still stands, is the tenant's to say on each call. */
export function sealAccessToken(keyring: Keyring, audience: Resource, credential: LoginCredential): string {
  const contents: Contents = { credential, server: audience.server };
  return ACCESS_TOKEN_PREFIX + seal(keyring, contextOf(audience), contents);
}

export function openAccessToken(keyring: Keyring, resource: Resource, token: string): Contents | undefined {
  return unseal<Contents>(keyring, contextOf(resource), token.slice(ACCESS_TOKEN_PREFIX.length));
}

export function verifyAccessToken(keyring: Keyring, resource: Resource, token: string): Verified | Rejected {
  const { credential, server } = openAccessToken(keyring, resource, token) ?? {};
  if (!credential) return { reason: "The access token was not issued for this tenant at this address." };
  if (server !== undefined && server !== resource.server)
    return { reason: "The access token is for one server's URL." };
  if (credential.expiresAt <= Date.now()) return { reason: "The token has expired." };
  return { credential, until: credential.expiresAt };
}
