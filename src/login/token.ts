import { calculatePKCECodeChallenge } from "oauth4webapi";
import { openAccessToken, sealAccessToken } from "../identity/access-token.ts";
import type { Resource } from "../identity/resource.ts";
import type { Keyring } from "../identity/seal.ts";
import { tenantOf } from "../tenant/remote.ts";
import { audienceOf, OAuthError, optional, required } from "./parameters.ts";
import { ifTenantExists, type LoginContext } from "./tenant.ts";
import { openTicket, type Sealed, sealTicket, shortHash } from "./tickets.ts";

function invalidGrant(description: string): OAuthError {
  return new OAuthError("invalid_grant", description);
}

async function codeIn(keyring: Keyring, resource: Resource, form: URLSearchParams): Promise<Sealed> {
  const code = openTicket(keyring, "code", resource, required(form, "code"));
  const verifier = required(form, "code_verifier");
  const redirectUri = optional(form, "redirect_uri");
  if (!code?.proof || code.proof.expiresAt <= Date.now()) throw invalidGrant("The code is unknown or has expired.");
  if (!/^[\w.~-]{43,128}$/.test(verifier) || (await calculatePKCECodeChallenge(verifier)) !== code.proof.challenge) {
    throw invalidGrant("The code_verifier does not fit the code_challenge.");
  }
  if (redirectUri !== undefined && shortHash(redirectUri) !== code.proof.redirectUri) {
    throw invalidGrant("The redirect_uri is not the one that the code was sent to.");
  }
  return code;
}

async function ticketIn(keyring: Keyring, resource: Resource, form: URLSearchParams): Promise<Sealed> {
  const type = required(form, "grant_type");
  if (type === "authorization_code") return codeIn(keyring, resource, form);
  if (type !== "refresh_token")
    throw new OAuthError("unsupported_grant_type", "Use authorization_code or refresh_token.");
  const ticket = openTicket(keyring, "refresh", resource, required(form, "refresh_token"));
  if (!ticket) throw invalidGrant("The refresh token is unknown.");
  return ticket;
}

/** Everything that can be wrong with the request is checked before the tenant spends the ticket. */
export async function issueTokens(c: LoginContext, resource: Resource, form: URLSearchParams): Promise<Response> {
  const { grant, generation, client, server } = await ticketIn(c.env, resource, form);
  if (shortHash(required(form, "client_id")) !== client) throw invalidGrant("It was issued to another client.");
  const audience = audienceOf(form, { ...resource, server });
  if (server !== undefined && audience.server !== server) {
    throw new OAuthError("invalid_target", `The person allowed the server ${server} only.`);
  }
  const renewed = await ifTenantExists(tenantOf(c.env, resource.tenant).renewGrant({ grant, generation }));
  if (typeof renewed !== "object") throw invalidGrant(renewed ?? "The sign-in has ended.");
  const { credential, next, scopes } = renewed;
  return c.json({
    access_token: sealAccessToken(c.env, audience, credential),
    token_type: "Bearer",
    expires_in: Math.floor((credential.expiresAt - credential.issuedAt) / 1000),
    refresh_token: sealTicket(c.env, "refresh", resource, { ...next, client, server }),
    scope: scopes.join(" "),
  });
}

/** RFC 7009. Either token ends the whole sign-in, and the answer waits until its running calls are cut. */
export async function revokeToken(c: LoginContext, resource: Resource, form: URLSearchParams): Promise<Response> {
  const token = required(form, "token");
  const { grant } =
    openTicket(c.env, "refresh", resource, token) ?? openAccessToken(c.env, resource, token)?.credential ?? {};
  if (grant !== undefined)
    await ifTenantExists(tenantOf(c.env, resource.tenant).endGrant(grant, "The client signed out."));
  return c.body(null, 200);
}
