import { type Env, isLocal } from "../env.ts";
import { challenge, forgetCredential, identify, type Presented } from "../identity/credential.ts";
import { recent } from "../policy/cache.ts";
import type { Credential } from "../policy/caller.ts";
import { LIMITS, TIMES } from "../policy/limits.ts";
import { Problem } from "../policy/problem.ts";
import { NO_TENANT, tenantOf } from "../tenant/remote.ts";

/** A 401 that says how to sign in. Its text is the same whatever the cause, which only the operator gets to see. */
export class Unauthenticated extends Problem {
  readonly challenge: string;

  constructor(header: string) {
    super(401, "Send a valid API key or token as Authorization: Bearer.");
    this.challenge = header;
  }
}

/** Failures in the current second, by address. */
const failures = recent<{ second: number; count: number }>(10_000);
/** Credentials that have worked here, and that a flood from their address therefore does not shut out. */
const proven = new WeakSet<Credential>();
/** When each reason was last passed on to its tenant, which hears of it once a second at most. */
const reported = recent<number>(1000);

export function originOf({ url }: Request): string {
  return url.slice(0, url.indexOf("/", "https://".length));
}

function failuresOf(request: Request): { count: number } {
  const address = request.headers.get("cf-connecting-ip") ?? "";
  const second = Math.floor(Date.now() / 1000);
  let tally = failures.get(address);
  if (tally?.second !== second) failures.set(address, (tally = { second, count: 0 }));
  return tally;
}

/** Whether the tenant has turned the credential down. One that does not exist turns down all of them. */
export function isRejection(error: unknown): boolean {
  return error instanceof Problem && (error.status === 401 || error.message === NO_TENANT);
}

async function report(env: Env, tenant: string, reason: string): Promise<void> {
  const now = Date.now();
  if (now - (reported.get(tenant + reason) ?? 0) < 1000) return;
  reported.set(tenant + reason, now);
  await tenantOf(env, tenant, TIMES.authority)
    .noteRejection(reason)
    .catch(() => undefined);
}

/** Runs `work` with the request's credential. `work` must put that credential to the tenant before it acts on it. */
export async function asAgent<T>(
  env: Env,
  request: Request,
  tenant: string,
  work: (credential: Credential, token?: string) => Promise<T>,
  server?: string,
): Promise<T> {
  const settings: Presented["settings"] = () =>
    tenantOf(env, tenant, TIMES.authority)
      .identitySettings()
      .catch((error: unknown) => {
        if (isRejection(error)) return undefined;
        throw error;
      });
  const { headers } = request;
  const presented: Presented = {
    keyring: env,
    local: isLocal(env),
    tenant,
    origin: originOf(request),
    server,
    headers,
    settings,
  };

  for (let isSecondLook = false; ; isSecondLook = true) {
    const looked = identify(presented);
    const identified = looked instanceof Promise ? await looked : looked;
    const { credential } = identified;
    const isProven = credential !== undefined && proven.has(credential);
    if (!isProven && failuresOf(request).count >= LIMITS.failedSignInsPerSecond) {
      throw new Problem(
        429,
        `Over ${LIMITS.failedSignInsPerSecond} bad credentials a second have come from this address. Wait a moment.`,
      );
    }
    if (!credential) {
      await report(env, tenant, identified.reason);
      if (identified.unavailable)
        throw new Problem(503, "The token could not be checked just now. It may well be good; try again shortly.");
      break;
    }
    try {
      const result = await work(credential, identified.token);
      if (!isProven) proven.add(credential);
      return result;
    } catch (error) {
      if (!isRejection(error)) throw error;
      proven.delete(credential);
      if (!forgetCredential(presented) || isSecondLook) break;
    }
  }
  failuresOf(request).count++;
  throw new Unauthenticated(await challenge(presented, request.url));
}
