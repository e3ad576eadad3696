import * as oauth from "oauth4webapi";
import { isLocal } from "../env.ts";
import { type Claims, GOOGLE, personIn, unmetClaim } from "../identity/claims.ts";
import { discover } from "../identity/provider.ts";
import { loginIssuer } from "../identity/resource.ts";
import { seal, unseal } from "../identity/seal.ts";
import type { Caller } from "../policy/caller.ts";
import { type LoginConfig, loginFingerprint } from "../policy/identity-config.ts";
import { IDENTITY_LIMITS, IDENTITY_TIMES } from "../policy/limits.ts";
import { Problem } from "../policy/problem.ts";
import { urlFault } from "../policy/url-guard.ts";
import { tenantOf } from "../tenant/remote.ts";
import { codeRequest } from "../upstream/oauth/authorize.ts";
import { asShown } from "../upstream/oauth/http.ts";
import { authenticated, guarded, usualMethod } from "../upstream/oauth/tokens.ts";
import { errorPage } from "../web/layout.tsx";
import { clearCookie, readCookie, writeCookie } from "./cookies.ts";
import { type LoginContext, noLogin, resourceOf } from "./tenant.ts";

/** A sign-in that is under way. It waits in a cookie, so starting one stores nothing, and only this browser can end it. */
interface Attempt {
  verifier: string;
  nonce: string;
  login: string;
  returnTo: string;
  expiresAt: number;
}

const USER_INFO_FIX = "If its ID tokens have every claim that you need, set login.userInfo to false.";
const STATE = /^[\w-]{43}$/;

function cookieName(state: string): string {
  return `callgate-login.${state.slice(0, 8)}`;
}

function callbackUrl(c: LoginContext, tenant: string): string {
  return `${loginIssuer(resourceOf(c, tenant))}/login/callback`;
}

function ownPath(c: LoginContext, tenant: string, returnTo: string): string {
  const { origin } = new URL(c.req.url);
  const url = URL.parse(returnTo, origin);
  const path = url?.origin === origin ? url.pathname + url.search : `/t/${tenant}/me`;
  if (path.length <= IDENTITY_LIMITS.returnPathLength) return path;
  throw new Problem(413, `The link that led here is over ${IDENTITY_LIMITS.returnPathLength} characters.`);
}

/** Google has an account chooser but does not advertise it. Every other provider can be asked for a new login. */
function promptForAccount({ issuer, prompt_values_supported: values }: oauth.AuthorizationServer): string {
  const hasChooser = issuer === GOOGLE || [values].flat().includes("select_account");
  return hasChooser ? "select_account" : "login";
}

/** With `askForAccount`, the provider does not just take the account that it has signed in already. */
export async function beginLogin(
  c: LoginContext,
  tenant: string,
  login: LoginConfig,
  returnTo: string,
  askForAccount: boolean = false,
): Promise<Response> {
  const provider = await discover(login.issuer, isLocal(c.env));
  const { authorization_endpoint: endpoint = "" } = provider;
  if (urlFault(endpoint, isLocal(c.env)))
    throw new Problem(502, `${login.issuer} names no usable authorization_endpoint.`);
  const state = oauth.generateRandomState();
  const nonce = oauth.generateRandomNonce();
  const { url, verifier } = await codeRequest(endpoint, {
    client_id: login.clientId,
    redirect_uri: callbackUrl(c, tenant),
    scope: [...new Set(["openid", ...(login.providerScopes ?? ["email", "profile"])])].join(" "),
    state,
    nonce,
    prompt: askForAccount ? promptForAccount(provider) : undefined,
  });
  const attempt: Attempt = {
    verifier,
    nonce,
    login: loginFingerprint(login),
    returnTo: ownPath(c, tenant, returnTo),
    expiresAt: Date.now() + IDENTITY_TIMES.signIn,
  };
  writeCookie(c, cookieName(state), seal(c.env, ["login", tenant, state], attempt), IDENTITY_TIMES.signIn);
  c.header("cache-control", "no-store");
  return c.redirect(url, 303);
}

