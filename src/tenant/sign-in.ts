import type { Caller, Credential } from "../policy/caller.ts";
import { fingerprint } from "../policy/digest.ts";
import type { Core } from "./core.ts";

/** The caller behind a token, or the reason that there is none. */
export function tokenCaller(
  core: Core,
  credential: Extract<Credential, { expiresAt: number }>,
  now: number,
): Caller | string {
  if (credential.expiresAt <= now) return "The token has expired.";
  const isCurrent =
    credential.kind === "token" && core.config.issuers?.some((issuer) => fingerprint(issuer) === credential.settings);
  return isCurrent ? credential.caller : "The token's issuer has been removed or changed.";
}

export const signInOperations = {};
