import { atomically } from "../tenant/commit.ts";
import { type Core, fence } from "../tenant/core.ts";
import { type ChangeNote, record } from "../tenant/record/journal.ts";

/** Makes a change to the fleet under the next revision, in one transaction with its record. */
export function changeFleet<T>(core: Core, note: ChangeNote, apply: (revision: number) => T): T {
  return atomically(core, () => {
    const result = apply(++core.meta.revision);
    fence(core);
    record(core, note);
    return result;
  });
}
