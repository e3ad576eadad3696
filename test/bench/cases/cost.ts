import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { loadBundle } from "../../../src/cli/bundle.ts";
import { turn } from "../compare.ts";
import { benchGateway, callgate } from "../contenders.ts";
import { after } from "../load.ts";
import { median, report, timed } from "../report.ts";
import { settings } from "../settings.ts";
import type { BenchUpstream } from "../upstream.ts";

/** Long enough for all the alarms that one call leads to. */
const QUIET_MS = 10_000;

export async function cold(upstream: BenchUpstream) {
  const { script } = await loadBundle();
  report("bundle", Buffer.byteLength(script) / 1024, "KiB");
  report("bundle, gzipped", gzipSync(script).length / 1024, "KiB");

  const { gateway, callers } = await callgate(upstream, { connections: 1, era: "modern" });
  const crowded = await benchGateway({ isolates: 11 });
  const [alone, eleven, firstCall]: number[][] = [[], [], []];
  while (alone.length < 3) {
    await Promise.all([gateway.kill(), crowded.kill()]);
    eleven.push(await timed(() => crowded.restart()));
    alone.push(await timed(() => gateway.restart()));
    const call = async () =>
      assert.equal((await callers[0].agent.call("desk__echo", { n: 1 })).result?.content[0].text, "echo 1");
    firstCall.push(await timed(call));
  }
  report("starting workerd with the gateway", median(alone), "ms");
  // workerd loads every isolate before it listens, so one isolate's share shows only as a difference.
  report("loading the bundle in one more isolate", (median(eleven) - median(alone)) / 10, "ms");
  report("first call to a cold isolate and a cold object", median(firstCall), "ms");
}

export async function cost(upstream: BenchUpstream) {
  const gateway = await benchGateway({ instrumented: true });
  async function count(label: string, work: () => Promise<{ calls: number; cpu?: number }>) {
    const before = await gateway.usage();
    const { calls, cpu } = await work();
    const used = await gateway.usage();
    const perCall = (key: string) => (used[key] - before[key]) / calls;
    console.log(`  Per call, ${label}`);
    if (cpu) report("CPU of all workerd: Worker, object and D1", cpu, "ms");
    report("object requests", perCall("objectRequests"), "");
    report("alarms, each a request and a row", perCall("alarms"), "");
    report("rows written by the object's SQL", perCall("objectRows"), "");
    report("rows written in D1", perCall("d1Rows"), "");
  }

  const [{ agent }] = (await callgate(upstream, { connections: 1 }, { gateway })).callers;
  async function seldom(calls: number) {
    for (let n = 0; n < calls; n++) {
      assert.equal((await agent.call("desk__slow", { n })).result?.content[0].text, `slow ${n}`);
      await sleep(QUIET_MS);
    }
    return { calls };
  }
  await seldom(1);
  await count("a 200 ms call now and then", () => seldom(2));

  for (const connections of [1, 64]) {
    const ours = await callgate(upstream, { connections }, { gateway });
    await turn(upstream, ours, after(settings.seconds / 3));
    await count(`${connections} at a time`, () => turn(upstream, ours, after(settings.seconds)));
  }
}
