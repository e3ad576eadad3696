import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { loadBundle } from "../../src/cli/bundle.ts";
import { PACKAGE_ROOT } from "../../src/cli/wrangler.ts";
import type { Gateway } from "../support/index.ts";
import { sum } from "./report.ts";
import { settings } from "./settings.ts";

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
    /** The JavaScript heap and its buffers, garbage included. */
    async heapMegabytes() {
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
  await inspector.send("Profiler.setSamplingInterval", { interval: 200 });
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

function printSelfTime({ nodes, samples, timeDeltas }) {
  const frames = new Map<number, any>(nodes.map(({ id, callFrame }) => [id, callFrame]));
  const selfTime = new Map<string, number>();
  samples.forEach((id: number, index: number) => {
    const { functionName, lineNumber, url } = frames.get(id);
    const place = url ? `  ${url.split("/").at(-1)}:${lineNumber + 1}` : "";
    const name = `${functionName || "(anonymous)"}${place}`;
    selfTime.set(name, (selfTime.get(name) ?? 0) + timeDeltas[index]);
  });
  const total = sum([...selfTime.values()]);
  for (const [name, time] of [...selfTime].sort((a, b) => b[1] - a[1]).slice(0, 25)) {
    console.log(`  ${((time / total) * 100).toFixed(1).padStart(7)}%  ${name}`);
  }
  console.log();
}
