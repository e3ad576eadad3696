import type { Caller } from "../../policy/caller.ts";
import type { Config } from "../../policy/config.ts";
import { sha256 } from "../../policy/digest.ts";
import {
  foreignPrefixes,
  isAllowed,
  type IssuerConfig,
  issuerFingerprint,
  loginFingerprint,
} from "../../policy/identity-config.ts";
import { isInForce, type RevocationRule } from "../../policy/revocation.ts";
import { toolPatterns } from "../../policy/selector.ts";
import type { Core } from "../core.ts";
import { findRevocation } from "../revocations/revocations.ts";
import { withGroups } from "./credentials.ts";

/** A person who has signed in. `caller.issuedAt` is when, and stays so in every token that comes of it. */
export interface SignedIn {
  caller: Caller;
  /** The fingerprint of the login settings, if that is how they came in. */
  login?: string;
}

interface Sources {
  /** For each issuer's fingerprint, the prefixes that its users must not have. */
  issuers: Map<string, string[]>;
  login?: { fingerprint: string; foreign: string[] };
}

const FOREIGN_USER = "The user's name starts with another issuer's userPrefix.";

const compiled = new WeakMap<Config, Sources>();

function sourcesOf({ config }: Core): Sources {
  let sources = compiled.get(config);
  if (!sources) {
    const { issuers = [], login } = config;
    const entry = (issuer: IssuerConfig): [string, string[]] => [
      issuerFingerprint(issuer),
      foreignPrefixes(config, issuer),
    ];
    sources = {
      issuers: new Map(issuers.map(entry)),
      login: login && { fingerprint: loginFingerprint(login), foreign: foreignPrefixes(config, login) },
    };
    compiled.set(config, sources);
  }
  return sources;
}

/** Why a token that verified under these settings no longer counts, if it does not. */
export function issuerFault(core: Core, settings: string, { user }: Caller): string | undefined {
  const foreign = sourcesOf(core).issuers.get(settings);
  if (!foreign) return "The token's issuer has been removed or changed.";
  return foreign.some((prefix) => user.startsWith(prefix)) ? FOREIGN_USER : undefined;
}

/** Why the login as it is now would not let this person in, if it would not. */
export function loginFault(core: Core, { caller, login }: SignedIn): string | undefined {
  if (login === undefined) return undefined;
  const current = sourcesOf(core).login;
  if (!core.config.login || current?.fingerprint !== login) return "The login has been removed or changed.";
  if (current.foreign.some((prefix) => caller.user.startsWith(prefix))) return FOREIGN_USER;
  const isIn = isAllowed(core.config.login.allow, withGroups(core.state.groups, caller));
  return isIn
    ? undefined
    : "The account is not one that login.allow lets in. An email address counts only if it is verified.";
}

/** Whether it takes everything from somebody. One that stops the whole tenant is a pause, and signs nobody out. */
function isBan({ selector, issuedBefore }: RevocationRule): boolean {
  const { server, host, version, scope, when, user, group, agent } = selector;
  const isWhole = (server ?? host ?? version ?? scope ?? when) === undefined && toolPatterns(selector).includes("*");
  return isWhole && (user ?? group ?? agent ?? issuedBefore) !== undefined;
}

/** The revocation that takes everything from this caller. A user's own leaves them the way to their page, to lift it. */
export function banOf(core: Core, caller: Caller): RevocationRule | undefined {
  const now = Date.now();
  return core.state.revocations
    .about(withGroups(core.state.groups, caller))
    .find((rule) => isBan(rule) && isInForce(rule, caller, now) && findRevocation(core, rule.id)?.owner !== "user");
}

/** Whether a token that came of this sign-in would count as an old one, so that only signing in again can help. */
export function isOutdated(core: Core, caller: Caller): boolean {
  const now = Date.now();
  return core.state.revocations
    .about(withGroups(core.state.groups, caller))
    .some((rule) => (rule.issuedBefore ?? Infinity) <= now && isInForce(rule, caller, now));
}

/** Stands for a user in the keys of their sessions and grants, and in the tokens that name those. */
export function userTag(user: string): string {
  return sha256(user).slice(0, 16);
}
