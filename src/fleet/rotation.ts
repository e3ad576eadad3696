import { reseal } from "../tenant/config/reseal.ts";
import type { Core } from "../tenant/core.ts";
import { changeFleet } from "./change.ts";
import { openJob, resumeJob, saveJob, startJob, type Topic } from "./jobs.ts";
import { addTally } from "./tally.ts";

/** Puts the templates' secrets under the first key, and starts the job that has each tenant do the same. */
export function rotateKey(core: Core, keyId: string, by: string): void {
  const topic: Topic = { kind: "reseal", name: keyId };
  if (openJob(core, topic)) return resumeJob(core, topic);
  const counts = reseal(core, keyId);
  changeFleet(core, { action: "encryption.rotate", by }, () => {
    const job = startJob(core, topic);
    addTally(job.tally, counts);
    saveJob(core, job);
  });
}
