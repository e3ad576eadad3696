const MINUTE = 60_000;

export const PAGE_LIMITS = {
  /** Calls that a filtered chart counts, newest first. Each is a row read from D1 at every refresh. */
  chartedCalls: 20_000,
} as const;

/** Spans in milliseconds. */
export const PAGE_TIMES = {
  /** A console session, from sign-in. It ends sooner if its token does. */
  consoleSession: 12 * 60 * MINUTE,
  /** A link that signs in to the console. It also works only once. */
  consoleLink: 10 * MINUTE,
  /** Between refreshes of a fleet page, each of which can wake every tenant. */
  fleetRefresh: MINUTE / 2,
} as const;
