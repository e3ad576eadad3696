// Stands in for the platform around one Durable Object: its storage, its output gate and its alarm.
import type { Pool, Write } from "./database.ts";
import { type Actor, OUTSIDE, type World } from "./world.ts";

type Alarm = { at: number };
type Instance = ReturnType<ReturnType<typeof hostObject>["instance"]>;

export function hostObject(world: World, Tenant, env: object, pool: Pool, faults: { slowDisk: number }) {
  const durable: Write[] = [];
  let alarm: Alarm | undefined;
  let live: ReturnType<typeof start> | undefined;
  let started = 0;

  function start() {
    const database = pool.take();
    for (const write of durable) database.run(...write);
    /** Written, and not yet durable. */
    const pending: (Write | Alarm)[] = [];
    const held: (() => void)[] = [];
    /** How to fail each request that has not been answered. */
    const requests = new Set<() => void>();
    let isFlushing = false;
    const actor: Actor = {
      name: `object${++started}`,
      dead: false,
      gate: (leave) => (isFlushing ? held.push(leave) : leave()),
    };

    function persist() {
      for (const write of pending.splice(0)) {
        if (Array.isArray(write)) durable.push(write);
        else arm((alarm = write));
      }
    }

    function write(entry: Write | Alarm) {
      pending.push(entry);
      if (isFlushing) return;
      isFlushing = true;
      world.after(world.upTo(world.chance(faults.slowDisk) ? 1500 : 4), actor, () => {
        if (live !== self) return stop();
        persist();
        isFlushing = false;
        for (const leave of held.splice(0)) leave();
      });
    }

    function stop() {
      actor.dead = true;
      for (const fail of requests) fail();
      requests.clear();
      if (live === self) replace();
    }

    const storage = {
      sql: {
        exec(query: string, ...values) {
          const { rows, wrote } = database.run(query, values);
          if (wrote) write([query, values]);
          return Object.assign(rows.values(), { one: () => rows[0] });
        },
      },
      transactionSync: database.transaction,
      setAlarm: async (at: number) => write({ at }),
    };
    const ctx = { storage, abort: stop, waitUntil() {}, getWebSockets: () => [] };
    const tenant = new Tenant(ctx, env);

    const self = {
      actor,
      persist,
      stop,
      isRinging: false,
      /** Either `answer` is called, once the gate lets it out, or `fail`. */
      serve(method: string, args: unknown[], answer: (value: unknown) => void, fail: () => void) {
        requests.add(fail);
        const leave = (send: () => void) => actor.gate!(() => requests.delete(fail) && send());
        world.after(0, actor, async () => {
          try {
            const value = structuredClone(await tenant[method](...args));
            leave(() => answer(value));
          } catch (error) {
            world.errors.push(`${method} threw ${(error as Error).stack}`);
            leave(fail);
          }
        });
      },
    };
    return self;
  }

  const instance = () => (live ??= start());

  /** An alarm rings at least once: it is cleared only when its handler has ended, and never runs beside itself. */
  function arm(set: Alarm, notBefore = 0) {
    world.after(Math.max(set.at - world.now, notBefore), OUTSIDE, () => {
      if (alarm !== set) return;
      const ringing = instance();
      if (ringing.isRinging) return arm(set, 500);
      ringing.isRinging = true;
      const done = () => {
        ringing.isRinging = false;
        if (alarm === set && live === ringing) alarm = undefined;
      };
      ringing.serve("alarm", [], done, () => {});
    });
  }

  function replace() {
    live = undefined;
    if (alarm) arm(alarm, 1000);
  }

  return {
    durable,
    instance,
    /** Memory and held answers are lost. The writes under way are lost too, unless they `landed` unconfirmed. */
    reset(landed: boolean) {
      if (landed) live?.persist();
      live?.stop();
    },
    /** The next request starts a new instance. The old one runs on until it tries to confirm a write. */
    supplant() {
      const old = live;
      replace();
      return old;
    },
  };
}

export type { Instance };
