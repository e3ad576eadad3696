import type { Follower, InFlight } from "../commit.ts";
import type { Revocation } from "../revocations/revocations.ts";
import type { Running } from "./running.ts";

/** The calls that each revocation has not had a report of. */
const unreported = new WeakMap<Revocation, Set<Running>>();

/** Counts each call in the receipt once, however many repeats wait for it and however late its report comes. */
export function followerOf(revocation: Revocation, save: () => void): Follower {
  const update = (changed: Partial<InFlight>): void => {
    revocation.inFlight = { ...revocation.inFlight, ...changed };
    save();
  };
  return (awaited) => {
    const calls = unreported.get(revocation) ?? new Set();
    if (awaited.size > 0) unreported.set(revocation, calls);
    for (const [call, reported] of awaited) {
      if (calls.has(call)) continue;
      calls.add(call);
      void reported.then((how) => {
        calls.delete(call);
        if (how === "unconfirmed") return;
        const { inFlight } = revocation;
        update({ unconfirmed: inFlight.unconfirmed - 1, ...(how !== "spared" && { [how]: inFlight[how] + 1 }) });
      });
    }
    if (calls.size !== revocation.inFlight.unconfirmed) update({ unconfirmed: calls.size });
  };
}