/** The ID token comes straight from the token endpoint, so TLS vouches for it (OpenID Connect Core, 3.1.3.7). */
async function redeem(
  c: LoginContext,
  tenant: string,
  attempt: Attempt,
  login: LoginConfig,
  secret: string,
): Promise<Claims> {
  const local = isLocal(c.env);
  const provider = await discover(login.issuer, local);
  const method = usualMethod(provider.token_endpoint_auth_methods_supported);
  const [client, proof] = authenticated({ id: login.clientId, secret, method });
  const options = (): ReturnType<typeof guarded> => guarded(local, AbortSignal.timeout(IDENTITY_TIMES.provider));
  const response = await oauth.authorizationCodeGrantRequest(
    provider,
    client,
    proof,
    oauth.validateAuthResponse(provider, client, new URL(c.req.url), oauth.skipStateCheck),
    callbackUrl(c, tenant),
    attempt.verifier,
    options(),
  );
  const tokens = await oauth.processAuthorizationCodeResponse(provider, client, response, {
    expectedNonce: attempt.nonce,
  });
  const claims = oauth.getValidatedIdTokenClaims(tokens);
  if (!claims || provider.userinfo_endpoint === undefined || login.userInfo === false) return claims ?? {};

  // Okta, among others, leaves the email address and the groups out of the ID token.
  const answer = await oauth.userInfoRequest(provider, client, tokens.access_token, options());
  // Going on without it could lose the groups that a revocation names.
  if (!answer.ok)
    throw new Problem(502, `The identity provider's UserInfo answered ${answer.status}. ${USER_INFO_FIX}`);
  const info = await oauth.processUserInfoResponse(provider, client, claims.sub, answer);
  const isSameEmail = (claims.email ?? info.email) === info.email;
  return { ...info, ...(!isSameEmail && { email_verified: undefined }), ...claims };
}

/** Names the cause by its code alone, since a library's or a provider's own words may quote a token. */
function failure(error: unknown): Problem {
  if (error instanceof Problem) return error;
  const codeOf = (code: unknown): string => (typeof code === "string" && /^\w{1,64}$/.test(code) ? code : "an error");
  if (error instanceof oauth.AuthorizationResponseError) {
    return new Problem(403, `The identity provider did not sign you in. It answered with ${codeOf(error.error)}.`);
  }
  if (error instanceof oauth.ResponseBodyError || error instanceof oauth.WWWAuthenticateChallengeError) {
    const code = error instanceof oauth.ResponseBodyError ? error.error : error.cause[0]?.parameters.error;
    return new Problem(
      502,
      `The identity provider refused Callgate with ${codeOf(code)}. Check login.clientId and its secret.`,
    );
  }
  const code = error instanceof oauth.OperationProcessingError ? error.code : undefined;
  return new Problem(502, `The identity provider's answer is not valid: ${codeOf(code)}.`);
}

async function identifyPerson(c: LoginContext, tenant: string, attempt: Attempt): Promise<Caller> {
  const { login, secret } = await tenantOf(c.env, tenant).loginClient();
  if (!login) throw noLogin();
  if (loginFingerprint(login) !== attempt.login)
    throw new Problem(409, "The login changed during a sign-in. Start again.");
  if (secret === undefined) throw new Problem(503, `The login's secret "${login.secret}" is not set.`);
  const claims = await redeem(c, tenant, attempt, login, secret.trim()).catch(asShown);
  const unmet = unmetClaim(claims, login.allow.claims);
  if (unmet) throw new Problem(403, `This account may not sign in here: its "${unmet}" does not fit login.allow.`);
  const caller = personIn(claims, login);
  if (typeof caller === "string") throw new Problem(403, caller);
  return caller;
}

/** Reads the provider's answer. A failure is shown to the person, and to the operator among the reasons for 401s. */
export async function finishLogin(
  c: LoginContext,
  tenant: string,
  open: (caller: Caller, login: string) => Promise<void>,
): Promise<Response> {
  const state = c.req.query("state") ?? "";
  const sealed = STATE.test(state) ? readCookie(c, cookieName(state)) : undefined;
  const attempt = sealed && unseal<Attempt>(c.env, ["login", tenant, state], sealed);
  if (!attempt || attempt.expiresAt <= Date.now()) {
    throw new Problem(410, "This sign-in has expired, or was started in another browser. Start it again.");
  }
  clearCookie(c, cookieName(state));
  try {
    const caller = await identifyPerson(c, tenant, attempt).catch(async (error: unknown) => {
      const problem = failure(error);
      await tenantOf(c.env, tenant).noteRejection(problem.message);
      throw problem;
    });
    await open(caller, attempt.login);
  } catch (error) {
    const href = `/t/${tenant}/login?returnTo=${encodeURIComponent(attempt.returnTo)}`;
    return errorPage(c, error, { label: "Sign in again", href });
  }
  c.header("cache-control", "no-store");
  return c.redirect(new URL(c.req.url).origin + attempt.returnTo, 303);
}
