import { logError } from "../log.ts";
import { TIMES } from "../policy/limits.ts";
import { alarmRang, type Core, ringBy } from "./core.ts";
import { tendSinks } from "./delivery.ts";
import { tendAudit } from "./drain.ts";
import { retryReads } from "./refresh.ts";
import { expireRevocations } from "./revocations.ts";
import { tendCalls } from "./running.ts";
import { sweep } from "./store.ts";
import { tally } from "./tally.ts";
import { retryTeardowns } from "./teardown.ts";

/** Does what is due, and says when it next has work, if ever. */
type Job = (core: Core, now: number) => number | undefined | void | Promise<number | undefined>;

const JOBS: Job[] = [expireRevocations, retryReads, retryTeardowns, tendCalls, tally, tendSinks, tendAudit, sweep];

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
