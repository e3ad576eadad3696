import { isLocal } from "../../env.ts";
import { randomId, sealAtRest, type Sealed, unsealAtRest } from "../../identity/seal.ts";
import { CONNECTION_LIMITS, CONNECTION_TIMES, TIMES } from "../../policy/limits.ts";
import { revokeToken } from "../../upstream/oauth/tokens.ts";
import { asUpstreamError } from "../../upstream/upstream-error.ts";
import { secretValue } from "../config/secrets.ts";
import { type Core, once, perTenant, ringBy, within } from "../core.ts";
import { record } from "../record/journal.ts";
import { type Key, sortable, table } from "../store.ts";
import { bindingOf, hasConnections, type Issued, mayShareGrant, takeConnections } from "./store.ts";

/** From worst to best: how revoking a removed connection's tokens at their provider has gone. */
const OUTCOMES = ["pending", "failed", "unsupported", "revoked"] as const;
export type TeardownOutcome = (typeof OUTCOMES)[number];

/** Whose tokens, and the Remove that gave them up, if it was one. */
export interface Disposal {
  user: string;
  server: string;
  revocation?: string;
}

interface Teardown extends Disposal {
  issued: Sealed;
  since: number;
  dueAt: number;
  /** While the user is at the provider, connecting again. */
  pausedUntil?: number;
}

const LAST_RETRY_MS = 3_600_000;
/** Teardowns under way together. A Worker has six connections that may wait for headers. */
const AT_ONCE = 5;

/** By user, server and an id. Tokens here serve no call: they are kept only until the provider has been told. */
const queue = table<Teardown>("teardown");
/**
 * Keyed alike: what waits for the end of a newer connection. Many providers keep one grant for an account and
 * a client, and end all of it when any of its tokens is revoked (RFC 7009, 2.1).
 */
const deferred = table<Teardown>("deferred-teardown");
/** By revocation and the teardown's id. */
const outcomes = table<TeardownOutcome>("teardown-outcome");

const memoryOf = perTenant(() => ({
  flights: new Map<string, Promise<void>>(),
  /** The revocation of each Remove that has overtaken a refresh, whose tokens are still to come. */
  overtaken: new Map<Promise<unknown>, string>(),
}));

function contextOf(core: Core, key: Key): Key {
  return ["teardown", core.meta.id, ...key];
}

function note(core: Core, key: Key, { user, server, revocation }: Disposal, outcome: TeardownOutcome): void {
  if (revocation !== undefined) outcomes.put(core, [revocation, ...key.slice(-1)], outcome);
  if (outcome === "pending") return;
  const details = { provider: outcome };
  record(core, { action: "connection.teardown", by: "callgate", user, server, revocation, details });
}

function enqueue(core: Core, key: Key, teardown: Disposal & { issued: Sealed }): void {
  const since = Date.now();
  // The alarm leaves time for cancellations and the closing of sessions, which need the access token.
  const dueAt = since + 2 * TIMES.acknowledge;
  queue.put(core, key, { ...teardown, since, dueAt, pausedUntil: undefined });
  note(core, key, teardown, "pending");
  ringBy(core, dueAt);
}

/** Makes it durable that these tokens are to be revoked. `tearDown` does it, or else the alarm. */
export function queueTeardown(core: Core, disposal: Disposal, { binding, metadata, client, tokens }: Issued): void {
  const key = [disposal.user, disposal.server, randomId(sortable(Date.now()))];
  if (metadata.revocation_endpoint === undefined) return note(core, key, disposal, "unsupported");
  enqueue(core, key, {
    ...disposal,
    issued: sealAtRest(core.env, contextOf(core, key), { binding, metadata, client, tokens }),
  });
}

/** Queues again what was waiting for a connection that has now ended or been replaced. */
export function resumeTeardowns(core: Core, { user, server, revocation }: Disposal): void {
  for (const [key, teardown] of Array.from(deferred.entries(core, [user, server]))) {
    deferred.delete(core, key);
    enqueue(core, key, { revocation, ...teardown });
  }
}

function defer(core: Core, key: Key, teardown: Teardown): void {
  queue.delete(core, key);
  deferred.put(core, key, teardown);
  const oldestFirst = Array.from(deferred.entries(core, [teardown.user, teardown.server]));
  for (const [oldKey, old] of oldestFirst.slice(0, -CONNECTION_LIMITS.deferredTeardowns)) {
    deferred.delete(core, oldKey);
    note(core, oldKey, old, "failed");
  }
}

/** The client's secret may have been replaced since the tokens were got, and the provider then takes only the new one. */
function withCurrentSecret(core: Core, issued: Issued): Issued {
  const endpoints = core.state.servers.values().flatMap((server) => server.endpoints.values());
  const { auth } = endpoints.find((each) => each.auth?.type === "oauth" && bindingOf(each) === issued.binding) ?? {};
  const secret = auth?.type === "oauth" && auth.secret !== undefined && secretValue(core, auth.secret)?.trim();
  return secret ? { ...issued, client: { ...issued.client, secret } } : issued;
}

