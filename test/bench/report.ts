type Target = { atLeast: number } | { under: number };

export const missed: string[] = [];

export function percentile(values: number[], fraction: number) {
  return Float64Array.from(values).sort()[Math.min(values.length - 1, Math.floor(values.length * fraction))];
}

export const median = (values: number[]) => percentile(values, 0.5);
export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

export function format(value: number) {
  if (Number.isNaN(value)) return "n/a";
  return value.toLocaleString("en", { maximumFractionDigits: value >= 100 ? 0 : value >= 10 ? 1 : 2 });
}

/** Prints one figure, and whether it meets its target if it has one. */
export function report(label: string, value: number, unit: string, target?: Target) {
  let verdict = "";
  if (target) {
    const met = "under" in target ? value < target.under : value >= target.atLeast;
    const goal = "under" in target ? `under ${format(target.under)}` : `at least ${format(target.atLeast)}`;
    verdict = `${met ? "met   " : "MISSED"}  ${goal}`;
    if (!met) missed.push(`${label}: ${format(value)} ${unit}, against ${goal}`);
  }
  console.log(`  ${label.padEnd(58)}${format(value).padStart(10)} ${unit.padEnd(9)}${verdict}`.trimEnd());
}

/** How many milliseconds `work` takes. */
export async function timed(work: () => Promise<unknown>) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}
