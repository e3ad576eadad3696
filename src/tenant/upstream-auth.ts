import type { Endpoint } from "../policy/policy.ts";
import { UpstreamError } from "../upstream/upstream-error.ts";
import type { Core } from "./core.ts";
import { secretValue } from "./secrets.ts";

export type AuthHeaders = Record<string, string>;

export interface Renewal {
  /** The headers that the upstream has just answered 401 to. */
  rejected?: AuthHeaders;
  /** The caller's own JWT, for a token exchange. */
  subjectToken?: string;
  /** Aborted once a change leaves nobody with the authority for this. */
  signal: AbortSignal;
}

/** Whether the user has given the gateway what it needs to act for them at this upstream. */
export function isConnected(_core: Core, endpoint: Endpoint, _user: string): boolean {
  return endpoint.auth?.type !== "oauth";
}

/** The credential to send now, or undefined if `obtainAuth` must run first. It is on the call path, and synchronous. */
export function currentAuth(core: Core, { auth }: Endpoint, _user: string): AuthHeaders | undefined {
  if (!auth) return {};
  const secret = auth.type === "bearer" ? secretValue(core, auth.secret) : undefined;
  return secret === undefined ? undefined : { authorization: `Bearer ${secret}` };
}

/** A credential that can be sent, and that is not the rejected one. Otherwise it throws an `UpstreamError` that says why. */
export async function obtainAuth(
  core: Core,
  endpoint: Endpoint,
  user: string,
  { rejected }: Renewal,
): Promise<AuthHeaders> {
  const headers = currentAuth(core, endpoint, user);
  if (!headers) throw new UpstreamError("upstream_rejected", "The secret that the server's auth names is not set.");
  if (JSON.stringify(headers) === JSON.stringify(rejected)) {
    throw new UpstreamError("upstream_rejected", "The server answered HTTP 401 to the gateway's credential.");
  }
  return headers;
}
