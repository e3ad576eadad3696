/** Who makes a call. Only a verified credential gives one. */
export interface Caller {
  user: string;
  agent?: string;
  /** The id of the API key, if that is the credential. */
  key?: string;
  /** In lower case, and only if the issuer says that it is verified. */
  email?: string;
  groups: readonly string[];
  scopes: readonly string[];
  /** When the token or key was issued, in milliseconds. */
  issuedAt?: number;
}

/**
 * What a Worker has established about a request's credential. It is a claim, not authority: the
 * tenant checks it against its current state on every call. It holds nothing that could be replayed.
 */
export type Credential = {
  /** Names the party across token renewals. Whatever is handed out to be presented again is sealed to it. */
  holder: string;
} & (
  | { kind: "key"; hash: string }
  /** A JWT, with its SHA-256 and the fingerprint of the issuer settings that it was verified under. */
  | { kind: "token"; digest?: string; settings: string; caller: Caller; expiresAt: number }
  /** An access token from Callgate's own authorization server. */
  | { kind: "login"; grant: string; issuedAt: number; expiresAt: number }
  /** A caller stated by another Worker through a service binding. */
  | { kind: "binding"; caller: Caller }
);
