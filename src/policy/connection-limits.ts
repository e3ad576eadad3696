const SECOND = 1000;
const MINUTE = 60 * SECOND;

export const CONNECTION_LIMITS = {
  /** One answer from an upstream's OAuth provider: metadata, a registration or tokens. */
  providerAnswerBytes: 256 * 1024,
  /** Connections that one user has begun and not finished. */
  flowsPerUser: 50,
  /** Static headers of one server. */
  headers: 20,
} as const;

/** Spans in milliseconds. */
export const CONNECTION_TIMES = {
  /** A single-use link. */
  link: 10 * MINUTE,
  /** From leaving for the provider to coming back. */
  flow: 15 * MINUTE,
  /** A request for tokens. Longer than a call waits for it, since giving up could lose a single-use refresh token. */
  tokenRequest: 30 * SECOND,
  /** How long Remove waits for the provider before it answers "pending". */
  teardownWait: 3 * SECOND,
  /** How long a provider that is down is asked again to revoke a token. */
  teardown: 7 * 24 * 60 * MINUTE,
} as const;
