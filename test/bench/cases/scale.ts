import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { compare, cpuOf, residentMegabytes, turn } from "../compare.ts";
import { benchGateway, callgate, deskConfig, times, type Contender } from "../contenders.ts";
import { inspect, profiled } from "../inspector.ts";
import { after } from "../load.ts";
import { median, report, timed } from "../report.ts";
import { scaled } from "../settings.ts";
import type { BenchUpstream } from "../upstream.ts";

/** Ten times the work may cost ten times as much, with a fifth more for noise. */
export const LINEAR = { under: 12 };

/** Grants of each common shape, none of which is the one that lets the benchmark's calls through. */
const otherGrants = (count: number) =>
  Array.from({ length: count }, (_, index) => ({
    server: "desk",
    ...[
      { user: `other-${index}` },
      { group: `team-${index}`, tool: "*" },
      { tool: `lookup_${index}*` },
      { agent: `bot-${index}`, tool: "echo", when: "args.n > 0" },
    ][index % 4],
  }));

export async function rules(upstream: BenchUpstream) {
  const gateway = await benchGateway();
  const [grants, revocations] = [scaled(1000), scaled(10_000)];
  const plain = await callgate(upstream, {}, { gateway, name: "one grant" });
  const loaded = await callgate(upstream, {}, { gateway, name: "many rules", grants: otherGrants(grants) });
  const selector = (index: number) =>
    [
      { user: `gone-${index}` },
      { user: `gone-${index}`, server: "desk" },
      { user: `user-${index % 64}`, server: "desk", tool: `retired_${index}` },
      { agent: `bot-${index}` },
    ][index % 4];
  const took = await timed(() =>
    times(revocations, (index) => loaded.admin.revoke({ ...selector(index), force: true })),
  );
  report("making each revocation", took / revocations, "ms");
  const [few, many] = await compare(upstream, [plain, loaded]);
  const cost = (1 - many.rate / few.rate) * 100;
  report(`throughput lost to ${revocations} revocations and ${grants} grants`, cost, "%", { under: 10 });
}

/** The median time to the last byte of a list, leaving out the benchmark's own parsing of it. */
async function timeList({ callers: [{ agent }] }: Contender, tools: number) {
  const message = agent.message("tools/list");
  const request = { method: "POST", headers: agent.headersFor(message), body: JSON.stringify(message) };
  const waits: number[] = [];
  while (waits.length < 40) {
    let body;
    waits.push(await timed(async () => (body = await (await fetch(agent.url, request)).arrayBuffer())));
    assert.equal(JSON.parse(Buffer.from(body).toString()).result.tools.length, tools);
  }
  return median(waits);
}

export async function list(upstream: BenchUpstream) {
  const ours = await callgate(upstream, { tools: 1000, connections: 1 });
  const took = await profiled(ours.gateway, "callgate", () => timeList(ours, 1000));
  report("a list of 1,000 tools, at the median", took, "ms", { under: 20 });
}

export async function growth(upstream: BenchUpstream) {
  async function sized(size: number) {
    const gateway = await benchGateway();
    const empty = residentMegabytes(gateway.pid);
    const tools = Math.max(4, size);
    let ours;
    const setUp = await timed(async () => {
      ours = await callgate(upstream, { tools }, { gateway, name: `${size} of each`, grants: otherGrants(size) });
      await times(size * 5, (index) => ours.admin.key({ user: `other-${index}` }));
    });
    const listing = await timeList(ours, tools);
    return { ours, setUp, listing, memory: residentMegabytes(gateway.pid) - empty };
  }
  const [one, ten] = [await sized(scaled(200)), await sized(scaled(200) * 10)];
  const [few, many] = await compare(upstream, [one.ours, ten.ours]);
  report("10x the tools, grants and users: time per call", few.rate / many.rate, "x", LINEAR);
  report("10x the tools, grants and users: time to list", ten.listing / one.listing, "x", LINEAR);
  report("10x the tools, grants and users: time to set up", ten.setUp / one.setUp, "x", LINEAR);
  report("10x the tools, grants and users: resident memory added", ten.memory / one.memory, "x", LINEAR);
}

export async function tenants(upstream: BenchUpstream) {
  async function fleetOf(count: number) {
    const gateway = await benchGateway({ inspect: true });
    const each = await times(count, () => callgate(upstream, { connections: 200 / count }, { gateway }));
    const settle = () => times(count, (index) => each[index].settle());
    return { ...each[0], name: `tenants: ${count}`, callers: each.flatMap(({ callers }) => callers), settle };
  }
  const fleets = [await fleetOf(1), await fleetOf(10), await fleetOf(100)];
  const [one, ten, hundred] = await compare(upstream, fleets);
  const heaps: number[] = [];
  for (const each of fleets) {
    // A moment of load first, so that every tenant is open.
    await turn(upstream, each, after(0.2));
    const inspector = await inspect(each.gateway);
    heaps.push(await inspector.heapMegabytes());
    inspector.close();
    report(`live heap, ${each.name}`, heaps.at(-1)!, "MB", { under: 128 });
  }
  report("100 tenants / 1: time per call", one.rate / hundred.rate, "x");
  report("100 tenants / 10: time per call", ten.rate / hundred.rate, "x", LINEAR);
  report("100 tenants / 10: memory", heaps[2] / heaps[1], "x", LINEAR);
}

/** A second after a change, each tenant writes it to D1. In one workerd, that slows a fan-out that is still going on. */
const AFTERMATH_MS = 5000;

export async function fleet(upstream: BenchUpstream) {
  const gateway = await benchGateway();
  let size = 0;

  async function revokeAcross(count: number, tool: string) {
    await times(count - size, (index) => gateway.tenant(`t${size + index}`).configure(deskConfig(upstream)));
    size = count;
    // Most tenants of a fleet are asleep. Without this, the small fleet would be awake and the large one not.
    await gateway.restart();
    const agent = await gateway.tenant(`t${count - 1}`).agent();
    assert.equal((await agent.call(`desk__${tool}`, { n: 1 })).denial, undefined);
    await sleep(AFTERMATH_MS);
    const [late, before] = [after(600), cpuOf(gateway.pid)];
    const took = await profiled(gateway, `${count} tenants`, () =>
      timed(async () => {
        let answer = await gateway.request("POST", "/admin/revocations", { server: "desk", tool });
        assert(answer.status < 300, answer.text);
        while (answer.body.tenants.confirmed < count) {
          assert(!late(), `Not every tenant confirmed: ${answer.text.slice(0, 500)}`);
          await sleep(50);
          answer = await gateway.request("GET", `/admin/revocations/${answer.body.id}`);
        }
      }),
    );
    assert.equal((await agent.call(`desk__${tool}`, { n: 2 })).denial?.code, "revoked");
    await sleep(AFTERMATH_MS);
    return { took, cpu: cpuOf(gateway.pid) - before };
  }

  const [few, many] = [scaled(200), scaled(5000)];
  const first = await revokeAcross(few, "echo");
  report(`a fleet revocation of ${few} tenants`, first.took, "ms", { under: 2000 });
  const second = await revokeAcross(many, "slow");
  report(`a fleet revocation of ${many} tenants`, second.took, "ms");
  const perTenant = (key: string) => second[key] / many / (first[key] / few);
  report(`time per tenant, ${many} / ${few}`, perTenant("took"), "x", { under: LINEAR.under / 10 });
  report(`CPU per tenant with its audit write, ${many} / ${few}`, perTenant("cpu"), "x", { under: LINEAR.under / 10 });
}
