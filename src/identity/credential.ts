import { LRUCache } from "lru-cache";
import type { Credential } from "../policy/caller.ts";
import { sha256 } from "../policy/digest.ts";
import type { IdentityConfig } from "../policy/identity-config.ts";
import type { Keyring } from "./seal.ts";

export const API_KEY_PREFIX = "cgk";

export interface Presented {
  keyring: Keyring;
  /** Whether loopback issuers may be reached. */
  local: boolean;
  tenant: string;
  /** The gateway's origin, as the request named it. */
  origin: string;
  /** Set on a per-server URL. */
  server?: string;
  headers: Headers;
  /** The tenant's settings as they are now, or undefined for an unknown tenant. It costs a request to the object. */
  settings(): Promise<IdentityConfig | undefined>;
}

export type Identified =
  /** `token` is a JWT as it was presented, for an upstream's token exchange and nothing else. */
  | { credential: Credential; token?: string }
  /** `reason` is for the operator's status page. `unavailable` means that the credential may well be good. */
  | { credential?: undefined; reason: string; unavailable?: boolean };

/** Hashing is the same every time, so it may be remembered. Whether the key still exists may not. */
const hashed = new LRUCache<string, Identified>({ max: 10_000 });

function keyCredential(key: string): Identified {
  const hash = sha256(key);
  const identified: Identified = { credential: { kind: "key", hash, holder: hash.slice(0, 32) } };
  hashed.set(key, identified);
  return identified;
}

export function bearerToken(headers: Headers): string | undefined {
  return /^Bearer +(\S+)$/i.exec(headers.get("authorization") ?? "")?.[1];
}

/** Turns what a request presents into a credential for the tenant to check. It answers at once where it can. */
export function identify(presented: Presented): Identified | Promise<Identified> {
  const token = bearerToken(presented.headers);
  if (token === undefined) return { reason: "The request has no bearer token." };
  if (token.startsWith(`${API_KEY_PREFIX}_`) && token.length < 100) return hashed.get(token) ?? keyCredential(token);
  return { reason: "The token is not one of this tenant's API keys." };
}

/** Drops what is remembered about a credential that the tenant has just rejected. True if a fresh look could differ. */
export function forgetCredential(presented: Presented): boolean {
  hashed.delete(bearerToken(presented.headers) ?? "");
  return false;
}
