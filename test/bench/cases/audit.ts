import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { turn } from "../compare.ts";
import { benchGateway, callgate } from "../contenders.ts";
import { inspect, profiled } from "../inspector.ts";
import { median, report, timed } from "../report.ts";
import { scaled } from "../settings.ts";
import type { BenchUpstream } from "../upstream.ts";
import { LINEAR } from "./scale.ts";

const NEWLINE = 10;

/** The rows come from real calls, so the full size takes minutes. */
export async function audit(upstream: BenchUpstream) {
  const gateway = await benchGateway({ inspect: true });
  const ours = await callgate(upstream, { connections: 128 }, { gateway });
  const { admin } = ours;

  // The oldest rows, and the only ones of their kind: without an index, finding them reads the whole table.
  const since = new Date().toISOString();
  await (await admin.agent({ user: "rare" })).call("desk__slow", { n: 1 });
  const until = new Date().toISOString();
  const page = Math.max(5, scaled(100));
  const queries = {
    "a busy user": [{ user: "user-7" }, page],
    "a rare user": [{ user: "rare", kind: "call" }, 1],
    "a busy tool": [{ server: "desk", tool: "echo" }, page],
    "a rare tool": [{ tool: "slow" }, 1],
    "a busy user and a rare tool": [{ user: "user-7", tool: "slow" }, 0],
    "an early span of time": [{ since, until, kind: "call" }, 1],
  } as const;

  async function timeQuery(filter: Record<string, string>, found: number) {
    const path = `/audit?${new URLSearchParams({ ...filter, limit: String(page) }).toString()}`;
    const waits: number[] = [];
    while (waits.length < 9) {
      waits.push(await timed(async () => assert.equal((await admin.ok("GET", path)).events.length, found, path)));
    }
    return median(waits);
  }

  async function exportAll(rows: number) {
    const inspector = await inspect(gateway);
    let [lines, peak, ended] = [0, 0, false];
    async function download() {
      const headers = { authorization: `Bearer ${gateway.token}` };
      const response = await fetch(`${gateway.url}/admin/tenants/${admin.name}/audit/export`, { headers });
      assert.equal(response.status, 200, "the export's status");
      for await (const chunk of response.body!) {
        for (let at = chunk.indexOf(NEWLINE); at >= 0; at = chunk.indexOf(NEWLINE, at + 1)) lines++;
      }
    }
    async function watchHeap() {
      for (; !ended; await sleep(100)) peak = Math.max(peak, await inspector.heapMegabytes());
    }
    // Twice, since collecting garbage all the time slows it down.
    const took = await timed(download);
    lines = 0;
    await Promise.all([download().finally(() => (ended = true)), watchHeap()]);
    inspector.close();
    assert(lines >= rows, `The export has ${lines} of ${rows} rows`);
    return { took, peak };
  }

  async function measureAt(rows: number) {
    await turn(upstream, ours, () => upstream.calls >= rows);
    console.log(`  At ${upstream.calls.toLocaleString("en")} calls`);
    for (const [label, [filter, found]] of Object.entries(queries)) {
      report(`query by ${label}`, await timeQuery(filter, found), "ms", { under: 50 });
    }
    const exported = await exportAll(rows);
    report("export", exported.took / 1000, "s");
    report("export: peak live heap", exported.peak, "MB", { under: 128 });
    return exported;
  }

  const tenth = Math.max(2000, scaled(100_000));
  const [one, ten] = [await measureAt(tenth), await profiled(gateway, "callgate", () => measureAt(tenth * 10))];
  report("10x the rows: time to export", ten.took / one.took, "x", LINEAR);
  report("10x the rows: peak live heap in an export", ten.peak / one.peak, "x", { under: 1.5 });
}
