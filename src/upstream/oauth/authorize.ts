import * as oauth from "oauth4webapi";
import * as z from "zod";
import type { OAuthConfig } from "../../policy/auth-config.ts";
import type { Metadata, Provider } from "./discovery.ts";
import { jsonOf, reach, rejected, requireReachable } from "./http.ts";
import { definedOnly, type OAuthClient, oauthErrorOf } from "./tokens.ts";

/** One for the whole deployment, so that it is registered with each provider once. */
export const CALLBACK_PATH = "/connect/callback";

const GRANT_TYPES = ["authorization_code", "refresh_token"];
/** Entra takes `prompt=consent` to mean that an administrator's consent does not count. */
const ENTRA = /^https:\/\/login\.microsoftonline\.(com|us)\//;
const AUTH_METHODS = ["none", "client_secret_post", "client_secret_basic"];

const registrationSchema = z.object({
  client_id: z.string().min(1),
  client_secret: z.string().optional().catch(undefined),
  client_secret_expires_at: z.number().positive().optional().catch(undefined),
  token_endpoint_auth_method: z.string().optional().catch(undefined),
});

/**
 * Callgate is another client for each tenant and server. A provider remembers consent and ends grants by client,
 * so with one for all, a yes given to one server would serve any other, and one Remove would end them all.
 */
export interface ClientRole {
  origin: string;
  tenant: string;
  server: string;
}

export function clientDocumentUrl({ origin, tenant, server }: ClientRole): string {
  return `${origin}/connect/${tenant}/${server}/client.json`;
}

/** How Callgate describes itself, in a registration and in its client metadata document. */
export function clientMetadata({ origin, tenant, server }: ClientRole): Record<string, unknown> {
  return {
    client_name: `Callgate for ${server} at ${tenant}`,
    redirect_uris: [origin + CALLBACK_PATH],
    grant_types: GRANT_TYPES,
    response_types: ["code"],
    token_endpoint_auth_method: "none",
  };
}

/** Asked for on its own, `offline_access` would take the place of the provider's default scopes. */
export function scopeToAsk({ metadata, scopes }: Provider, auth: OAuthConfig): string {
  const offline = !auth.scopes && scopes.length > 0 && metadata.scopes_supported?.includes("offline_access");
  return [...new Set(offline ? [...scopes, "offline_access"] : scopes)].join(" ");
}

/** RFC 7591. */
export async function register(
  metadata: Metadata,
  role: ClientRole,
  scope: string,
  local: boolean,
): Promise<{ client: OAuthClient; expiresAt?: number }> {
  const { origin } = role;
  const { registration_endpoint: url, grant_types_supported: grants = GRANT_TYPES } = metadata;
  if (url === undefined) {
    const advice = `Register a client there with the redirect URI ${origin + CALLBACK_PATH}, and set auth.clientId.`;
    throw rejected(`The OAuth provider does not register clients by itself. ${advice}`);
  }
  const asked = AUTH_METHODS.find((method) => metadata.token_endpoint_auth_methods_supported?.includes(method));
  const body = JSON.stringify({
    ...clientMetadata(role),
    application_type: origin.startsWith("https:") ? "web" : "native",
    grant_types: GRANT_TYPES.filter((grant) => grants.includes(grant)),
    token_endpoint_auth_method: asked ?? "client_secret_basic",
    scope: scope || undefined,
  });
  const headers = { accept: "application/json", "content-type": "application/json" };
  const response = await reach(url, { method: "POST", headers, body }, local);
  const json = await jsonOf(response);
  const answer = response.ok ? registrationSchema.safeParse(json).data : undefined;
  if (!answer) {
    const why = oauthErrorOf(json) ?? `HTTP ${response.status}`;
    throw rejected(`The OAuth provider did not register Callgate: ${why}. Register it there, and set auth.clientId.`);
  }
  const { client_id: id, client_secret_expires_at: seconds, token_endpoint_auth_method: given = asked } = answer;
  const secret = given === "none" ? undefined : answer.client_secret;
  const client: OAuthClient = { id, secret, method: given === "client_secret_post" ? "post" : "basic" };
  return { client, expiresAt: secret && seconds ? seconds * 1000 : undefined };
}

/** Refuses a provider that no browser should be sent to. The URL of its authorization endpoint otherwise. */
export function authorizationEndpoint(metadata: Metadata, auth: OAuthConfig, local: boolean): string {
  const { authorization_endpoint: url, code_challenge_methods_supported: methods } = metadata;
  if (url === undefined) throw rejected("The OAuth provider has no authorization endpoint.");
  requireReachable(url, local);
  // Entra does PKCE without saying so. An operator who names the issuer answers for it.
  if (methods?.includes("S256") ?? auth.issuer !== undefined) return url;
  throw rejected("The OAuth provider does not offer PKCE with S256. If it only fails to say so, set auth.issuer.");
}

export interface Authorization {
  endpoint: string;
  provider: Provider;
  auth: OAuthConfig;
  clientId: string;
  redirectUri: string;
  state: string;
}

/** Where to send the browser, and the PKCE verifier to keep until it is back. */
export interface CodeRequest {
  url: string;
  verifier: string;
}

export async function codeRequest(endpoint: string, query: Record<string, string | undefined>): Promise<CodeRequest> {
  const verifier = oauth.generateRandomCodeVerifier();
  const pkce = { code_challenge: await oauth.calculatePKCECodeChallenge(verifier), code_challenge_method: "S256" };
  const url = new URL(endpoint);
  for (const [name, value] of definedOnly({ ...query, response_type: "code", ...pkce }))
    url.searchParams.set(name, value);
  return { url: url.href, verifier };
}

export function authorizationRequest(request: Authorization): Promise<CodeRequest> {
  const { endpoint, provider, auth, clientId, redirectUri, state } = request;
  const scope = scopeToAsk(provider, auth);
  return codeRequest(endpoint, {
    // OpenID Connect has a provider ignore offline_access without it.
    prompt: scope.split(" ").includes("offline_access") && !ENTRA.test(endpoint) ? "consent" : undefined,
    audience: auth.audience,
    ...auth.params,
    client_id: clientId,
    redirect_uri: redirectUri,
    state,
    scope,
    resource: provider.resource,
  });
}

/** The code in a callback, or undefined if the user declined. RFC 9207: it must come from the issuer that was asked. */
export function codeOf(metadata: Metadata, clientId: string, query: URLSearchParams): string | undefined {
  try {
    const code = oauth.validateAuthResponse(metadata, { client_id: clientId }, query, oauth.skipStateCheck).get("code");
    if (code) return code;
  } catch (error) {
    if (error instanceof oauth.AuthorizationResponseError) {
      if (error.error === "access_denied") return undefined;
      throw rejected(`The OAuth provider turned the request down: ${oauthErrorOf(error) ?? "no known reason"}.`);
    }
  }
  throw rejected("The answer is not a code from the provider that was asked, so it was not used.");
}
