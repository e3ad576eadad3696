import type { Caller, Credential } from "../../policy/caller.ts";
import { type IdentityConfig, type LoginConfig, loginFingerprint } from "../../policy/identity-config.ts";
import { secretValue } from "../config/secrets.ts";
import type { Core } from "../core.ts";
import {
  browserPerson,
  browserSession,
  closeBrowserSession,
  closeLoginSessions,
  openBrowserSession,
} from "./browser-sessions.ts";
import { clientNames, createGrant, dropGrants, endGrant, grantCaller, renewGrant } from "./login-grants.ts";
import { issuerFault } from "./people.ts";

/** The caller behind a token, or the reason that there is none. */
export function tokenCaller(
  core: Core,
  credential: Extract<Credential, { expiresAt: number }>,
  now: number,
): Caller | string {
  if (credential.expiresAt <= now) return "The token has expired.";
  if (credential.kind === "login") return grantCaller(core, credential.grant);
  return issuerFault(core, credential.settings, credential.caller) ?? credential.caller;
}

/** Part of a config's commit. It ends sign-ins for good, so that putting the old login back does not revive them. */
export function endStaleSignIns(core: Core, { login: before }: IdentityConfig): void {
  const { login } = core.config;
  if (!before || (login && loginFingerprint(login) === loginFingerprint(before))) return;
  dropGrants(core);
  closeLoginSessions(core);
}

function loginClient(core: Core): { login?: LoginConfig; secret?: string } {
  const { login } = core.config;
  return { login, secret: login && secretValue(core, login.secret) };
}

export const signInOperations = {
  loginClient,
  openBrowserSession,
  browserSession,
  browserPerson,
  closeBrowserSession,
  createGrant,
  renewGrant,
  endGrant,
  clientNames,
};
