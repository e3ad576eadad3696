import { CONNECTION_LIMITS, LIMITS, TIMES } from "../../policy/limits.ts";
import { Problem } from "../../policy/problem.ts";
import { USER_AGENT } from "../../policy/protocol.ts";
import { urlFault } from "../../policy/url-guard.ts";
import { readBytes } from "../body.ts";
import { UpstreamError } from "../upstream-error.ts";

/** The provider has said no, or is set up wrongly. Asking again will not help. */
export function rejected(message: string): UpstreamError {
  return new UpstreamError("upstream_rejected", message);
}

export function unavailable(message: string): UpstreamError {
  return new UpstreamError("upstream_unavailable", message, { down: true });
}

/** For a page, which shows a provider's failure as a 502. */
export function asShown(error: unknown): never {
  throw error instanceof UpstreamError ? new Problem(502, error.message) : error;
}

export function requireReachable(url: string, local: boolean): void {
  const fault = urlFault(url, local);
  if (fault) throw rejected(`The OAuth metadata names a URL that Callgate does not use. ${fault}`);
}

/** Every request to a provider leaves through here. An outage is thrown; a redirect is returned unfollowed. */
export async function reach(url: string, init: RequestInit, local: boolean): Promise<Response> {
  requireReachable(url, local);
  const signal = init.signal ?? AbortSignal.timeout(TIMES.handshake);
  const { host } = new URL(url);
  const headers = new Headers(init.headers);
  headers.set("user-agent", USER_AGENT);
  const response = await fetch(url, { ...init, headers, signal, redirect: "manual" }).catch(() => {
    throw unavailable(`${host} cannot be reached, or did not answer in time.`);
  });
  if (response.status < 500 && response.status !== 429 && response.status !== 408) return response;
  await response.body?.cancel();
  throw unavailable(`${host} answered HTTP ${response.status}.`);
}

/** For a request that carries no credential, and may therefore follow redirects. */
export async function reachPublic(url: string, init: RequestInit, local: boolean, hops: number = 0): Promise<Response> {
  const response = await reach(url, init, local);
  const location = response.headers.get("location");
  const next = location !== null && response.status >= 300 && response.status < 400 && URL.parse(location, url);
  if (!next || hops >= LIMITS.redirects) return response;
  await response.body?.cancel();
  return reachPublic(next.href, init, local, hops + 1);
}

/** The same answer with its body in memory, for a reader that knows no limit. */
export async function buffered(
  response: Response,
  limit: number = CONNECTION_LIMITS.providerAnswerBytes,
): Promise<Response> {
  const bytes = await readBytes(response, limit).catch(() => {
    throw unavailable("The OAuth answer broke off.");
  });
  if (!bytes) throw rejected(`The OAuth answer is over the limit of ${limit >> 10} KiB.`);
  return new Response(bytes.byteLength > 0 ? bytes : null, response);
}

/** The body's value, or undefined if it is not JSON. */
export async function jsonOf(response: Response, limit?: number): Promise<unknown> {
  return (await buffered(response, limit)).json().catch(() => undefined);
}
