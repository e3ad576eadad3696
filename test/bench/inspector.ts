import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { loadBundle } from "../../src/cli/bundle.ts";
import { PACKAGE_ROOT } from "../../src/cli/wrangler.ts";
import type { Gateway } from "../support/index.ts";
import { median } from "./report.ts";
import { settings } from "./settings.ts";

const SAMPLE_MICROSECONDS = 200;

/** Attaches to the first isolate, where the objects also run. */
export async function inspect(gateway: Gateway) {
  const { name } = await loadBundle();
  const socket = new WebSocket(new URL(`/core:user:${name}`, await gateway.miniflare.getInspectorURL()));
  const waiting = new Map<number, (answer: any) => void>();
  socket.addEventListener("message", ({ data }) => {
    const answer = JSON.parse(data);
    waiting.get(answer.id)?.(answer);
  });
  await once(socket, "open", { signal: AbortSignal.timeout(10_000) });

  async function send(method: string, params = {}) {
    const id = waiting.size + 1;
    socket.send(JSON.stringify({ id, method, params }));
    const { result, error } = await new Promise<any>((resolve) => waiting.set(id, resolve));
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  return {
    send,
    close: () => socket.close(),
    /** The JavaScript heap and its buffers, after a collection. */
    async heapMegabytes() {
      await send("HeapProfiler.collectGarbage");
      const { usedSize, backingStorageSize = 0 } = await send("Runtime.getHeapUsage");
      return (usedSize + backingStorageSize) / 1e6;
    },
  };
}

/** Runs `work`. Under `--profile`, also saves a CPU profile of it and prints where the time went. */
export async function profiled<T>(gateway: Gateway, label: string, work: () => Promise<T>) {
  if (!settings.profile) return work();
  const inspector = await inspect(gateway);
  await inspector.send("Profiler.enable");
  await inspector.send("Profiler.setSamplingInterval", { interval: SAMPLE_MICROSECONDS });
  await inspector.send("Profiler.start");
  const result = await work();
  const { profile } = await inspector.send("Profiler.stop");
  inspector.close();

  const folder = join(PACKAGE_ROOT, "dist", "profiles");
  const file = join(folder, `${settings.currentCase}-${label.replaceAll(/\W+/g, "-")}.cpuprofile`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(file, JSON.stringify(profile));
  console.log(`\n  Self time in ${label} (${relative(PACKAGE_ROOT, file)}; lines are of dist/worker/index.js)`);
  printSelfTime(profile);
  return result;
}

/**
 * By count of samples. workerd takes none while it is outside the isolate (in HTTP, disk writes or D1), so weighing
 * by the time between samples would charge those gaps to whichever function came next.
 */
function printSelfTime({ nodes, samples, timeDeltas, startTime, endTime }) {
  const frames = new Map<number, any>(nodes.map(({ id, callFrame }) => [id, callFrame]));
  const counts = new Map<string, number>();
  for (const id of samples) {
    const { functionName, lineNumber, url } = frames.get(id);
    const place = url ? `  ${url.split("/").at(-1)}:${lineNumber + 1}` : "";
    const name = `${functionName || "(anonymous)"}${place}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  const percent = (fraction: number) => `${(fraction * 100).toFixed(1)}%`;
  const covered = (samples.length * median(timeDeltas)) / (endTime - startTime);
  console.log(
    `  ${samples.length} samples, covering ${percent(covered)} of the time; the rest is outside the isolate.`,
  );
  for (const [name, count] of [...counts].sort((a, b) => b[1] - a[1]).slice(0, 25)) {
    console.log(`  ${percent(count / samples.length).padStart(8)}  ${name}`);
  }
  console.log();
}
