// The bindings: requests to the object and to D1, each of which can be late, lost or repeated.
import type { Database, Write } from "./database.ts";
import type { hostObject, Instance } from "./object.ts";
import { type Actor, type Moment, OUTSIDE, type World } from "./world.ts";

/** The odds of each fault, per message. */
export type Faults = { late: number; lost: number; repeated: number; slowDisk: number; d1: number; upstream: number };

export const NO_FAULTS: Faults = { late: 0, lost: 0, repeated: 0, slowDisk: 0, d1: 0, upstream: 0 };

/** Someone who asks the object. */
export type Asker = Actor & {
  /** Until then its messages vanish, in both directions. */
  cutOffUntil?: number;
  /** A replaced instance that its requests still go to. */
  stale?: Instance;
  /** When the object's answers arrived. */
  heard: Moment[];
};

/** As long as a Worker waits for the authority. */
const LATEST_MS = 5000;

const delayOf = (world: World, faults: Faults) =>
  world.upTo(world.chance(faults.late) ? world.pick([50, 1500, LATEST_MS]) : 3);

const brief = (value: unknown) => JSON.stringify(value)?.replace(/"credential":{.*?},|x{20,}/g, "");

/**
 * The TENANT binding. An operator's requests are `orderly`: each fails or is answered, and none arrives after
 * that, since no server can tell a late copy of a change from a new one.
 */
export function tenantBinding(
  world: World,
  host: ReturnType<typeof hostObject>,
  faults: Faults,
  { orderly = false, verbose = false } = {},
) {
  function request(method: string, args: unknown[]) {
    const asker = world.actor as Asker;
    const isCutOff = () => world.now < (asker.cutOffUntil ?? 0);
    const { promise, resolve, reject } = Promise.withResolvers();
    const fail = () => void world.after(delayOf(world, faults), asker, () => reject(new Error("Connection lost.")));
    const isLost = () => {
      if (!world.chance(faults.lost)) return false;
      world.count("lost messages");
      if (orderly || world.chance(0.7)) fail();
      return true;
    };
    const answer = (value: unknown) => {
      if (isLost()) return;
      world.after(delayOf(world, faults), asker, () => {
        if (isCutOff()) return;
        if (verbose) world.note(`${method} answered ${brief(value)}`);
        asker.heard.push(world.moment());
        resolve(value);
      });
    };
    const deliver = (sent: unknown[], onAnswer: typeof answer, onFailure: () => void) =>
      world.after(delayOf(world, faults), OUTSIDE, () => {
        const instance = asker.stale?.actor.dead === false ? asker.stale : host.instance();
        if (verbose) world.note(`${instance.actor.name} gets ${asker.name}'s ${method} ${brief(sent)}`);
        instance.serve(method, sent, onAnswer, onFailure);
      });

    if (asker.dead) return promise;
    if (isCutOff()) {
      if (world.chance(0.5)) fail();
      return promise;
    }
    if (!isLost()) deliver(structuredClone(args), answer, fail);
    if (!orderly && world.chance(faults.repeated)) {
      world.count("repeated messages");
      const ignore = () => {};
      deliver(structuredClone(args), ignore, ignore);
    }
    return promise;
  }

  const stub: any = new Proxy(
    {},
    {
      get:
        (_, method: string) =>
        (...args) =>
          request(method, args),
    },
  );
  return { getByName: () => stub };
}

/** The AUDIT binding. A write can fail before it is applied or after, or be applied long after it was given up on. */
export function d1Binding(world: World, database: Database, faults: Faults, applied: Write[]) {
  function execute(writes: Write[]) {
    const { actor } = world;
    const { promise, resolve, reject } = Promise.withResolvers<any[]>();
    const fault = world.chance(faults.d1) ? world.pick(["before", "after", "late"]) : undefined;
    const fail = () => world.after(2, actor, () => reject(new Error("D1_ERROR: Network connection lost.")));
    if (fault) world.count("failed D1 writes");
    world.emit(() =>
      world.after(world.upTo(fault === "late" ? 30_000 : 20), OUTSIDE, () => {
        world.note(`D1 gets ${writes.length} statements${fault ? `, fault: ${fault}` : ""}`);
        if (fault === "before") return fail();
        const results = database.transaction(() => writes.map((write) => database.run(...write).rows));
        applied.push(...writes);
        if (fault === "after") return fail();
        world.after(2, actor, () => resolve(results.map((rows) => ({ results: rows, meta: {} }))));
      }),
    );
    return promise;
  }

  return {
    prepare: (query: string) => ({ bind: (...values): Write => [query, values] }),
    batch: execute,
  };
}
