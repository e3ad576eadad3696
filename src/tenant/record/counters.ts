import { isTrouble } from "../../audit/formats.ts";
import { log } from "../../log.ts";
import { isRoutine } from "../../policy/events.ts";
import type { Core } from "../core.ts";
import { table } from "../store.ts";
import type { Page } from "./journal.ts";
import { queueForSinks } from "./sinks.ts";

type Counts = Record<string, number>;

/** One server's calls. */
export interface ServerCounts {
  decisions: Counts;
  outcomes: Counts;
  /** Calls by the first of `DURATION_BOUNDS_MS` that they are within, and last the slower ones. */
  durations: number[];
  totalMs: number;
}

/** All that a tenant has done. Users and tools are not counted by name, since callers could make up any number. */
export interface Counters {
  /** Under "", the calls that named no server of the config. */
  servers: [string, ServerCounts][];
  changes: Counts;
}

export const DURATION_BOUNDS_MS = [5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 300_000];

const stored = table<Counters>("counters");

export function countersOf(core: Core): Counters {
  return stored.get(core, []) ?? { servers: [], changes: {} };
}

function add(counts: Counts, key: string): void {
  counts[key] = (counts[key] ?? 0) + 1;
}

/** Counts pages and logs them: a line for each change, and one for all the calls that were refused or failed. */
function count(core: Core, pages: Page[]): void {
  const { changes, servers: before } = countersOf(core);
  const servers = new Map(before.filter(([name]) => name === "" || core.state.servers.has(name)));
  const countsOf = (server: string = ""): ServerCounts => {
    const name = core.state.servers.has(server) ? server : "";
    let counts = servers.get(name);
    if (!counts) {
      counts = { decisions: {}, outcomes: {}, durations: [...DURATION_BOUNDS_MS.map(() => 0), 0], totalMs: 0 };
      servers.set(name, counts);
    }
    return counts;
  };
  const tenant = core.meta.name;
  const trouble: Counts = {};
  for (const page of pages) {
    for (const { event } of page.calls) {
      add(countsOf(event.server).decisions, event.decision);
      if (event.decision !== "allowed") add(trouble, event.decision);
    }
    for (const { server, ending } of page.endings) {
      const { outcome, durationMs } = ending;
      const counts = countsOf(server);
      add(counts.outcomes, outcome);
      if (isTrouble(ending)) add(trouble, outcome);
      if (durationMs === undefined) continue;
      let bucket = 0;
      while (durationMs > (DURATION_BOUNDS_MS[bucket] ?? Infinity)) bucket++;
      counts.durations[bucket] = (counts.durations[bucket] ?? 0) + 1;
      counts.totalMs += durationMs;
    }
    for (const change of page.changes) {
      const { action, seq, revision, server, revocation } = change;
      add(changes, action);
      if (!isRoutine(change)) log("change", { tenant, action, seq, revision, server, revocation });
    }
  }
  if (Object.keys(trouble).length > 0) log("calls.unsuccessful", { tenant, ...trouble });
  stored.put(core, [], { servers: [...servers], changes });
}

/** Feeds the metrics, the log and the sinks. It runs in the transaction that marks the pages as tallied, so once. */
export function observe(core: Core, pages: Page[]): void {
  count(core, pages);
  queueForSinks(core, pages);
}
