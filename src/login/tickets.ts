import type { Resource } from "../identity/resource.ts";
import { type Keyring, seal, unseal } from "../identity/seal.ts";
import { sha256 } from "../policy/digest.ts";
import type { Ticket } from "../tenant/callers/login-grants.ts";

/** An authorization code or a refresh token. Being sealed, a forged one is turned away without asking the tenant. */
export interface Sealed extends Ticket {
  /** The hash of the client's id. */
  client: string;
  server?: string;
  /** For a code only. */
  proof?: { challenge: string; redirectUri: string; expiresAt: number };
}

const PREFIXES = { code: "cgc_", refresh: "cgr_" } as const;

type Kind = keyof typeof PREFIXES;

/** Keeps a code short, whatever the length of a client's id or redirect URI. */
export function shortHash(text: string): string {
  return sha256(text).slice(0, 32);
}

export function sealTicket(keyring: Keyring, kind: Kind, { origin, tenant }: Resource, ticket: Sealed): string {
  return PREFIXES[kind] + seal(keyring, [kind, origin, tenant], ticket);
}

export function openTicket(
  keyring: Keyring,
  kind: Kind,
  { origin, tenant }: Resource,
  text: string,
): Sealed | undefined {
  return unseal<Sealed>(keyring, [kind, origin, tenant], text.slice(PREFIXES[kind].length));
}
