import { recent } from "../policy/cache.ts";
import { Problem } from "../policy/problem.ts";

export interface Read<T> {
  value: T;
  /** When it was begun: by the clock, and in the order of `tick`. */
  at: number;
  tick: number;
}

export interface Reading<T> {
  /** Whether a read that has already ended will do. */
  accepts(read: Read<T>): boolean;
  load(): Promise<T>;
}

interface Slot<T> {
  last?: Read<T>;
  failure?: { error: unknown; until: number };
  nextAt: number;
}

const POLL_MS = 10;

let ticks = 0;

/** Orders what happens in this isolate, whose clock stands still between I/O. */
export function tick(): number {
  return ++ticks;
}

/**
 * Lets the requests in an isolate share reads, of which at most one a key begins every `gapMs`. Those that must wait
 * look again on timers of their own, because a promise that belongs to a cancelled request would never settle.
 */
export function sharedReads<T>(
  gapMs: number,
  deadlineMs: number,
): (key: string, reading: Reading<T>) => Promise<Read<T>> {
  const slots = recent<Slot<T>>(2000);

  async function read(slot: Slot<T>, reading: Reading<T>): Promise<Read<T>> {
    const begun = { at: Date.now(), tick: tick() };
    slot.nextAt = begun.at + gapMs;
    try {
      const ended = { ...begun, value: await reading.load() };
      if (ended.tick > (slot.last?.tick ?? 0)) slot.last = ended;
      return ended;
    } catch (error) {
      slot.failure = { error, until: Date.now() + gapMs };
      throw error;
    }
  }

  return async (key, reading) => {
    const slot = slots.get(key) ?? { nextAt: 0 };
    slots.set(key, slot);
    const deadline = Date.now() + deadlineMs;
    for (let now = Date.now(); now < deadline; now = Date.now()) {
      if (slot.last && reading.accepts(slot.last)) return slot.last;
      if (slot.failure && now < slot.failure.until) throw slot.failure.error;
      if (now >= slot.nextAt) return read(slot, reading);
      await scheduler.wait(POLL_MS);
    }
    throw new Problem(503, "What is needed to check the token did not arrive in time.");
  };
}