async function revokeAll(issued: Issued, local: boolean): Promise<TeardownOutcome> {
  const { access, refresh } = issued.tokens;
  if (issued.metadata.revocation_endpoint === undefined) return "unsupported";
  try {
    if (refresh !== undefined) await revokeToken(issued, refresh, "refresh_token", local);
    await revokeToken(issued, access, "access_token", local).catch((error: unknown) => {
      // RFC 7009 lets a provider revoke refresh tokens only, and the grant has ended with that one.
      if (refresh === undefined || asUpstreamError(error).code !== "upstream_rejected") throw error;
    });
    return "revoked";
  } catch (error) {
    return asUpstreamError(error).code === "upstream_rejected" ? "failed" : "pending";
  }
}

function attempt(core: Core, [key, queued]: [Key, Teardown]): Promise<void> {
  return once(memoryOf(core).flights, key.join("/"), async () => {
    const issued = unsealAtRest<Issued>(core.env, contextOf(core, key), queued.issued);
    if (issued && mayShareGrant(core, queued.user, queued.server, issued)) return defer(core, key, queued);
    // A key that is missing may be put back, so the only copy of the tokens is not given up for that.
    const outcome = issued ? await revokeAll(withCurrentSecret(core, issued), isLocal(core.env)) : "pending";
    // Read again, since a key rotation may have sealed it anew meanwhile.
    const teardown = core.meta.deleted ? undefined : queue.get(core, key);
    if (!teardown) return;
    const waited = Date.now() - teardown.since;
    if (outcome === "pending" && waited < CONNECTION_TIMES.teardown) {
      const backoff = Math.min(Math.max(waited, TIMES.drain), LAST_RETRY_MS);
      const dueAt = Math.max(Date.now() + backoff, teardown.pausedUntil ?? 0);
      queue.put(core, key, { ...teardown, dueAt });
      return ringBy(core, dueAt);
    }
    queue.delete(core, key);
    note(core, key, teardown, outcome === "pending" ? "failed" : outcome);
  });
}

/** Tries now whatever is queued for one user at one server. */
export async function tearDown(core: Core, { user, server }: Disposal): Promise<void> {
  if (core.meta.deleted) return;
  await Promise.all(Array.from(queue.entries(core, [user, server])).map((entry) => attempt(core, entry)));
}

/** One more try, and then none until `until`, since it could end the grant that the user is about to give. */
export async function pauseTeardowns(core: Core, disposal: Disposal, until: number): Promise<void> {
  for (const [key, teardown] of Array.from(queue.entries(core, [disposal.user, disposal.server]))) {
    queue.put(core, key, { ...teardown, dueAt: until, pausedUntil: until });
  }
  await within(CONNECTION_TIMES.teardownWait, tearDown(core, disposal));
}

/** Keeps a Remove's outcome pending until `refresh` has ended, and so has queued whatever it brought. */
export async function awaitLateTokens(core: Core, revocation: string, refresh: Promise<unknown>): Promise<void> {
  const { overtaken } = memoryOf(core);
  overtaken.set(refresh, revocation);
  await refresh.catch(() => undefined);
  overtaken.delete(refresh);
}

/** For tokens that arrive when nobody wants them any more. */
export async function discard(core: Core, disposal: Disposal, issued: Issued): Promise<void> {
  if (!core.meta.deleted) queueTeardown(core, disposal, issued);
  await (core.meta.deleted ? revokeAll(issued, isLocal(core.env)) : tearDown(core, disposal));
}

export function retryTeardowns(core: Core, now: number): number | undefined {
  const waiting = Array.from(queue.entries(core)).toSorted(([, a], [, b]) => a.dueAt - b.dueAt);
  for (const entry of waiting.slice(0, AT_ONCE)) if (entry[1].dueAt <= now) void attempt(core, entry);
  return waiting[0]?.[1].dueAt;
}

/** For a tenant that is being deleted: one try for each of a few connections. True while more remain. */
export async function revokeAllConnections(core: Core): Promise<boolean> {
  const tables = [queue, deferred];
  const waiting = tables.flatMap((each) => Array.from(each.entries(core).take(AT_ONCE))).slice(0, AT_ONCE);
  for (const [key] of waiting) for (const each of tables) each.delete(core, key);
  const batch = [
    ...waiting.flatMap(([key, { issued }]) => unsealAtRest<Issued>(core.env, contextOf(core, key), issued) ?? []),
    ...takeConnections(core, [], AT_ONCE - waiting.length),
  ];
  const tries = batch.map((each) => revokeAll(withCurrentSecret(core, each), isLocal(core.env)));
  await within(CONNECTION_TIMES.teardownWait, Promise.all(tries));
  return waiting.length === AT_ONCE || hasConnections(core);
}

/** Undefined for a revocation that gave up no tokens. */
export function teardownOutcome(core: Core, revocation: string): TeardownOutcome | undefined {
  if ([...memoryOf(core).overtaken.values()].includes(revocation)) return "pending";
  const found = outcomes.values(core, [revocation]);
  return OUTCOMES.find((outcome) => found.includes(outcome));
}
