import { purgeEvents } from "../audit/purge.ts";
import { FLEET_LIMITS, FLEET_TIMES } from "../policy/limits.ts";
import { Problem } from "../policy/problem.ts";
import type { InFlight } from "../tenant/commit.ts";
import { type Core, ringBy, within } from "../tenant/core.ts";
import { table } from "../tenant/store.ts";
import { changeFleet } from "./change.ts";
import { moveJob } from "./fan-out.ts";
import { openJob, resumeJob, startJob, type Topic } from "./jobs.ts";
import { type Member, memberNamed, removeMember, saveMember } from "./roster.ts";
import { deleteTokensOf } from "./tokens.ts";

export interface Deletion {
  /** The tenant's last revision. Null while its object has not confirmed, so that calls may still be served. */
  revision: number | null;
  inFlight: InFlight;
  /** Whether its data is gone from the object and from D1. If not, Callgate goes on by itself. */
  erased: boolean;
}

interface Purge {
  id: string;
  dueAt: number;
  /** When a purge that finds nothing is the last. */
  finalAt: number;
}

/** By tenant id: the deleted tenants that may still have events in D1. */
const purges = table<Purge>("purge");

/** The tenant's object holds nothing any more, so its name is free and only its events are left. */
export function noteErased(core: Core, { name, id }: Member): void {
  const now = Date.now();
  removeMember(core, name);
  purges.put(core, [id], { id, dueAt: now, finalAt: now + FLEET_TIMES.lastPurge });
  ringBy(core, now + FLEET_TIMES.firstRetry);
}

/** Deletes a bounded number of events, and says whether that was all of them. */
async function purgeSome(core: Core, purge: Purge): Promise<boolean> {
  const isFinal = Date.now() >= purge.finalAt;
  for (let round = 0; round < FLEET_LIMITS.purgesPerStep; round++) {
    if (await purgeEvents(core.env.AUDIT, purge.id)) continue;
    if (isFinal) purges.delete(core, [purge.id]);
    else purges.put(core, [purge.id], { ...purge, dueAt: purge.finalAt });
    return true;
  }
  return false;
}

export async function tendPurges(core: Core, now: number): Promise<number | undefined> {
  const soonest = (): Purge | undefined => purges.values(core).toSorted((a, b) => a.dueAt - b.dueAt)[0];
  const purge = soonest();
  if (purge && purge.dueAt <= now) await purgeSome(core, purge);
  return soonest()?.dueAt;
}

export async function deleteTenant(core: Core, name: string, by: string): Promise<Deletion> {
  const member = memberNamed(core, name);
  if (!member) throw new Problem(404, "There is no such tenant.");
  const topic: Topic = { kind: "deletion", name };
  resumeJob(core, topic);
  const job =
    openJob(core, topic) ??
    changeFleet(core, { action: "tenant.delete", by, details: { tenant: name, id: member.id } }, () => {
      saveMember(core, { ...member, deletedBy: by });
      deleteTokensOf(core, name);
      return startJob(core, topic);
    });
  await moveJob(core, job);

  const purge = purges.get(core, [member.id]);
  const purging = purge ? purgeSome(core, purge).catch(() => false) : Promise.resolve(false);
  const erased = (await within(FLEET_TIMES.answer, purging)) === true;
  const { revision, inFlight } = job.tally;
  return { revision: revision > 0 || job.owed.size === 0 ? revision : null, inFlight, erased };
}
