const KiB = 1024;
const MiB = 1024 * KiB;
const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

/** Every size, count and rate past which Callgate refuses. */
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
  pendingApprovalsPerUser: 100,
  /** Arguments that a person is asked to read and approve. */
  approvalArgumentBytes: 256 * KiB,
  /** Arguments kept in one audit event, for a tenant that asks for them. Longer ones are cut short. */
  recordedArgumentBytes: 16 * KiB,
  /** Events waiting for D1. Past it calls are refused, but never changes. */
  journalEvents: 1_000_000,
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
