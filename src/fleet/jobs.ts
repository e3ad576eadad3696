// A job is one change on its way to the tenants. This is its state; fan-out.ts moves it on.

import { FLEET_LIMITS, FLEET_TIMES } from "../policy/limits.ts";
import { type Core, perTenant, ringBy } from "../tenant/core.ts";
import { type Key, table } from "../tenant/store.ts";
import { memberNamed, memberNames } from "./roster.ts";
import { addTally, emptyTally } from "./tally.ts";
import type { Change, Tally } from "./wire.ts";

/** What a job is about: a revocation's id, a template's or a tenant's name, or a key's id. It has one job at a time. */
export interface Topic {
  kind: Change["kind"];
  name: string;
}

export interface Job {
  topic: Topic;
  tally: Tally;
  /** The tenants that have not confirmed. */
  owed: Set<string>;
  /** Those that this pass has yet to try, the next one last. */
  queue: string[];
  /** Passes that have ended with tenants left. */
  passes: number;
  /** Whether the queue is all of the audience from some name on, so that this one name can stand for it in storage. */
  isInOrder: boolean;
  /** Unset during a pass. */
  retryAt?: number;
  refusals: Map<string, string>;
  /** Whether each tenant that this pass has left owed gave a refusal, which trying again soon will not mend. */
  isOnlyRefused?: boolean;
  /** What was counted for tenants that confirmed with calls still unconfirmed. A repeat asks them again. */
  unsure: Map<string, Partial<Tally>>;
  /** Deliveries under way, a step's worth in each. */
  steps: Set<Promise<unknown>>;
}

interface Saved extends Pick<Job, "topic" | "tally" | "passes" | "retryAt"> {
  /** The audience from this name on is owed, as well as `behind`. */
  from?: string;
  behind: string[];
  refusals: [string, string][];
  unsure: [string, Partial<Tally>][];
}

export interface Coverage {
  total: number;
  confirmed: number;
  pending: string[];
  /** Why pending tenants refused the change. One that is not here did not answer. */
  reasons: { tenant: string; reason: string }[];
}

export interface Progress {
  tally: Tally;
  tenants: Coverage;
}

const open = table<Saved>("job");
const done = table<Saved>("finished-job");

function keyOf({ kind, name }: Topic): Key {
  return [kind, name];
}

function audienceOf(core: Core, { kind, name }: Topic): readonly string[] {
  if (kind === "deletion") return memberNamed(core, name)?.deletedBy ? [name] : [];
  return memberNames(core, kind === "template" ? name : undefined);
}

function revive(core: Core, { from, behind, refusals, unsure, ...rest }: Saved): Job {
  const ahead = from === undefined ? [] : audienceOf(core, rest.topic).filter((name) => name >= from);
  return {
    ...rest,
    owed: new Set([...behind, ...ahead]),
    // Those behind go last, since they may be the ones that hang.
    queue: rest.retryAt === undefined ? [...behind, ...ahead.toReversed()] : [],
    isInOrder: from !== undefined && behind.length === 0,
    refusals: new Map(refusals),
    unsure: new Map(unsure),
    steps: new Set(),
  };
}

const memoryOf = perTenant(
  (core) => new Map(open.values(core).map((saved) => [keyOf(saved.topic).join("/"), revive(core, saved)])),
);

export function openJobs(core: Core): Job[] {
  return [...memoryOf(core).values()];
}

export function openJob(core: Core, topic: Topic): Job | undefined {
  return memoryOf(core).get(keyOf(topic).join("/"));
}

/** One row for the whole job, written once a step. What is confirmed after it is merely delivered again. */
export function saveJob(core: Core, job: Job): void {
  const { topic, tally, passes, retryAt, owed } = job;
  const from = job.isInOrder ? job.queue.at(-1) : undefined;
  const behind = [...owed].filter((name) => from === undefined || name < from);
  const saved = { topic, tally, passes, retryAt, from, behind, refusals: [...job.refusals], unsure: [...job.unsure] };
  const key = keyOf(topic);
  if (owed.size > 0) {
    memoryOf(core).set(key.join("/"), job);
    open.put(core, key, saved);
    ringBy(core, retryAt ?? Date.now() + FLEET_TIMES.firstRetry);
    return;
  }
  memoryOf(core).delete(key.join("/"));
  open.delete(core, key);
  if (topic.kind !== "deletion") done.put(core, key, saved);
}

/** Starts a change on its way, in place of any earlier job on the same topic. */
export function startJob(core: Core, topic: Topic): Job {
  const tally = emptyTally();
  const job = revive(core, { topic, tally, passes: 0, from: "", behind: [], refusals: [], unsure: [] });
  saveJob(core, job);
  return job;
}

/** Starts another pass over the tenants that are left. Their order is random, so that none is always behind another. */
export function startPass(job: Job): void {
  job.retryAt = undefined;
  job.isInOrder = false;
  job.isOnlyRefused = true;
  job.queue = [...job.owed]
    .map((name) => ({ name, place: Math.random() }))
    .toSorted((a, b) => a.place - b.place)
    .map(({ name }) => name);
}

/** For a repeated request: tries the pending tenants now, and waits again for calls that were not confirmed as cut. */
export function resumeJob(core: Core, topic: Topic): void {
  const finished = done.get(core, keyOf(topic));
  const job = openJob(core, topic) ?? (finished && revive(core, finished));
  if (!job || job.queue.length > 0) return;
  for (const [name, counted] of job.unsure) {
    addTally(job.tally, counted, -1);
    job.owed.add(name);
  }
  job.unsure.clear();
  job.passes = 0;
  startPass(job);
  saveJob(core, job);
}

export function retrySoon(core: Core, topic: Topic, tenant: string): void {
  const job = openJob(core, topic);
  if (!job?.owed.has(tenant) || job.retryAt === undefined) return;
  job.retryAt = Date.now() + FLEET_TIMES.firstRetry;
  job.passes = 0;
  saveJob(core, job);
}

export function forgetJob(core: Core, topic: Topic): void {
  memoryOf(core).delete(keyOf(topic).join("/"));
  for (const each of [open, done]) each.delete(core, keyOf(topic));
}

export function progressOf(core: Core, topic: Topic): Progress {
  const job = openJob(core, topic);
  const audience = audienceOf(core, topic);
  const pending = job ? audience.filter((name) => job.owed.has(name)) : [];
  const reasons = pending.flatMap((tenant) => {
    const reason = job?.refusals.get(tenant);
    return reason === undefined ? [] : [{ tenant, reason }];
  });
  return {
    tally: (job ?? done.get(core, keyOf(topic)))?.tally ?? emptyTally(),
    tenants: {
      total: audience.length,
      confirmed: audience.length - pending.length,
      pending: pending.slice(0, FLEET_LIMITS.tenantsNamed),
      reasons,
    },
  };
}
