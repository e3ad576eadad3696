import { LRUCache } from "lru-cache";
import type { Caller } from "../../policy/caller.ts";
import type { LimitRule } from "../../policy/policy.ts";
import { type Core, perTenant } from "../core.ts";
import { type Key, sortable, table } from "../store.ts";

/** Calls made between two times. All count as made at the later, so none leaves the window too soon. */
interface Moment {
  from: number;
  at: number;
  calls: number;
}

/** The calls that one allowance has let through in its window, oldest first. */
interface Window {
  name: string;
  key: Key;
  windowMs: number;
  moments: Moment[];
  total: number;
  unsaved: Set<Moment>;
}

/** A window keeps this many moments by the millisecond. */
const EXACT_MOMENTS = 100;
/** Past that, a moment may span this part of the window, so that a million calls take no more room than a thousand. */
const COARSE_SPAN = 1 / 1000;
/** What is kept in memory, counted in moments of about 70 bytes. */
const MOMENTS_KEPT = 200_000;
const MOMENTS_PER_WINDOW = 8;

const spent = table<Moment>("spent");

const memoryOf = perTenant(() => ({
  windows: new LRUCache<string, Window>({
    maxSize: MOMENTS_KEPT,
    sizeCalculation: ({ moments }) => MOMENTS_PER_WINDOW + moments.length,
  }),
  /** What this turn has changed. A batch of calls costs one write for each allowance. */
  changed: new Map<string, Window>(),
}));

function windowOf(core: Core, limit: LimitRule, caller: Caller, now: number): Window {
  // Callers that name no agent have nothing in common, so each user counts alone.
  const agent = caller.agent === undefined ? `user:${caller.user}` : `agent:${caller.agent}`;
  const key = [limit.counter, { user: caller.user, agent, tenant: "" }[limit.per]];
  const name = key.join("/");
  const { windows, changed } = memoryOf(core);
  let window = changed.get(name) ?? windows.get(name);
  if (!window) {
    const moments = spent.values(core, key);
    const total = moments.reduce((sum, { calls }) => sum + calls, 0);
    windows.set(name, (window = { name, key, windowMs: limit.windowMs, moments, total, unsaved: new Set() }));
  }
  for (let oldest; (oldest = window.moments[0]) && oldest.at + window.windowMs <= now; window.moments.shift()) {
    window.total -= oldest.calls;
  }
  return window;
}

/** The window slides, so that no span of its length ever holds more than `calls`. */
export function quotaWait(core: Core, limit: LimitRule, caller: Caller, now: number): number {
  const { moments, total, windowMs } = windowOf(core, limit, caller, now);
  let left = total;
  let wait = 0;
  for (let index = 0, moment; left >= limit.calls && (moment = moments[index]); index++) {
    left -= moment.calls;
    wait = moment.at + windowMs - now;
  }
  return wait;
}

function momentFor({ moments, windowMs }: Window, at: number): Moment {
  const last = moments.at(-1);
  if (last && (at <= last.at || (moments.length >= EXACT_MOMENTS && at - last.from < windowMs * COARSE_SPAN))) {
    last.at = Math.max(last.at, at);
    return last;
  }
  const moment = { from: at, at, calls: 0 };
  moments.push(moment);
  return moment;
}

/** Counts a call made `at` that time, or with `calls` of -1 gives it back. `saveQuota` must follow in the same turn. */
export function spendQuota(core: Core, limit: LimitRule, caller: Caller, at: number, calls: 1 | -1): void {
  const window = windowOf(core, limit, caller, Date.now());
  const moment = calls > 0 ? momentFor(window, at) : window.moments.findLast(({ from }) => from <= at);
  if (!moment || at > moment.at || moment.calls + calls < 0) return;
  moment.calls += calls;
  window.total += calls;
  window.unsaved.add(moment);
  memoryOf(core).changed.set(window.name, window);
}

export function saveQuota(core: Core): void {
  const { windows, changed } = memoryOf(core);
  if (changed.size === 0) return;
  for (const window of changed.values()) {
    const { name, key, windowMs, unsaved } = window;
    for (const moment of unsaved) {
      // A window's rows expire together, because each expiry wakes the tenant.
      spent.put(core, [...key, sortable(moment.from)], moment, (Math.ceil(moment.at / windowMs) + 1) * windowMs);
    }
    unsaved.clear();
    // The cache weighs an entry only when it is added.
    windows.delete(name);
    windows.set(name, window);
  }
  changed.clear();
}
