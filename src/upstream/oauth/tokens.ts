import * as oauth from "oauth4webapi";
import * as z from "zod";
import { HEADER_VALUE } from "../../policy/auth-config.ts";
import { CONNECTION_TIMES } from "../../policy/limits.ts";
import { UpstreamError } from "../upstream-error.ts";
import type { Metadata } from "./discovery.ts";
import { buffered, jsonOf, reach, rejected, unavailable } from "./http.ts";

/** Callgate as one provider knows it. */
export interface OAuthClient {
  id: string;
  secret?: string;
  method: "basic" | "post";
}

/** Where tokens came from. They are refreshed and revoked there, whatever any metadata says later. */
export interface TokenSource {
  metadata: Pick<Metadata, "issuer" | "token_endpoint" | "revocation_endpoint">;
  client: OAuthClient;
}

export interface Tokens {
  access: string;
  refresh?: string;
  /** When to stop sending the access token. Absent if the provider does not say. */
  staleAt?: number;
  scope?: string;
}

export type TokenKind = "access_token" | "refresh_token";

/** The errors that are repeated to people. A provider's own words may quote a credential. */
const oauthErrorField = z
  .enum([
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "invalid_scope",
    "invalid_target",
    "invalid_token",
    "unauthorized_client",
    "unsupported_grant_type",
    "unsupported_token_type",
    "access_denied",
    "invalid_redirect_uri",
    "invalid_client_metadata",
    "server_error",
    "temporarily_unavailable",
    "bad_refresh_token",
    "invalid_refresh_token",
  ])
  .optional()
  .catch(undefined);

export function oauthErrorOf(body: unknown): string | undefined {
  return z.object({ error: oauthErrorField }).safeParse(body).data?.error;
}

export class GrantError extends UpstreamError {
  readonly oauthError: string | undefined;

  constructor(status: number, oauthError: string | undefined) {
    super("upstream_rejected", `The OAuth provider gave no token: ${oauthError ?? `HTTP ${status}`}.`);
    this.oauthError = oauthError;
  }
}

/**
 * More lenient than oauth4webapi's reading, which throws over a null, a token type of the provider's own or
 * an ID token that Callgate has no use for. By then the old refresh token is spent, and the new one would be lost.
 */
const answerSchema = z.object({
  access_token: z.string().regex(HEADER_VALUE),
  refresh_token: z.string().min(1).optional().catch(undefined),
  expires_in: z.coerce.number().positive().optional().catch(undefined),
  scope: z.string().optional().catch(undefined),
});

/** The most by which a token is renewed early, so that it does not expire on its way. */
const MARGIN_MS = 30_000;

/** oauth4webapi also escapes `-`, `_` and `.`, which the many providers that do not decode then get wrong. */
function basic(id: string, secret: string): oauth.ClientAuth {
  const credentials = btoa(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`);
  return (_server, _client, _body, headers) => headers.set("authorization", `Basic ${credentials}`);
}

/** Providers disagree on how a Basic header is encoded, and not on a form. */
export function usualMethod(supported: readonly string[] = []): OAuthClient["method"] {
  return supported.includes("client_secret_post") ? "post" : "basic";
}

export function authenticated({ id, secret, method }: OAuthClient): [oauth.Client, oauth.ClientAuth] {
  const proof = !secret ? oauth.None() : method === "post" ? oauth.ClientSecretPost(secret) : basic(id, secret);
  return [{ client_id: id }, proof];
}

/** The library's check of the scheme is off because `reach` makes a stricter one. */
export function guarded(local: boolean, signal?: AbortSignal): oauth.HttpRequestOptions<string, BodyInit | undefined> {
  return {
    [oauth.allowInsecureRequests]: true,
    [oauth.customFetch]: async (url, init) => buffered(await reach(url, { ...init, signal }, local)),
  };
}

export function definedOnly(parameters: Record<string, string | undefined>): URLSearchParams {
  return new URLSearchParams(Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, value]] : [])));
}

export async function requestTokens(
  source: TokenSource,
  grantType: string,
  parameters: Record<string, string | undefined>,
  local: boolean,
): Promise<Tokens> {
  const options = guarded(local, AbortSignal.timeout(CONNECTION_TIMES.tokenRequest));
  const body = definedOnly(parameters);
  const response = await oauth.genericTokenEndpointRequest(
    source.metadata,
    ...authenticated(source.client),
    grantType,
    body,
    options,
  );
  const json = await jsonOf(response);
  const answer = response.ok ? answerSchema.safeParse(json).data : undefined;
  if (!answer) {
    const error = oauthErrorOf(json);
    if (error === "server_error" || error === "temporarily_unavailable") {
      throw unavailable("The OAuth provider is unavailable.");
    }
    throw new GrantError(response.status, error);
  }
  const { access_token: access, refresh_token: refresh, expires_in: seconds, scope } = answer;
  const life = seconds && seconds * 1000;
  return { access, refresh, scope, staleAt: life && Date.now() + life - Math.min(life / 10, MARGIN_MS) };
}

export function isFresh({ staleAt = Infinity }: Tokens): boolean {
  return Date.now() < staleAt;
}

/** RFC 7009. It throws `upstream_unavailable` if it is worth trying again. */
export async function revokeToken(source: TokenSource, token: string, kind: TokenKind, local: boolean): Promise<void> {
  const options = { ...guarded(local), additionalParameters: { token_type_hint: kind } };
  const response = await oauth.revocationRequest(source.metadata, ...authenticated(source.client), token, options);
  const error = oauthErrorOf(await jsonOf(response));
  // Some providers answer so for a token that is dead already, as an access token is once its refresh token has gone.
  if (response.ok || error === "invalid_token" || error === "invalid_grant") return;
  throw rejected(`The OAuth provider did not revoke the token: ${error ?? `HTTP ${response.status}`}.`);
}
