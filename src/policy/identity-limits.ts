const KiB = 1024;
const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;

export const IDENTITY_LIMITS = {
  /** Characters in a JWT. Entra's, with 200 groups, has about 12,000. */
  tokenLength: 32 * KiB,
  /** A client's metadata document or registration, and a request to the token endpoint. */
  clientBytes: 32 * KiB,
  /** Each takes 17 characters of a registered client's id, which must fit a selector. */
  redirectUris: 16,
  /** Characters in the path to come back to after signing in. It waits in a cookie, which holds 4,096 bytes. */
  returnPathLength: 2600,
  /** Past either of these, the user's oldest is ended. */
  sessionsPerUser: 50,
  signInsPerUser: 100,
} as const;

/** Spans in milliseconds. */
export const IDENTITY_TIMES = {
  /** How long an issuer's keys are used, and a signature that was checked with them. */
  keys: 5 * MINUTE,
  /** Between two reads of a key set for the sake of tokens that name a key which it lacks. */
  unknownKey: 5 * SECOND,
  /** Between two reads of a provider that is failing. */
  providerRetry: 1 * SECOND,
  /** One request to a provider, or for a client's metadata. */
  provider: 5 * SECOND,
  /** Between two reads of a tenant's issuers by one isolate. Tokens that need a read share the next. */
  settingsGap: 100,
  /** How far ahead of the gateway's clock a token's `nbf` and `iat` may be. */
  clockSkew: 1 * MINUTE,
  /** At the provider's sign-in page, and then at the consent page. */
  signIn: 15 * MINUTE,
  session: 12 * HOUR,
  code: 2 * MINUTE,
  accessToken: 1 * HOUR,
  /** How long a spent refresh token still works, for a client that refreshes twice at once or loses the answer. */
  refreshOverlap: 10 * SECOND,
} as const;
