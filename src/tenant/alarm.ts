import { logError } from "../log.ts";
import { TIMES } from "../policy/limits.ts";
import { tendCalls } from "./calls/running.ts";
import { retryReads } from "./catalogue/refresh.ts";
import { retryTeardowns } from "./connections/teardown.ts";
import { alarmRang, type Core, once, perTenant, ringBy, within } from "./core.ts";
import { tendSinks } from "./record/delivery.ts";
import { tendAudit } from "./record/drain.ts";
import { tally } from "./record/tally.ts";
import { expireRevocations } from "./revocations/revocations.ts";
import { sweep } from "./store.ts";

/** Does what is due, and says when it next has work, if ever. */
type Job = (core: Core, now: number) => number | undefined | void | Promise<number | undefined>;

/** No alarm rings while one is running. So a job that D1 holds up goes on by itself, and the next ring looks in on it. */
export function unawaited(job: Job): Job {
  const flightsOf = perTenant(() => new Map<string, Promise<{ due: Awaited<ReturnType<Job>> }>>());
  return async (core, now) => {
    if (flightsOf(core).size > 0) return now;
    const flight = once(flightsOf(core), "", async () => ({ due: await job(core, now) }));
    const done = await within(TIMES.drain, flight);
    return done ? done.due || undefined : now;
  };
}

const JOBS: Job[] = [
  expireRevocations,
  retryReads,
  retryTeardowns,
  tendCalls,
  tally,
  tendSinks,
  unawaited(tendAudit),
  sweep,
];

/** The platform drops an alarm that keeps throwing, so a job that fails is only put off. */
export async function ring(core: Core, jobs: readonly Job[] = JOBS): Promise<void> {
  alarmRang(core);
  for (const job of jobs) {
    try {
      const due = await job(core, Date.now());
      if (due) ringBy(core, Math.max(due, Date.now() + TIMES.drain));
    } catch (error) {
      logError("tenant.job_failed", error, core.meta.name);
      ringBy(core, Date.now() + TIMES.authority);
    }
  }
}
