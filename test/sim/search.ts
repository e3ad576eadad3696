import { type Breach, breachesOf } from "./check.ts";
import { type Base, buildBase } from "./cluster.ts";
import { runHistory } from "./history.ts";
import type { Plant } from "./plants.ts";
import { loadProgram } from "./program.ts";
import { current } from "./world.ts";

export type Findings = { counts: Record<string, number>; breaches: (Breach & { seed: number })[] };

/** No plant has needed a tenth of this. */
const HISTORIES_PER_PLANT = 5000;

process.on("unhandledRejection", (error: any) => current.world.errors.push(`unhandled: ${error?.stack}`));

const program = loadProgram();
const base: Base = await buildBase(program);

export function addCounts(total: Findings["counts"], more: Findings["counts"]) {
  for (const [what, count] of Object.entries(more)) total[what] = (total[what] ?? 0) + count;
}

export async function search(firstSeed: number, histories: number) {
  const findings: Findings = { counts: {}, breaches: [] };
  for (let seed = firstSeed; seed < firstSeed + histories; seed++) {
    const history = await runHistory(program, base, seed);
    const { world, calls } = history;
    world.count("histories");
    for (const { outcome = "lost with their Worker", denial } of calls) {
      world.count(`calls: ${outcome === "revoked" && denial?.reached === "maybe" ? "cut" : outcome}`);
    }
    addCounts(findings.counts, world.counts);
    findings.breaches.push(...breachesOf(history).map((breach) => ({ ...breach, seed })));
  }
  return findings;
}

export async function replay(seed: number) {
  const history = await runHistory(program, base, seed, true);
  return { trace: history.world.trace, breaches: breachesOf(history) };
}

/** The first history that breaks the plant's promise with the plant in, and keeps it without. */
export async function hunt(plant: Plant, firstSeed: number) {
  const planted = loadProgram(plant);
  for (let seed = firstSeed; seed < firstSeed + HISTORIES_PER_PLANT; seed++) {
    const breach = breachesOf(await runHistory(planted, base, seed)).find(({ promise }) => promise === plant.promise);
    if (breach && (await search(seed, 1)).breaches.length === 0) return { ...breach, seed };
  }
  return undefined;
}
