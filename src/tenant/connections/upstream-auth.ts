import { type AuthConfig, HEADER_VALUE } from "../../policy/auth-config.ts";
import type { Credential } from "../../policy/caller.ts";
import { sha256 } from "../../policy/digest.ts";
import { TIMES } from "../../policy/limits.ts";
import type { Endpoint } from "../../policy/policy.ts";
import { rejected, unavailable } from "../../upstream/oauth/http.ts";
import { isFresh } from "../../upstream/oauth/tokens.ts";
import { secretValue } from "../config/secrets.ts";
import { type Core, within } from "../core.ts";
import { requireSecret } from "./providers.ts";
import { refreshConnection } from "./refresh.ts";
import { anyShortToken, fetchShortToken, shortToken } from "./short-tokens.ts";
import { connectionOf } from "./store.ts";

export type AuthHeaders = Record<string, string>;

export interface Renewal {
  /** The headers that the upstream has just answered 401 to. */
  rejected?: AuthHeaders;
  /** The caller's own JWT, for a token exchange. */
  subjectToken?: string;
  /** Set for a catalogue read, which may use a token that was exchanged for another of the user's agents. */
  isRead?: boolean;
  /** Aborted once a change leaves nobody with the authority for this. */
  signal: AbortSignal;
}

/** Whether the user has given the gateway what it needs to act for them at this upstream. */
export function isConnected(core: Core, endpoint: Endpoint, user: string): boolean {
  return endpoint.auth?.type !== "oauth" || connectionOf(core, endpoint, user) !== undefined;
}

/** Whether there is a credential to read a catalogue with. An exchange has none without a token of the user's. */
export function canRead(core: Core, endpoint: Endpoint, user: string, subjectToken: string | undefined): boolean {
  const { auth } = endpoint;
  return auth?.type !== "token_exchange" || (subjectToken ?? anyShortToken(core, endpoint, auth, user)) !== undefined;
}

function headerSecret(core: Core, name: string): string | undefined {
  const value = secretValue(core, name)?.trim();
  return value !== undefined && HEADER_VALUE.test(value) ? value : undefined;
}

/** Undefined if the type of auth has a token and it is missing, or if a header's secret is. */
function headersOf(core: Core, auth: AuthConfig, token: string | undefined): AuthHeaders | undefined {
  if (token === undefined && auth.type !== "headers") return undefined;
  const headers: AuthHeaders = token === undefined ? {} : { authorization: `Bearer ${token}` };
  for (const [name, given] of Object.entries(auth.headers ?? {})) {
    const value = typeof given === "string" ? given : headerSecret(core, given.secret);
    if (value === undefined) return undefined;
    headers[name.toLowerCase()] = value;
  }
  return headers;
}

function tokenOf(core: Core, endpoint: Endpoint, auth: AuthConfig, user: string, digest?: string): string | undefined {
  if (auth.type === "headers") return undefined;
  // Providers' consoles often show a key with the scheme in front, and it gets copied along.
  if (auth.type === "bearer") return headerSecret(core, auth.secret)?.replace(/^Bearer +/i, "");
  if (auth.type !== "oauth") return shortToken(core, endpoint, auth, user, digest);
  const tokens = connectionOf(core, endpoint, user)?.tokens;
  return tokens && isFresh(tokens) ? tokens.access : undefined;
}

/** The credential to send now, or undefined if `obtainAuth` must run first. It is on the call path, and synchronous. */
export function currentAuth(core: Core, endpoint: Endpoint, user: string, own?: Credential): AuthHeaders | undefined {
  const { auth } = endpoint;
  const digest = own?.kind === "token" ? own.digest : undefined;
  return auth ? headersOf(core, auth, tokenOf(core, endpoint, auth, user, digest)) : {};
}

/** As `currentAuth`, for a request that is the user's and no one agent's. */
export function anyAuth(core: Core, endpoint: Endpoint, user: string): AuthHeaders | undefined {
  const { auth } = endpoint;
  if (auth?.type !== "token_exchange") return currentAuth(core, endpoint, user);
  return headersOf(core, auth, anyShortToken(core, endpoint, auth, user));
}

function checkHeaderSecrets(core: Core, auth: AuthConfig): void {
  const named = [...Object.values(auth.headers ?? {}), ...(auth.type === "bearer" ? [auth] : [])];
  for (const { secret } of named.filter((each) => typeof each !== "string")) {
    if (HEADER_VALUE.test(requireSecret(core, secret))) continue;
    throw rejected(`The secret "${secret}" cannot be sent in a header. Set it to printable ASCII on one line.`);
  }
}

async function renew(core: Core, endpoint: Endpoint, auth: AuthConfig, user: string, renewal: Renewal): Promise<true> {
  if (auth.type === "oauth") {
    const connection = connectionOf(core, endpoint, user);
    if (connection) await refreshConnection(core, endpoint, auth, user, connection);
  } else if (auth.type === "client_credentials" || auth.type === "token_exchange") {
    await fetchShortToken(core, endpoint, auth, user, renewal);
  } else throw rejected("The server answered HTTP 401 to the gateway's credential.");
  return true;
}

/** A credential that can be sent: the current one unless it is the rejected one. Otherwise an `UpstreamError` says why. */
export async function obtainAuth(core: Core, endpoint: Endpoint, user: string, renewal: Renewal): Promise<AuthHeaders> {
  const { auth } = endpoint;
  const { subjectToken, isRead, signal } = renewal;
  signal.throwIfAborted();
  if (!auth) {
    if (renewal.rejected) throw rejected("The server answered HTTP 401, and its config has no auth.");
    return {};
  }
  checkHeaderSecrets(core, auth);
  const current = (): AuthHeaders | undefined =>
    isRead && subjectToken === undefined
      ? anyAuth(core, endpoint, user)
      : headersOf(core, auth, tokenOf(core, endpoint, auth, user, subjectToken && sha256(subjectToken)));
  const known = current();
  if (known && JSON.stringify(known) !== JSON.stringify(renewal.rejected)) return known;

  if (!(await within(TIMES.handshake, renew(core, endpoint, auth, user, renewal)))) {
    throw unavailable("The OAuth provider did not answer in time.");
  }
  signal.throwIfAborted();
  const renewed = current();
  if (!renewed) throw unavailable("The credential for the server changed while it was being renewed.");
  return renewed;
}
