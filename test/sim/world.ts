import { AsyncLocalStorage } from "node:async_hooks";

/** Whatever runs code: a Worker's request, an instance of the object, or the world outside. A dead one has no timers or I/O. */
export type Actor = {
  name: string;
  dead?: boolean;
  /** How far its clock is off. */
  skew?: number;
  /** Holds back a message of its own until it may leave. */
  gate?: (leave: () => void) => void;
};

type Task = { at: number; actor: Actor; run?: () => void };

export type World = ReturnType<typeof createWorld>;
/** A place in a history. `step` orders what happens within one millisecond. */
export type Moment = { at: number; step: number };

export const OUTSIDE: Actor = { name: "outside" };
const actors = new AsyncLocalStorage<Actor>();

export const NEVER: Moment = { at: Infinity, step: Infinity };

/** Mulberry32, which is enough to pick faults. */
export function createDice(seed: number) {
  let state = Math.imul(seed, 0x9e3779b1);
  function random() {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  }
  const upTo = (most: number) => Math.floor(random() * (most + 1));
  return {
    random,
    upTo,
    chance: (odds: number) => random() < odds,
    pick: <T>(choices: readonly T[]) => choices[upTo(choices.length - 1)],
  };
}

/**
 * A virtual clock and its queue. One task runs at a time, and then every promise that it settled, so
 * the seed alone decides the order.
 */
export function createWorld(seed: number, start: number) {
  /** The next task is last. */
  const queue: Task[] = [];
  const world = {
    ...createDice(seed),
    start,
    now: start,
    step: 0,
    /** Whose code is running. */
    get actor() {
      return actors.getStore() ?? OUTSIDE;
    },
    trace: [] as string[],
    /** Errors that the code under test logged or left unhandled. */
    errors: [] as string[],
    counts: {} as Record<string, number>,
    fetch: undefined as unknown as (url: string, init: any) => Promise<Response>,

    moment: (): Moment => ({ at: world.now, step: ++world.step }),
    note: (text: string) => void world.trace.push(`${world.now - start} ${world.actor.name}: ${text}`),
    count: (what: string) => void (world.counts[what] = (world.counts[what] ?? 0) + 1),

    after(delay: number, actor: Actor, run: () => void) {
      const task: Task = { at: world.now + Math.max(0, Math.ceil(delay)), actor, run };
      queue.splice(queue.findLastIndex(({ at }) => at > task.at) + 1, 0, task);
      return task;
    },
    sleep: (delay: number) => new Promise<void>((resolve) => world.after(delay, world.actor, resolve)),
    /** Lets a message out of the actor that is running. */
    emit: (leave: () => void) => (world.actor.gate ? world.actor.gate(leave) : leave()),

    async runUntil(end: number) {
      current.world = world;
      while (queue.length > 0 && queue.at(-1)!.at <= end) {
        const { at, actor, run } = queue.pop()!;
        if (!run || actor.dead) continue;
        world.now = at;
        actors.run(actor, run);
        await new Promise(setImmediate);
      }
      world.now = end;
    },
  };
  return world;
}

/** The world that the globals of the code under test belong to. */
export const current = { world: undefined as any };
