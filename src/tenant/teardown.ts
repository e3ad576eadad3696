import { isLocal } from "../env.ts";
import { randomId, sealAtRest, type Sealed, unsealAtRest } from "../identity/seal.ts";
import { CONNECTION_TIMES } from "../policy/connection-limits.ts";
import { TIMES } from "../policy/limits.ts";
import { revokeToken } from "../upstream/oauth-tokens.ts";
import { asUpstreamError } from "../upstream/upstream-error.ts";
import { hasConnections, type Issued, takeConnections } from "./connection-store.ts";
import { type Core, once, perTenant, ringBy, within } from "./core.ts";
import { record } from "./journal.ts";
import { type Key, table } from "./store.ts";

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
}

const LAST_RETRY_MS = 3_600_000;
/** Teardowns under way together. A Worker has six connections that may wait for headers. */
const AT_ONCE = 5;

/** Both by revocation and an id. Tokens here serve no call: they are kept only until the provider has been told. */
const queue = table<Teardown>("teardown");
const outcomes = table<TeardownOutcome>("teardown-outcome");

const flightsOf = perTenant(() => new Map<string, Promise<void>>());

function contextOf(core: Core, key: Key): Key {
  return ["teardown", core.meta.id, ...key];
}

function note(core: Core, key: Key, { user, server, revocation }: Disposal, outcome: TeardownOutcome): void {
  if (revocation !== undefined) outcomes.put(core, key, outcome);
  if (outcome === "pending") return;
  const details = { provider: outcome };
  record(core, { action: "connection.teardown", by: "callgate", user, server, revocation, details });
}

/** Makes it durable that these tokens are to be revoked. `tearDown` does it, or else the alarm. */
export function queueTeardown(core: Core, disposal: Disposal, { metadata, client, tokens }: Issued): void {
  const key = [disposal.revocation ?? "", randomId("td")];
  if (metadata.revocation_endpoint === undefined) return note(core, key, disposal, "unsupported");
  const issued = sealAtRest(core.env, contextOf(core, key), { metadata, client, tokens });
  const now = Date.now();
  queue.put(core, key, { ...disposal, issued, since: now, dueAt: now });
  note(core, key, disposal, "pending");
  ringBy(core, now + TIMES.drain);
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

function attempt(core: Core, [key, { issued: sealed }]: [Key, Teardown]): Promise<void> {
  return once(flightsOf(core), key.join("/"), async () => {
    const issued = unsealAtRest<Issued>(core.env, contextOf(core, key), sealed);
    // A key that is missing may be put back, so the only copy of the tokens is not given up for that.
    const outcome = issued ? await revokeAll(issued, isLocal(core.env)) : "pending";
    // Read again, since a key rotation may have sealed it anew meanwhile.
    const teardown = core.meta.deleted ? undefined : queue.get(core, key);
    if (!teardown) return;
    const waited = Date.now() - teardown.since;
    if (outcome === "pending" && waited < CONNECTION_TIMES.teardown) {
      const dueAt = Date.now() + Math.min(Math.max(waited, TIMES.drain), LAST_RETRY_MS);
      queue.put(core, key, { ...teardown, dueAt });
      return ringBy(core, dueAt);
    }
    queue.delete(core, key);
    note(core, key, teardown, outcome === "pending" ? "failed" : outcome);
  });
}

/** Tries now whatever is queued for one Remove. */
export async function tearDown(core: Core, revocation: string = ""): Promise<void> {
  await Promise.all(Array.from(queue.entries(core, [revocation])).map((entry) => attempt(core, entry)));
}

/** For tokens that arrive when nobody wants them any more. */
export async function discard(core: Core, disposal: Disposal, issued: Issued): Promise<void> {
  if (!core.meta.deleted) queueTeardown(core, disposal, issued);
  await (core.meta.deleted ? revokeAll(issued, isLocal(core.env)) : tearDown(core, disposal.revocation));
}

export function retryTeardowns(core: Core, now: number): number | undefined {
  const waiting = Array.from(queue.entries(core)).toSorted(([, a], [, b]) => a.dueAt - b.dueAt);
  for (const entry of waiting.slice(0, AT_ONCE)) if (entry[1].dueAt <= now) void attempt(core, entry);
  return waiting[0]?.[1].dueAt;
}

/** For a tenant that is being deleted: one try for each of a few connections. True while more remain. */
export async function revokeAllConnections(core: Core): Promise<boolean> {
  const waiting = Array.from(queue.entries(core).take(AT_ONCE));
  for (const [key] of waiting) queue.delete(core, key);
  const batch = [
    ...waiting.flatMap(([key, { issued }]) => unsealAtRest<Issued>(core.env, contextOf(core, key), issued) ?? []),
    ...takeConnections(core, [], AT_ONCE - waiting.length),
  ];
  await within(CONNECTION_TIMES.teardownWait, Promise.all(batch.map((each) => revokeAll(each, isLocal(core.env)))));
  return waiting.length === AT_ONCE || hasConnections(core);
}

/** Undefined for a revocation that gave up no tokens. */
export function teardownOutcome(core: Core, revocation: string): TeardownOutcome | undefined {
  const found = outcomes.values(core, [revocation]);
  return OUTCOMES.find((outcome) => found.includes(outcome));
}
