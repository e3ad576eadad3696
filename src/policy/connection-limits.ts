const SECOND = 1000;
const MINUTE = 60 * SECOND;

export const CONNECTION_LIMITS = {
  /** One answer from an identity provider or an upstream's: metadata, keys, a registration or tokens. */
  providerAnswerBytes: 512 * 1024,
  /** Sets of replaced tokens that wait for the end of one connection. Past it, the oldest is deleted unrevoked. */
  deferredTeardowns: 10,
  /** Upstream sessions that one Remove closes. The less recently used are only forgotten. */
  closedSessions: 20,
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
