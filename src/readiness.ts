import { type Env, isLocal } from "./env.ts";
import { encryptionKeys } from "./identity/seal.ts";
import { Problem } from "./policy/problem.ts";
import { isLoopback } from "./policy/url-guard.ts";

/** Characters in a deployed gateway's admin token and encryption keys. */
const SECRET_LENGTH = 32;
const HOST = /^https?:\/\/(\[[^\]]*\]|[^:/]*)/;

function secretsFault(env: Env): string | null {
  const tokenLength = isLocal(env) ? 1 : SECRET_LENGTH;
  if (!env.CALLGATE_ADMIN_TOKEN || env.CALLGATE_ADMIN_TOKEN.trim().length < tokenLength) return "CALLGATE_ADMIN_TOKEN";
  const isWeak = !env.CALLGATE_ENCRYPTION_KEY || encryptionKeys(env).some((key) => key.length < SECRET_LENGTH);
  return isWeak ? "CALLGATE_ENCRYPTION_KEY" : null;
}

/** An isolate's bindings never change, so they are looked at once. */
let fault: string | null | undefined;

/** Why this gateway will not serve the request at all, if it will not. */
export function unready(request: Request, env: Env): Problem | undefined {
  if (fault === undefined) fault = secretsFault(env);
  if (fault)
    return new Problem(
      503,
      `Set the secret ${fault} to ${SECRET_LENGTH} or more random characters, with wrangler secret put.`,
    );
  // A page that has rebound its own name to 127.0.0.1 is same-origin with itself, so only the host gives it away.
  if (isLocal(env) && !isLoopback(HOST.exec(request.url)?.[1] ?? ""))
    return new Problem(403, "A local gateway answers to loopback names only.");
  return undefined;
}
