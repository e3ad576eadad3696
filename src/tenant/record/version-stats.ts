import type { Endpoint } from "../../policy/policy.ts";
import type { Core } from "../core.ts";
import { sortable, table } from "../store.ts";
import type { EndingEntry } from "./journal.ts";

/** A version's calls over the last day. */
export interface VersionStats {
  calls: number;
  /** Calls that failed, were answered with a JSON-RPC error, or whose result has `isError`. */
  errors: number;
  /** Each at most 19% above the true figure. Null without calls. */
  latencyMs: { p50: number; p95: number; p99: number } | null;
}

interface Hour {
  calls: number;
  errors: number;
  /** Calls by the step of their duration. */
  steps: Record<number, number>;
}

const HOUR_MS = 3_600_000;
const HOURS_KEPT = 24;
const STEPS_PER_DOUBLING = 4;

const hours = table<Hour>("version-hour");

export function countEndings(core: Core, endings: readonly EndingEntry[]): void {
  const start = Math.floor(Date.now() / HOUR_MS) * HOUR_MS;
  for (const [name, group] of Map.groupBy(endings, ({ server, version }) => `${server}/${version}`)) {
    const key = [...name.split("/"), sortable(start)];
    const hour = hours.get(core, key) ?? { calls: 0, errors: 0, steps: {} };
    for (const { outcome, durationMs } of group.map(({ ending }) => ending)) {
      hour.calls++;
      if (outcome === "failed" || outcome === "tool_error") hour.errors++;
      if (durationMs === undefined || outcome === "cut" || outcome === "cancelled") continue;
      const step = Math.ceil(Math.log2(Math.max(durationMs, 1)) * STEPS_PER_DOUBLING);
      hour.steps[step] = (hour.steps[step] ?? 0) + 1;
    }
    hours.put(core, key, hour, start + (HOURS_KEPT + 1) * HOUR_MS);
  }
}

export function versionStats(core: Core, { server, version }: Endpoint): VersionStats {
  const day = hours.values(core, [server, version]);
  const steps = day.flatMap((hour) => Object.entries(hour.steps)).toSorted(([a], [b]) => Number(a) - Number(b));
  const timed = steps.reduce((sum, [, calls]) => sum + calls, 0);
  const percentile = (share: number): number => {
    let left = timed * share;
    const [step] = steps.find(([, calls]) => (left -= calls) <= 0) ?? [0];
    return Math.round(2 ** (Number(step) / STEPS_PER_DOUBLING));
  };
  return {
    calls: day.reduce((sum, { calls }) => sum + calls, 0),
    errors: day.reduce((sum, { errors }) => sum + errors, 0),
    latencyMs: timed === 0 ? null : { p50: percentile(0.5), p95: percentile(0.95), p99: percentile(0.99) },
  };
}
