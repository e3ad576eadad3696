import type { Env } from "../env.ts";
import type { State } from "../policy/call.ts";
import type { Config } from "../policy/config.ts";
import { TIMES } from "../policy/limits.ts";
import { type Storage, table } from "./store.ts";

export interface Meta {
  name: string;
  /** New each time that a tenant is made, so that one made again under an old name inherits nothing. */
  id: string;
  /** Counts the changes. */
  revision: number;
  /** The gateway's origin when the config was last saved, for links that no request is there to complete. */
  origin: string;
  /** Set from the moment that a deletion is committed until the storage is gone. */
  deleted?: boolean;
}

/** One tenant, open in its Durable Object. */
export interface Core extends Storage {
  ctx: DurableObjectState;
  env: Env;
  meta: Meta;
  /** The config in force, with any template applied. */
  config: Config;
  state: State;
}

export const metas = table<Meta>("meta");

/** Gives a module memory of its own in each open tenant, loaded when it is first used. */
export function perTenant<T>(load: (core: Core) => T): (core: Core) => T {
  const loaded = new WeakMap<Core, T>();
  return (core) => {
    let value = loaded.get(core);
    if (value === undefined) loaded.set(core, (value = load(core)));
    return value;
  };
}

/**
 * Writes something, so that the answer of this turn leaves only if this instance is still the
 * tenant's one. An instance that was replaced can go on answering from memory, but it cannot confirm a write.
 */
export function fence(core: Core): void {
  metas.put(core, [], core.meta);
}

const alarms = perTenant(() => ({ at: Infinity, known: false }));

/** Makes sure that the alarm rings no later than `at`. Each ring works out the next from storage. */
export function ringBy(core: Core, at: number): void {
  const alarm = alarms(core);
  // A freshly opened tenant does not know its alarm, and must not put off one that is due sooner.
  const by = alarm.known ? at : Math.min(at, Date.now() + TIMES.drain);
  if (by >= alarm.at) return;
  alarm.at = by;
  void core.ctx.storage.setAlarm(by);
}

export function alarmRang(core: Core): void {
  Object.assign(alarms(core), { at: Infinity, known: true });
}

/** Runs `work` once for all who ask under one key while it is under way. */
export function once<T>(flights: Map<string, Promise<T>>, key: string, work: () => Promise<T>): Promise<T> {
  let flight = flights.get(key);
  if (!flight) {
    flight = work().finally(() => flights.delete(key));
    flights.set(key, flight);
  }
  return flight;
}

/** Waits for `work`, but no longer than `milliseconds`, and leaves no timer behind to keep the object awake. */
export async function within<T>(milliseconds: number, work: Promise<T>): Promise<T | undefined> {
  const { promise: late, resolve } = Promise.withResolvers<undefined>();
  const timer = setTimeout(() => resolve(undefined), milliseconds);
  try {
    return await Promise.race([work, late]);
  } finally {
    clearTimeout(timer);
  }
}
