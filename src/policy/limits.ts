// Every size, count and rate past which Callgate refuses, and the spans that it waits. docs/limits.md names each limit.

const KiB = 1024;
const MiB = 1024 * KiB;
const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

export const LIMITS = {
  /** Counted while reading, because a client can omit Content-Length. */
  requestBytes: 4 * MiB,
  /** One message from an upstream. It is held in an isolate's 128 MB while it is checked. */
  resultBytes: 16 * MiB,
  /** Levels of arrays and objects in a request or a definition. */
  nesting: 128,
  /** Characters in a tool name, prompt name or URI, all of which go into the audit. */
  nameLength: 4096,
  /** Entries in each of one server's lists. */
  itemsPerList: 5000,
  /** All of one server's lists together. */
  catalogueBytes: 16 * MiB,
  /** The body of an operator's request, of which a config is the largest. */
  configBytes: 1 * MiB,
  secretLength: 16 * KiB,
  serversPerTenant: 200,
  /** Revocations in force past which a user can switch off no more tools. No other kind is ever refused. */
  revocationsPerUser: 2000,
  streamsPerCaller: 100,
  /** Resources that one stream may subscribe to. */
  subscriptionsPerStream: 100,
  /** A stream's claims and capabilities: what a WebSocket's attachment holds, less room for the digests. */
  streamCallerBytes: 15_000,
  /** A request may make 10,000 others, after which a stream would stay open and hear nothing. A step makes a few. */
  stepsPerStream: 2000,
  /** An older client's capabilities travel in its session id, which is a header. */
  capabilitiesLength: 2048,
  /** Requests of one call that wait for the client's answer. */
  openRequestsPerCall: 100,
  pendingApprovalsPerUser: 100,
  /** Arguments that a person is asked to read and approve. */
  approvalArgumentBytes: 256 * KiB,
  /** Arguments kept in one audit event, for a tenant that asks for them. Longer ones are cut short. */
  recordedArgumentBytes: 16 * KiB,
  /** Events waiting for D1. Past it calls are refused, but never changes. */
  journalEvents: 1_000_000,
  /** Likewise, for long events: half of what an object can store. */
  journalBytes: 5_000_000_000,
  /** Rounds of input that Callgate carries for one call of an older client. */
  inputRounds: 20,
  /** Same-origin redirects followed for one request. */
  redirects: 3,
  /** Bad credentials a second from one address, in one isolate, before new ones are refused unread. */
  failedSignInsPerSecond: 100,
  auditPage: 1000,
} as const;

/** Spans in milliseconds. */
export const TIMES = {
  /** How long after asking an admission may be used. Shorter than `acknowledge`, so none outlives an acknowledgement. */
  admission: 1 * SECOND,
  /** How long a Worker waits for the authority before it refuses a call. */
  authority: 5 * SECOND,
  /** How long a change waits for the calls that it cut. */
  acknowledge: 2 * SECOND,
  /** How long a call runs without word from the authority before its Worker cuts it. */
  lease: 10 * SECOND,
  /** How long the authority holds a watch that has nothing to report. */
  watchHold: 3 * SECOND,
  /** A running call that no Worker has mentioned for this long has lost its Worker. */
  orphan: 15 * SECOND,
  keepAlive: 15 * SECOND,
  drain: 1 * SECOND,
  /** An upstream's silence during a call, unless its config says otherwise. */
  upstreamSilence: 5 * MINUTE,
  /** One request of a handshake or a catalogue read. */
  handshake: 10 * SECOND,
  /** How long a config change waits for new catalogues before it answers. */
  firstRead: 5 * SECOND,
  /** A catalogue older than this is read again behind the next list or call. */
  catalogueAge: 5 * MINUTE,
  /** An upstream session that is not used for this long is forgotten. */
  session: 1 * DAY,
  /** Sealed `requestState`. */
  round: 1 * HOUR,
  /** A task whose upstream states no lifetime. */
  task: 7 * DAY,
  /** An approval, unless its rule says otherwise. */
  approval: 15 * MINUTE,
  /** Who used what, for receipts and for catching typos in revocations. */
  usage: 90 * DAY,
} as const;

/** The fields of a config, a key or a revocation. Lengths are in characters. */
export const FIELD_LIMITS = {
  textLength: 512,
  /** Leaves half of an exposed name to the tool. */
  serverNameLength: 32,
  /** Also the value of a static header. */
  urlLength: 2048,
  /** A revocation's reason or message. */
  noteLength: 2000,
  /** A selector's tools, and a caller's groups or scopes. */
  listEntries: 1000,
  /** Scopes that are advertised, or asked of a provider. */
  scopes: 200,
  /** A tenant's issuers, and an issuer's audiences. */
  issuers: 20,
  timeoutSeconds: HOUR / SECOND,
  approvalSeconds: (7 * DAY) / SECOND,
  limitCalls: 1_000_000,
  limitSeconds: (31 * DAY) / SECOND,
  signInDays: 365,
} as const;

