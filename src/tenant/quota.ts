import { LRUCache } from "lru-cache";
import type { Caller } from "../policy/caller.ts";
import type { LimitRule } from "../policy/policy.ts";
import { type Core, perTenant } from "./core.ts";
import { type Key, sortable, table } from "./store.ts";

/** The calls that one allowance has let through in its window, oldest first, by the millisecond. */
interface Window {
  key: Key;
  windowMs: number;
  moments: { at: number; calls: number }[];
  /** Moments before this index have left the window. */
  first: number;
  total: number;
}

const spent = table<number>("spent");

const memoryOf = perTenant(() => ({
  windows: new LRUCache<string, Window>({ max: 20_000 }),
  /** What this turn has changed. A batch of calls costs one write for each allowance. */
  unsaved: new Map<Window["moments"][number], Window>(),
}));

function windowOf(core: Core, limit: LimitRule, caller: Caller, now: number): Window {
  // Callers that name no agent have nothing in common, so each user counts alone.
  const agent = caller.agent === undefined ? `user:${caller.user}` : `agent:${caller.agent}`;
  const key = [limit.counter, { user: caller.user, agent, tenant: "" }[limit.per]];
  const { windows } = memoryOf(core);
  let window = windows.get(key.join("/"));
  if (!window) {
    const moments = Array.from(spent.entries(core, key), ([[, , at], calls]) => ({ at: Number(at), calls }));
    const total = moments.reduce((sum, { calls }) => sum + calls, 0);
    windows.set(key.join("/"), (window = { key, windowMs: limit.windowMs, moments, first: 0, total }));
  }
  for (let oldest; (oldest = window.moments[window.first]) && oldest.at + window.windowMs <= now; window.first++) {
    window.total -= oldest.calls;
  }
  if (window.first * 2 > window.moments.length) {
    window.moments = window.moments.slice(window.first);
    window.first = 0;
  }
  return window;
}

/** The window slides, so that no span of its length ever holds more than `calls`. */
export function quotaWait(core: Core, limit: LimitRule, caller: Caller, now: number): number {
  const { moments, first, total, windowMs } = windowOf(core, limit, caller, now);
  let left = total;
  let wait = 0;
  for (let index = first, moment; left >= limit.calls && (moment = moments[index]); index++) {
    left -= moment.calls;
    wait = moment.at + windowMs - now;
  }
  return wait;
}

/** Counts a call made `at` that time, or with `calls` of -1 gives it back. `saveQuota` must follow in the same turn. */
export function spendQuota(core: Core, limit: LimitRule, caller: Caller, at: number, calls: 1 | -1): void {
  const window = windowOf(core, limit, caller, Date.now());
  const index = window.moments.findLastIndex((moment) => moment.at <= at);
  let moment = index >= window.first ? window.moments[index] : undefined;
  if (moment?.at !== at) {
    if (calls < 0) return;
    window.moments.splice(Math.max(index + 1, window.first), 0, (moment = { at, calls: 0 }));
  }
  moment.calls += calls;
  window.total += calls;
  memoryOf(core).unsaved.set(moment, window);
}

export function saveQuota(core: Core): void {
  const { unsaved } = memoryOf(core);
  for (const [{ at, calls }, { key, windowMs }] of unsaved)
    spent.put(core, [...key, sortable(at)], calls, at + windowMs);
  unsaved.clear();
}
