import type { Progress } from "../../audit/verify.ts";
import { randomId } from "../../identity/seal.ts";
import { isoTime } from "../../policy/fields.ts";
import { invalid } from "../../policy/problem.ts";
import { type Core, ringBy } from "../core.ts";
import { table } from "../store.ts";
import { backlog } from "./journal.ts";
import { chainState, retentionOf } from "./ledger.ts";
import { outboxOf } from "./outbox.ts";
import { sinksOf } from "./sinks.ts";
import { tally } from "./tally.ts";

export interface SinkStatus {
  /** Messages that wait, that were delivered, and that were given up. */
  queued: number;
  delivered: number;
  dropped: number;
  /** Why the last attempt failed, unless one has worked since. */
  problem: string | null;
  failures: number;
  retryAt: string | null;
  deliveredAt: string | null;
}

export interface AuditStatus {
  /** Events that D1 keeps. */
  events: number;
  /** Events that have not reached D1 yet. */
  backlog: number;
  retention: { days: number; events: number };
  head: { seq: number; hash: string };
  sinks: Record<string, SinkStatus>;
}

const PROGRESS_MS = 3_600_000;

const verifications = table<Progress>("audit-verification");

function sinkStatus(core: Core, name: string): SinkStatus {
  const { first, next, delivered, dropped, problem = null, failures, retryAt, deliveredAt } = outboxOf(core, name);
  const times = {
    retryAt: retryAt > 0 && first < next ? isoTime(retryAt) : null,
    deliveredAt: deliveredAt === undefined ? null : isoTime(deliveredAt),
  };
  return { queued: next - first, delivered, dropped, problem, failures, ...times };
}

/** It asks nothing of D1, so it answers while D1 is down. */
export function auditStatus(core: Core): AuditStatus {
  tally(core);
  const { tip, anchor } = chainState(core);
  return {
    events: tip.seq - anchor.seq,
    backlog: backlog(core),
    retention: retentionOf(core),
    head: { seq: tip.seq, hash: tip.hash },
    sinks: Object.fromEntries(sinksOf(core).map(({ name }) => [name, sinkStatus(core, name)])),
  };
}

/** Puts a verification aside and gives its cursor. With many calls running, it would not fit in a URL. */
export function keepProgress(core: Core, progress: Progress): string {
  const cursor = randomId("ver");
  const expiresAt = Date.now() + PROGRESS_MS;
  verifications.put(core, [cursor], progress, expiresAt);
  ringBy(core, expiresAt);
  return cursor;
}

export function keptProgress(core: Core, cursor: string): Progress {
  const progress = verifications.get(core, [cursor]);
  if (progress) return progress;
  throw invalid([{ field: "cursor", message: "This cursor is unknown or over an hour old. Start again without one." }]);
}