export const CONDITION_LIMITS = {
  /** Characters in one condition. */
  sourceLength: 4096,
  /** Levels of brackets and calls in one condition. */
  depth: 32,
  /** Macros such as `all` inside one another: each level multiplies the work. */
  nestedMacros: 3,
  /** Instructions in a compiled regular expression. */
  patternSize: 2000,
  /**
   * Steps for all the conditions of one call that need more than their own allowance, in equal shares so
   * that their order cannot matter. A step is about one operator, or 50 ns; no clock is read.
   */
  stepsPerCall: 600_000,
  /** A condition's own allowance, and more for each of its characters. It is ample for one that does not loop. */
  ownSteps: 600,
  stepsPerCharacter: 12,
  /** Steps for reading the keys at the top of the arguments, which all conditions share: about 3,000 keys. */
  topLevelSteps: 100_000,
  /** Steps for a condition that reads only the caller. A list evaluates it for every tool. */
  callerSteps: 100_000,
  /** Characters that a native string operation gets through for one step. */
  charactersPerStep: 16,
  /** Digits of a number, and the size of its exponent. A double ends at 308. */
  numberDigits: 400,
  /** Bytes of an isolate's 128 MB for compiled conditions: about 13,000 that make one comparison. */
  cachedConditionBytes: 20_000_000,
  /** Bytes for compiled regular expressions. */
  cachedPatternBytes: 8_000_000,
} as const;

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

export const CONNECTION_LIMITS = {
  /** One answer from an identity provider or an upstream's: metadata, keys, a registration or tokens. */
  providerAnswerBytes: 512 * KiB,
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
  teardown: 7 * DAY,
} as const;

export const AUDIT_LIMITS = {
  /** Characters in one event's JSON. A longer one keeps its fields, each cut short, and says `truncated`. */
  eventLength: 200_000,
  /** Bodies in one read from D1. A page that reaches it ends early, and its cursor goes on from there. */
  pageBytes: 4 * MiB,
  /** Rows in one read of an export or a verification. */
  scanRows: 5000,
  /** Rows that one verification request checks before it answers with a cursor. */
  verifyRows: 250_000,
  /** The most that a tenant's config may ask to keep. An export of it all stays within D1's 1,000 queries a request. */
  retentionDays: 3650,
  retentionEvents: 3_000_000,
  /** What one tenant's events may take of D1's 10 GB, whatever its config says. */
  retentionBytes: 3 * 1024 * MiB,
  /** Tenants that a read of the whole fleet's audit brings up to date first. */
  flushedTenants: 500,
  /** Points in one time series. */
  seriesBuckets: 200,
  webhooksPerTenant: 10,
  /** What may wait for one sink. Past either, the oldest is dropped and counted. */
  sinkMessages: 100_000,
  sinkLength: 64 * MiB,
  /** How long a message is tried. */
  sinkDays: 3,
} as const;

export const DEFAULT_RETENTION = { days: 90, events: 2_000_000 } as const;

export const FLEET_LIMITS = {
  /** Characters in one variable of a template. */
  varLength: 2048,
  /** Secrets in one template, all of which travel with each change to it. */
  secretsPerTemplate: 200,
  /** Admin tokens a second, in one isolate, that are looked up without having worked there before. */
  unknownTokensPerSecond: 100,
  /** Tenants that one request or alarm reaches. The free plan allows it 1,000 subrequests inside Cloudflare. */
  tenantsPerStep: 500,
  /** Tenants that are asked at once, not counting those that have outlasted `FLEET_TIMES.patience`. */
  lanes: 100,
  /** Tenants that are named in one answer. The counts are always whole. */
  tenantsNamed: 1000,
  /** Agents in a fleet receipt, and reasons for tenants that are pending. */
  detailsShown: 100,
  /** Deletes of a deleted tenant's events in one request or alarm. */
  purgesPerStep: 20,
} as const;

/** Spans in milliseconds. */
export const FLEET_TIMES = {
  /** How long a tenant holds up its lane. It may still answer after that. */
  patience: 1 * SECOND,
  /** How long a tenant has to confirm a revocation or answer a question. Longer than it waits for its cut calls. */
  answer: 5 * SECOND,
  /** How long it has for a change after which it also waits for upstreams. */
  slowAnswer: 10 * SECOND,
  /** How long one request goes on through the fleet. What is left of a change falls to the alarm. */
  request: 45 * SECOND,
  firstRetry: 1 * SECOND,
  /** The longest pause before tenants that did not answer are tried again. */
  lastRetry: 30 * SECOND,
  /** The same for tenants that answered with a refusal, which only an operator can mend. */
  lastRetryOfRefusal: 15 * MINUTE,
  /** A write to D1 that was on its way when its tenant was erased has landed by then. */
  lastPurge: 1 * MINUTE,
} as const;

export const PAGE_LIMITS = {
  /** Calls that a filtered chart counts, newest first. Each is a row read from D1 at every refresh. */
  chartedCalls: 20_000,
} as const;

/** Spans in milliseconds. */
export const PAGE_TIMES = {
  /** A console session, from sign-in. It ends sooner if its token does. */
  consoleSession: 12 * HOUR,
  /** A link that signs in to the console. It also works only once. */
  consoleLink: 10 * MINUTE,
  /** Between refreshes of a fleet page, each of which can wake every tenant. */
  fleetRefresh: MINUTE / 2,
} as const;
