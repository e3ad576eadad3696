import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const stops: (() => unknown)[] = [];

/** Everything that the helpers start is stopped when its test file ends, so tests need no teardown. */
export function onStop(stop: () => unknown) {
  stops.push(stop);
}

export async function stopAll() {
  while (stops.length > 0) await stops.pop()!();
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "callgate-"));
  onStop(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
