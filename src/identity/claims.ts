import type { Caller } from "../policy/caller.ts";
import { textField } from "../policy/fields.ts";
import type { Directory, IssuerConfig } from "../policy/identity-config.ts";
import { isObject } from "../policy/json.ts";

export type Claims = Record<string, unknown>;

function member(value: unknown, key: string): unknown {
  return isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

/** Auth0's custom claims are URLs with dots in them, and Keycloak's roles are nested, so the whole name goes first. */
function claim(claims: Claims, name: string): unknown {
  return member(claims, name) ?? name.split(".").reduce(member, claims);
}

/** A number past 2^53 has been rounded, and could be another user's. */
function namesIn(value: unknown): string[] {
  return [value].flat().flatMap((each) => (typeof each === "string" || Number.isSafeInteger(each) ? String(each) : []));
}

export function splitScopes(value: unknown): string[] {
  return [...new Set(namesIn(value).flatMap((each) => each.split(" ").filter(Boolean)))];
}

/** The first required claim that is neither equal to its value nor a list that has it. */
export function unmetClaim(claims: Claims, required: IssuerConfig["claims"] = {}): string | undefined {
  return Object.entries(required).find(([name, value]) => ![claim(claims, name)].flat().includes(value))?.[0];
}

export const GOOGLE = "https://accounts.google.com";

/** Undefined if the token does not say, and its provider is not known to send addresses that prove nothing. */
function isEmailVerified({ iss, hd, tid, oid, email, email_verified: flag, xms_edov }: Claims): boolean | undefined {
  // A personal Google account keeps a company's address as verified after its owner has left the company.
  if (iss === GOOGLE && hd === undefined && !/@g(oogle)?mail\.com$/i.test(String(email))) return false;
  // Entra checks no address, but can say that its domain is the account's own.
  const stated = flag ?? xms_edov ?? (tid !== undefined && oid !== undefined ? false : undefined);
  // Cognito sends the flag as a string.
  return stated === undefined ? undefined : stated === true || stated === "true";
}

/** Who these verified claims stand for, or why they stand for nobody. The reason quotes no claim's value. */
export function personIn(claims: Claims, directory: Directory): Caller | string {
  const { userClaim = "sub", groupsClaim = "groups", userPrefix = "", groupPrefix = "" } = directory;
  const named = claim(claims, userClaim);
  const [name] = Array.isArray(named) ? [] : namesIn(named);
  if (!name || !textField.safeParse(userPrefix + name).success) {
    return `The token has no user in its "${userClaim}" claim. Set userClaim to a claim that it has.`;
  }
  const isVerified = isEmailVerified(claims);
  if (userClaim === "email" && isVerified === false)
    return "The token's user is an email address that is not verified.";
  // Taking the user to be in no group would let them slip out of a group's revocation.
  if (member(claims._claim_names, groupsClaim) !== undefined || (groupsClaim === "groups" && claims.hasgroups)) {
    return "The user is in more groups than the provider puts in a token. Have it send only the application's groups, or set groupsClaim to roles.";
  }
  return {
    user: userPrefix + name,
    email: isVerified && typeof claims.email === "string" ? claims.email.toLowerCase() : undefined,
    groups: namesIn(claim(claims, groupsClaim)).map((group) => groupPrefix + group),
    scopes: [],
  };
}

/** As `personIn`, with what an access token says about the agent. Okta names it `cid`, and Entra's first format `appid`. */
export function callerIn(claims: Claims, issuer: IssuerConfig): Caller | string {
  const person = personIn(issuer.cloudflareAccess ? { email_verified: true, ...claims } : claims, issuer);
  if (typeof person === "string") return person;
  return {
    ...person,
    agent: namesIn([claims.client_id, claims.azp, claims.cid, claims.appid]).find(Boolean),
    scopes: splitScopes([claims.scope, claims.scp].flat()),
    issuedAt: typeof claims.iat === "number" ? claims.iat * 1000 : undefined,
  };
}
