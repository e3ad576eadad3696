import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { ERAS } from "../../support/index.ts";
import { compare, turn } from "../compare.ts";
import {
  bare,
  benchGateway,
  callgate,
  type Contender,
  deskConfig,
  reader,
  times,
  type Workload,
} from "../contenders.ts";
import { profiled } from "../inspector.ts";
import { after, drive, type Caller } from "../load.ts";
import { median, percentile, report, sum, timed } from "../report.ts";
import { scaled, settings } from "../settings.ts";
import { SLOW_MS, type BenchUpstream } from "../upstream.ts";

const SLOW_LOAD: Workload = { tool: "slow", connections: 500, isolates: 3 };

export async function slow(upstream: BenchUpstream) {
  const contenders: Contender[] = [];
  for (const start of [bare, reader, callgate]) contenders.push(await start(upstream, SLOW_LOAD));
  const [floor, least, ours] = await compare(upstream, contenders);
  report("slow upstream: reader / bare", least.rate / floor.rate, "x");
  report("slow upstream: callgate / bare", ours.rate / floor.rate, "x", { atLeast: 0.9 });

  const gateway = await benchGateway({ isolates: 3, instrumented: true });
  const counted = await callgate(upstream, SLOW_LOAD, { gateway });
  await turn(upstream, counted, after(0));
  const before = await gateway.usage();
  const { calls } = await turn(upstream, counted, after(settings.seconds / 2));
  const requests = (await gateway.usage()).objectRequests - before.objectRequests;
  report("slow upstream: object requests per call", requests / calls, "", { under: 0.5 });
}

/** Revokes and restores one of `users` after another while the callers run, and reports the acknowledgements. */
async function revokeUnderLoad(admin, callers: Caller[], users: number, label: string) {
  // Long enough for several hundred, so that the 99th percentile is not simply the worst.
  const done = after(settings.seconds * 3);
  const waits: number[] = [];
  const inFlight = { cut: 0, unconfirmed: 0 };
  async function revokeInTurn() {
    await sleep(SLOW_MS);
    do {
      let receipt;
      const user = `user-${waits.length % users}`;
      waits.push(await timed(async () => (receipt = await admin.revoke({ user }))));
      inFlight.cut += receipt.inFlight.cut;
      inFlight.unconfirmed += receipt.inFlight.unconfirmed;
      await admin.lift(receipt.id);
      await sleep(10);
    } while (!done());
  }
  const exposed = callers.map((caller, index) => (index < users ? { ...caller, expect: "either" as const } : caller));
  await Promise.all([drive(exposed, done), revokeInTurn()]);
  report(`${label}: median of ${waits.length}`, median(waits), "ms");
  report(`${label}: p99`, percentile(waits, 0.99), "ms", { under: 100 });
  report(`${label}: calls cut`, inFlight.cut, "");
  report(`${label}: calls unconfirmed`, inFlight.unconfirmed, "", { under: 1 });
}

export async function revoke(upstream: BenchUpstream) {
  const ours = await callgate(upstream, SLOW_LOAD);
  await turn(upstream, ours, after(settings.seconds / 3));
  const { gateway, admin, callers } = ours;
  await profiled(gateway, "callgate", () => revokeUnderLoad(admin, callers, callers.length, "revocation under load"));
  // The whole load saturates the one workerd that stands in for three isolates, the object and D1.
  const half = callers.slice(0, callers.length / 2);
  await revokeUnderLoad(admin, half, half.length, "revocation under half the load");
}

export async function refused(upstream: BenchUpstream) {
  const ours = await callgate(upstream, { connections: 65 });
  const others = ours.callers.slice(0, 64);
  await ours.admin.revoke({ user: "user-64" });
  const retrying: Caller[] = Array(64).fill({ ...ours.callers[64], expect: "revoked" });
  const [allowed, refusals] = await compare(upstream, [
    { ...ours, name: "allowed", callers: others },
    { ...ours, name: "refused", callers: retrying },
  ]);
  report("refused / allowed", refusals.rate / allowed.rate, "x", { atLeast: 1 });

  const bystanders = others.slice(0, 8);
  async function bystanderCalls(neighbours: Caller[]) {
    const tallies = await drive([...bystanders, ...neighbours.slice(8)], after(settings.seconds / 2));
    await ours.settle();
    return sum(tallies.slice(0, 8).map(({ results }) => results));
  }
  const share = (await bystanderCalls(retrying)) / (await bystanderCalls(others));
  report("8 users' calls beside 56 refused / beside 56 allowed", share, "x", { atLeast: 0.9 });
  await revokeUnderLoad(ours.admin, [...bystanders, ...retrying], 8, "revocation beside retries");
}

export async function streams(upstream: BenchUpstream) {
  const gateway = await benchGateway({ isolates: 3 });
  const admin = gateway.tenant();
  await admin.configure(deskConfig(upstream));
  const open = await times(scaled(1000), async (index) => {
    const agent = await admin.agent({ user: `user-${index}` }, { era: ERAS[index % 2], isolate: index % 3 });
    const stream = await agent.listen();
    assert.equal(stream.status, 200);
    return stream;
  });

  /** From sending the change until the last stream has heard of it. */
  async function broadcast(change: () => Promise<unknown>) {
    for (const stream of open) stream.messages.length = 0;
    const late = after(30);
    async function allHeard() {
      for (const stream of open) {
        while (stream.received("notifications/tools/list_changed").length === 0) {
          assert(!late(), "A stream never heard of the change");
          await sleep(1);
        }
      }
    }
    return (await Promise.all([timed(allHeard), change()]))[0];
  }

  const waits: number[] = [];
  await profiled(gateway, "callgate", async () => {
    while (waits.length < 5) {
      let receipt;
      waits.push(await broadcast(async () => (receipt = await admin.revoke({ server: "desk", tool: "echo" }))));
      await broadcast(() => admin.lift(receipt.id));
    }
  });
  report(`${open.length} streams hear of a revocation: median of 5`, median(waits), "ms");
  report(`${open.length} streams hear of a revocation: worst`, Math.max(...waits), "ms", { under: 250 });
}
