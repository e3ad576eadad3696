import { LRUCache } from "lru-cache";
import { recent } from "../policy/cache.ts";
import type { Credential } from "../policy/caller.ts";
import { sha256 } from "../policy/digest.ts";
import type { IdentityConfig } from "../policy/identity-config.ts";
import { IDENTITY_TIMES, TIMES } from "../policy/limits.ts";
import { ACCESS_TOKEN_PREFIX, verifyAccessToken } from "./access-token.ts";
import { readJwt, type Rejected, type Unverified, type Verified, verifyJwt } from "./jwt.ts";
import { advertised, type Resource, RESOURCE_METADATA, resourcePath, resourceQuery } from "./resource.ts";
import type { Keyring } from "./seal.ts";
import { type Read, sharedReads, tick } from "./shared-reads.ts";

export const API_KEY_PREFIX = "cgk";

export interface Presented extends Resource {
  keyring: Keyring;
  /** Whether loopback issuers may be reached. */
  local: boolean;
  headers: Headers;
  /** The tenant's settings as they are now, or undefined for an unknown tenant. It costs a request to the object. */
  settings(): Promise<IdentityConfig | undefined>;
}

/** `token` is a JWT as it was presented, for an upstream's token exchange and nothing else. */
export type Identified = { credential: Credential; token?: string } | Rejected;

type Settings = Read<IdentityConfig | undefined>;

/** Hashing is the same every time, so it may be remembered. Whether the key still exists may not. */
const hashed = recent<Identified>(10_000);

/** Likewise a signature. The tenant checks the expiry, and the settings that were used, on every call. */
const verified = new LRUCache<string, Verified>({
  max: 10_000,
  maxSize: 8_000_000,
  sizeCalculation: (_, key) => key.length,
});

const settingsReads = sharedReads<IdentityConfig | undefined>(IDENTITY_TIMES.settingsGap, TIMES.authority);

/** When each tenant last turned down a JWT that had verified, which puts the settings read before then in doubt. */
const doubted = recent<number>(2000);

function settingsOf(presented: Presented, accepts: (read: Settings) => boolean): Promise<Settings> {
  return settingsReads(presented.tenant, { accepts, load: () => presented.settings() });
}

function keyCredential(key: string): Identified {
  const hash = sha256(key);
  const identified: Identified = { credential: { kind: "key", hash, holder: hash.slice(0, 32) } };
  hashed.set(key, identified);
  return identified;
}

export function bearerToken(headers: Headers): string | undefined {
  return /^Bearer +(\S+)$/i.exec(headers.get("authorization") ?? "")?.[1];
}

function isApiKey(token: string): boolean {
  return token.startsWith(`${API_KEY_PREFIX}_`) && token.length < 100;
}

/** Access adds its header to whatever carries its cookie, so another site could make a browser send it. */
function assertionOf({ headers, origin }: Presented): string | undefined {
  const isForeign = (headers.get("origin") ?? origin) !== origin || headers.get("sec-fetch-site")?.endsWith("-site");
  return isForeign ? undefined : (headers.get("cf-access-jwt-assertion") ?? undefined);
}

/** A bearer token goes first, unless it is of no kind that Callgate reads, as the ones that Access itself issues are. */
function tokenOf(presented: Presented): { token?: string; isAssertion: boolean } {
  const token = bearerToken(presented.headers);
  const isReadable =
    token !== undefined && (isApiKey(token) || token.startsWith(ACCESS_TOKEN_PREFIX) || token.startsWith("eyJ"));
  const assertion = isReadable ? undefined : assertionOf(presented);
  return { token: assertion ?? token, isAssertion: assertion !== undefined };
}

function cacheKey({ origin, tenant, server }: Presented, token: string, isAssertion: boolean): string {
  return JSON.stringify([origin, tenant, server, isAssertion]) + token;
}

/** Remembered settings may let a token in, since the tenant checks them. Only ones read after it came may refuse it. */
async function checkJwt(presented: Presented, jwt: Unverified, isAssertion: boolean): Promise<Verified | Rejected> {
  const arrival = tick();
  const check = ({ value }: Settings): Promise<Verified | Rejected> => {
    const issuers = (value?.issuers ?? []).filter(({ cloudflareAccess }) => cloudflareAccess || !isAssertion);
    return verifyJwt(jwt, issuers, presented, presented.local);
  };
  const since = doubted.get(presented.tenant) ?? 0;
  const known = await settingsOf(presented, (read) => read.tick > since && Date.now() - read.at < IDENTITY_TIMES.keys);
  const outcome = await check(known);
  if (outcome.credential) return outcome;
  const current = await settingsOf(presented, (read) => read.tick > arrival);
  return JSON.stringify(current.value) === JSON.stringify(known.value) ? outcome : check(current);
}

function remember<T extends Verified>(key: string, outcome: T | Rejected): T | Rejected {
  if (outcome.credential) verified.set(key, outcome);
  return outcome;
}

/** Turns what a request presents into a credential for the tenant to check. It answers at once where it can. */
export function identify(presented: Presented): Identified | Promise<Identified> {
  const { token, isAssertion } = tokenOf(presented);
  if (token === undefined) return { reason: "The request has no bearer token." };
  if (!isAssertion && isApiKey(token)) return hashed.get(token) ?? keyCredential(token);

  const key = cacheKey(presented, token, isAssertion);
  const known = verified.get(key);
  if (known && Date.now() < known.until) return known;
  if (!isAssertion && token.startsWith(ACCESS_TOKEN_PREFIX)) {
    return remember(key, verifyAccessToken(presented.keyring, presented, token));
  }
  const jwt = readJwt(token);
  if (typeof jwt === "string") return { reason: jwt };
  return checkJwt(presented, jwt, isAssertion).then(
    (outcome) => remember(key, outcome.credential ? { ...outcome, token } : outcome),
    () => ({ reason: "The tenant's settings could not be read.", unavailable: true }),
  );
}

/** Drops what is remembered about a credential that the tenant has just rejected. True if a fresh look could differ. */
export function forgetCredential(presented: Presented): boolean {
  const { token = "", isAssertion } = tokenOf(presented);
  if (hashed.delete(token) || isApiKey(token) || token.startsWith(ACCESS_TOKEN_PREFIX)) return false;
  verified.delete(cacheKey(presented, token, isAssertion));
  doubted.set(presented.tenant, tick());
  return true;
}

/** The `WWW-Authenticate` value of a 401. It never throws. */
export async function challenge(presented: Presented, url: string): Promise<string> {
  const hasToken = bearerToken(presented.headers) !== undefined;
  const arrival = tick();
  // A client that comes without a token is about to sign in, and must not be told of settings that have changed.
  const accepts = (read: Settings): boolean =>
    read.tick > arrival || (hasToken && Date.now() - read.at < TIMES.authority);
  const settings = await settingsOf(presented, accepts).catch(() => undefined);
  const { servers, scopes } = advertised(presented, settings?.value);
  const path = resourcePath(presented) + resourceQuery(url, settings?.value);
  const fields = [
    hasToken && 'error="invalid_token"',
    servers.length > 0 && `resource_metadata="${presented.origin}${RESOURCE_METADATA}${path}"`,
    scopes && `scope="${scopes.join(" ")}"`,
  ];
  return `Bearer ${fields.filter(Boolean).join(", ")}`.trim();
}
