import { FLEET_LIMITS, FLEET_TIMES } from "../policy/limits.ts";
import { Problem } from "../policy/problem.ts";
import type { Core } from "../tenant/core.ts";
import { type Returned, unwrap } from "../tenant/remote.ts";
import { noteErased } from "./deletion.ts";
import { type Job, openJob, openJobs, type Progress, progressOf, saveJob, startPass, type Topic } from "./jobs.ts";
import { launch } from "./lanes.ts";
import { requireRevocation, revocationsInForce } from "./revocations.ts";
import { type Member, memberNamed, settleMembership } from "./roster.ts";
import { addTally } from "./tally.ts";
import { requireTemplate } from "./templates.ts";
import type { Change, Confirmation, Delivery } from "./wire.ts";

/** Characters of a tenant's reason for refusing that a receipt keeps. */
const REASON_LENGTH = 1000;

function changeOf(core: Core, { kind, name }: Topic): Change {
  if (kind === "revocation") return { kind, revocation: requireRevocation(core, name) };
  if (kind === "template") return { kind, template: requireTemplate(core, name) };
  return kind === "deletion" ? { kind, by: memberNamed(core, name)?.deletedBy ?? "" } : { kind, keyId: name };
}

function send({ env }: Core, tenant: string, delivery: Delivery): Promise<Confirmation> {
  const deadline = delivery.change.kind === "revocation" ? FLEET_TIMES.answer : FLEET_TIMES.slowAnswer;
  return unwrap(async () => (await env.TENANT.getByName(tenant).receive(delivery)) as Returned<Confirmation>, deadline);
}

function confirm(core: Core, job: Job, member: Member, confirmation: Confirmation): void {
  const { absent, unrelated, unfinished, ...counted } = confirmation;
  const { name, ticket, templates } = member;
  addTally(job.tally, counted);
  if (unfinished) {
    Object.assign(job, { passes: 0, isOnlyRefused: false });
    return;
  }
  job.owed.delete(name);
  if (job.topic.kind === "deletion") noteErased(core, member);
  else if (absent) settleMembership(core, name, ticket, undefined);
  else if (unrelated) {
    const others = templates.filter((each) => each !== job.topic.name);
    settleMembership(core, name, ticket, others);
  } else if (job.topic.kind === "revocation" && counted.inFlight?.unconfirmed) job.unsure.set(name, counted);
}

/** Delivers to the next tenants in the queue. It returns once each has answered or outlasted its lane. */
async function step(core: Core, job: Job, limit: number): Promise<void> {
  const change = changeOf(core, job.topic);
  const unconfirmed = revocationsInForce(core).flatMap((revocation) => {
    const other = openJob(core, { kind: "revocation", name: revocation.id });
    return other && other !== job ? [{ revocation, owed: other.owed }] : [];
  });
  const isOwed = (name: string): boolean => job.owed.has(name) && openJob(core, job.topic) === job;

  const launching = launch(job.queue.splice(-limit).toReversed(), async (name) => {
    const found = memberNamed(core, name);
    // A deletion that is revived after a restart may find its tenant gone, and another under the name.
    const member = job.topic.kind === "deletion" && !found?.deletedBy ? undefined : found;
    if (!member) for (const each of [job.owed, job.refusals]) each.delete(name);
    if (!member || !isOwed(name)) return;
    const first = unconfirmed.filter(({ owed }) => owed.has(name)).map(({ revocation }) => revocation);
    const answer = await send(core, name, { to: member.id, first, change }).catch((error: Problem) => error);
    if (!isOwed(name)) return;
    job.refusals.delete(name);
    if (!(answer instanceof Problem)) confirm(core, job, member, answer);
    else if (answer.status >= 500) job.isOnlyRefused = false;
    else if (job.refusals.size < FLEET_LIMITS.detailsShown) {
      job.refusals.set(name, answer.message.slice(0, REASON_LENGTH));
    }
  });
  const answered = launching.then(({ ended }) => ended).finally(() => job.steps.delete(answered));
  job.steps.add(answered);
  await launching;
}

/** Takes one step of a job, and after the last of a pass waits for the answers and plans the next pass. */
export async function moveJob(core: Core, job: Job, limit: number = FLEET_LIMITS.tenantsPerStep): Promise<void> {
  if (job.queue.length > 0) await step(core, job, limit);
  if (job.queue.length === 0) await Promise.all(job.steps);
  if (openJob(core, job.topic) !== job || job.retryAt !== undefined) return;
  if (job.queue.length === 0 && job.steps.size === 0) {
    const longest = job.isOnlyRefused ? FLEET_TIMES.lastRetryOfRefusal : FLEET_TIMES.lastRetry;
    job.retryAt = Date.now() + Math.min(FLEET_TIMES.firstRetry * 2 ** job.passes++, longest);
  }
  saveJob(core, job);
}

/** One step for a Worker that waits for a change. Each is a request of its own, with subrequests of its own. */
export async function advance(core: Core, topic: Topic): Promise<Progress & { more: boolean }> {
  const job = openJob(core, topic);
  if (job) await moveJob(core, job);
  const current = openJob(core, topic);
  return { ...progressOf(core, topic), more: current !== undefined && current.retryAt === undefined };
}

/** The alarm's part: it takes over the jobs that no request is moving, and tries pending tenants again. */
export async function tendJobs(core: Core, now: number): Promise<number | undefined> {
  const due = openJobs(core)
    .filter(({ steps, retryAt = 0 }) => steps.size === 0 && retryAt <= now)
    .slice(0, FLEET_LIMITS.tenantsPerStep);
  for (const job of due) if (job.retryAt !== undefined) startPass(job);
  await Promise.all(due.map((job) => moveJob(core, job, Math.floor(FLEET_LIMITS.tenantsPerStep / due.length))));
  const times = openJobs(core).map(({ retryAt }) => retryAt ?? now);
  return times.length > 0 ? times.reduce((a, b) => Math.min(a, b)) : undefined;
}
