import { execFile } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { PLANTS } from "./plants.ts";

/** In a process of its own, since a dead Worker leaves promises behind that vitest would report. */
function sim(...options: string[]) {
  return new Promise<{ passed: boolean; output: string }>((resolve) => {
    execFile(process.execPath, [join(import.meta.dirname, "main.ts"), ...options], (error, stdout, stderr) =>
      resolve({ passed: !error, output: stdout + stderr }),
    );
  });
}

test("every promise holds in a few histories, which between them meet every fault", async () => {
  const { passed, output } = await sim("--histories", "150");

  expect(output).toContain("Every promise held.");
  expect(passed).toBe(true);
  for (const met of ["lost messages", "repeated messages", "object resets", "replaced objects", "dead Workers"])
    expect(output).toContain(met);
  for (const met of ["partitions", "failed D1 writes", "calls: ok", "calls: cut"]) expect(output).toContain(met);
}, 180_000);

test("a bug planted against each promise is caught", async () => {
  const { passed, output } = await sim("--plants");

  expect(output).not.toMatch(/MISSED|no longer fits/);
  expect(output.match(/caught at seed/g)).toHaveLength(PLANTS.length);
  expect(new Set(PLANTS.map(({ promise }) => promise))).toEqual(new Set(["P1", "P2", "P3", "P4", "P5", "P6"]));
  expect(passed).toBe(true);
}, 180_000);
