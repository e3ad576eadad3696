import { isLocal } from "../env.ts";
import { splitScopes } from "../identity/claims.ts";
import { loginIssuer, type Resource } from "../identity/resource.ts";
import type { LoginConfig } from "../policy/identity-config.ts";
import { IDENTITY_TIMES } from "../policy/limits.ts";
import { tenantOf } from "../tenant/remote.ts";
import { readForm } from "../web/forms.ts";
import { messagePage } from "../web/layout.tsx";
import { findClient } from "./clients.ts";
import { type Asking, consentPage } from "./consent-page.tsx";
import { beginLogin } from "./oidc.ts";
import { audienceOf, OAuthError, optional, required } from "./parameters.ts";
import { sessionToken } from "./session.ts";
import { type LoginContext, requireLogin, resourceOf } from "./tenant.ts";
import { sealTicket, shortHash } from "./tickets.ts";

type Terms = Pick<Asking, "audience" | "scopes"> & { challenge: string };

function termsOf(query: URLSearchParams, resource: Resource, { scopes: offered = [] }: LoginConfig): Terms {
  if (required(query, "response_type") !== "code") {
    throw new OAuthError("unsupported_response_type", "The response_type must be code.");
  }
  const challenge = required(query, "code_challenge");
  if (optional(query, "code_challenge_method") !== "S256" || !/^[\w-]{43}$/.test(challenge)) {
    throw new OAuthError("invalid_request", "The code_challenge must be made by the code_challenge_method S256.");
  }
  // Clients ask for scopes of their own, such as offline_access. Those are left out, and the token's answer says so.
  const asked = optional(query, "scope");
  const scopes = asked === undefined ? offered : splitScopes(asked).filter((scope) => offered.includes(scope));
  return { challenge, scopes, audience: audienceOf(query, resource) };
}

/**
 * The authorization endpoint: GET asks the person, and POST is their answer. Signing in comes first, so that
 * nobody else can make the gateway fetch a client's metadata.
 */
export async function authorize(c: LoginContext, tenant: string): Promise<Response> {
  const form = c.req.method === "POST" ? await readForm(c.req.raw) : undefined;
  const login = await requireLogin(c, tenant);
  const { pathname, search, searchParams: query } = new URL(c.req.url);
  const remote = tenantOf(c.env, tenant);
  const token = sessionToken(c, tenant);
  const session = token === undefined ? undefined : await remote.browserSession(token);
  // A session that a platform's link opened has not passed the login's rule.
  if (token === undefined || session?.login === undefined) return beginLogin(c, tenant, login, pathname + search);

  const resource = resourceOf(c, tenant);
  const redirectUri = query.get("redirect_uri") ?? "";
  const client = await findClient(query.get("client_id") ?? "", redirectUri, isLocal(c.env));
  const back = (answer: Record<string, string>): string => {
    const url = new URL(redirectUri);
    const fields = { ...answer, state: query.get("state"), iss: loginIssuer(resource) };
    for (const [name, value] of Object.entries(fields)) if (value !== null) url.searchParams.set(name, value);
    return url.href;
  };

  let terms: Terms;
  try {
    terms = termsOf(query, resource, login);
  } catch (error) {
    if (!(error instanceof OAuthError)) throw error;
    // Anybody can register any address, so going there without a click would make this an open redirector.
    const href = back({ error: error.code, error_description: error.message });
    const link = { label: `Return to ${new URL(href).host || "the application"}`, href };
    return messagePage(c, { title: "The application's request is not valid", text: error.message, status: 400, link });
  }
  // Somebody else may have signed in at this browser since the page was shown.
  if (form?.user !== encodeURIComponent(session.caller.user.toWellFormed())) {
    return consentPage(c, { client, redirectUri, ...terms }, session.caller);
  }

  c.header("cache-control", "no-store");
  if (form.answer !== "allow") return c.redirect(back({ error: "access_denied" }), 303);
  const { scopes, challenge, audience } = terms;
  const { server } = audience;
  const ticket = await remote.createGrant(token, { clientId: client.id, clientName: client.name, scopes, server });
  if (!ticket) return beginLogin(c, tenant, login, pathname + search);
  const proof = { challenge, redirectUri: shortHash(redirectUri), expiresAt: Date.now() + IDENTITY_TIMES.code };
  const code = sealTicket(c.env, "code", resource, { ...ticket, client: shortHash(client.id), server, proof });
  return c.redirect(back({ code }), 303);
}
