import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import type { Contender } from "./contenders.ts";
import { profiled } from "./inspector.ts";
import { after, drive } from "./load.ts";
import { format, median, percentile, sum } from "./report.ts";
import { settings } from "./settings.ts";
import type { BenchUpstream } from "./upstream.ts";

const ROUNDS = 5;
const LINUX = process.platform === "linux";

/** User and system time of a process, in milliseconds. */
export function cpuOf(pid: number) {
  if (!LINUX) return NaN;
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 13);
  return (Number(user) + Number(system)) * 10;
}

export function residentMegabytes(pid: number) {
  return LINUX ? Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) / 1000 : NaN;
}

/** One contender under load, alone. The upstream must have run exactly the calls that were answered with a result. */
export async function turn(upstream: BenchUpstream, contender: Contender, done: () => boolean) {
  const before = { calls: upstream.calls, cpu: cpuOf(contender.pid), own: cpuOf(process.pid), at: performance.now() };
  const tallies = await drive(contender.callers, done);
  const elapsed = performance.now() - before.at;
  const harness = (cpuOf(process.pid) - before.own) / elapsed;
  await contender.settle?.();

  assert.equal(upstream.calls - before.calls, sum(tallies.map(({ results }) => results)), "calls run upstream");
  const latencies = tallies.flatMap((tally) => tally.latencies);
  return {
    calls: latencies.length,
    // By connection, so that waiting for the last slow answer does not count against the rest.
    rate: sum(tallies.map(({ perSecond }) => perSecond)),
    p50: median(latencies),
    p99: percentile(latencies, 0.99),
    cpu: (cpuOf(contender.pid) - before.cpu) / latencies.length,
    harness,
  };
}

export type Figures = Awaited<ReturnType<typeof turn>>;

/** Warms each contender, then lets them take turns. Prints and returns the median of each one's rounds. */
export async function compare(upstream: BenchUpstream, contenders: Contender[]): Promise<Figures[]> {
  const run = (contender: Contender) => turn(upstream, contender, after(settings.seconds / ROUNDS));
  // A Node proxy takes about five seconds of load to reach its speed.
  for (const contender of contenders) await turn(upstream, contender, after(settings.seconds * 0.6));
  const rounds: Figures[][] = contenders.map(() => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, contender] of contenders.entries()) rounds[index].push(await run(contender));
  }

  const row = (name: string, cells: string[]) =>
    console.log(`  ${name.padEnd(32)}${cells.map((cell) => cell.padStart(12)).join("")}`);
  row("", ["calls/s", "spread %", "p50 ms", "p99 ms", "CPU ms/call", "harness %"]);
  const medians = rounds.map((each, index) => {
    const entries = Object.keys(each[0]).map((key) => [key, median(each.map((figures) => figures[key]))]);
    const figures = Object.fromEntries(entries) as Figures;
    const rates = each.map(({ rate }) => rate);
    const spread = ((Math.max(...rates) - Math.min(...rates)) / figures.rate) * 100;
    const { rate, p50, p99, cpu, harness } = figures;
    row(contenders[index].name, [rate, spread, p50, p99, cpu, harness * 100].map(format));
    return figures;
  });

  // In turns of their own, since the profiler slows what it watches.
  for (const contender of settings.profile ? contenders : []) {
    if (contender.gateway) await profiled(contender.gateway, contender.name, () => run(contender));
  }
  return medians;
}
