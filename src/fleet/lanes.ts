import { FLEET_LIMITS, FLEET_TIMES } from "../policy/limits.ts";
import { within } from "../tenant/core.ts";

/**
 * Starts `work` for every item, a bounded number at a time. Work that hangs is left running and loses its
 * lane, so that it cannot starve the rest. It resolves once all have started, with a promise for their end.
 */
export async function launch<T>(
  items: readonly T[],
  work: (item: T) => Promise<void>,
): Promise<{ ended: Promise<unknown> }> {
  const queue = items.values();
  const started: Promise<void>[] = [];
  const lanes = Array.from({ length: Math.min(items.length, FLEET_LIMITS.lanes) }, async () => {
    for (const item of queue) {
      const working = work(item);
      started.push(working);
      await within(FLEET_TIMES.patience, working);
    }
  });
  await Promise.all(lanes);
  return { ended: Promise.all(started) };
}
