import { setTimeout as sleep } from "node:timers/promises";
import { Command, InvalidArgumentError } from "commander";
import { inspect } from "../bench/inspector.ts";
import { stopAll } from "../support/cleanup.ts";
import { ERAS, startGateway } from "../support/index.ts";
import { calls, dice, makeCall, startUnreliableUpstream } from "./traffic.ts";
import { type Ban, faultsOf } from "./verdict.ts";

const USERS = 20;
/** Killing the process also empties its heap, so that is done early, and the heap is watched for the rest. */
const KILLS_AT = [0.08, 0.16, 0.24];
const HEAP_SAMPLES = 15;
/** A call whose Worker was killed is closed as unknown well within this. */
const SETTLE_MS = 60_000;

function positive(text: string) {
  if (!(Number(text) > 0)) throw new InvalidArgumentError("Give a number above 0.");
  return Number(text);
}

const { minutes, rate } = new Command("soak")
  .option("--minutes <minutes>", "how long the load lasts", positive, 10)
  .option("--rate <calls>", "calls a second", positive, 50)
  .parse()
  .opts();

async function soak() {
  const gateway = await startGateway({ isolates: 2, inspectorPort: 0 });
  const upstreams = {
    plain: await startUnreliableUpstream({}),
    streaming: await startUnreliableUpstream({ sse: true }),
    stateful: await startUnreliableUpstream({ stateful: true }),
  };
  const servers = Object.keys(upstreams);
  const admin = gateway.tenant();
  await admin.configure({
    servers: Object.fromEntries(servers.map((name) => [name, { url: upstreams[name].url, timeoutSeconds: 5 }])),
    grants: servers.map((server) => ({ server })),
  });
  const agents = await Promise.all(
    Array.from({ length: USERS }, async (_, index) => {
      const user = `user${index}`;
      return { user, agent: await admin.agent({ user }, { era: ERAS[index % 2], isolate: index % 3 === 0 ? 1 : 0 }) };
    }),
  );

  const duration = minutes * 60_000;
  const start = performance.now();
  const elapsed = () => performance.now() - start;
  const bans: Ban[] = [];
  const heaps: number[] = [];
  const happened: string[] = [];

  /** Repeats `work` to the end. A turn that a restart breaks is simply over. */
  async function every(milliseconds: number, work: () => Promise<unknown>) {
    for (await sleep(milliseconds); elapsed() < duration; await sleep(milliseconds)) await work().catch(() => {});
  }

  async function insist<T>(request: () => Promise<T>, tries = 100): Promise<T> {
    return request().catch((error) => {
      if (tries === 1) throw error;
      return sleep(300).then(() => insist(request, tries - 1));
    });
  }

  async function load() {
    const running = new Set<Promise<unknown>>();
    for (; elapsed() < duration; await sleep(20)) {
      while (calls.length < (elapsed() / 1000) * rate && running.size < 10 * rate) {
        const { user, agent } = dice.pick(agents);
        const call = makeCall(user, agent, dice.pick(servers)).finally(() => running.delete(call));
        running.add(call);
      }
    }
    await Promise.all(running);
  }

  async function revokeAndLift() {
    const { user } = dice.pick(agents);
    const { id, revision } = await insist(() => admin.revoke({ user }));
    const from = performance.now();
    await sleep(2000);
    bans.push({ user, revision, from, until: performance.now() });
    await insist(() => admin.lift(id));
    happened.push("revocations");
  }

  async function listen() {
    const stream = await dice.pick(agents).agent.listen();
    await sleep(2000);
    stream.close();
    happened.push("notification streams");
  }

  const accidents = Object.entries({
    "object resets": () => gateway.object(admin.name).reset(),
    "D1 outages": () => gateway.fail({ d1: true }).then(() => sleep(5000).then(gateway.heal)),
    "spells of lost answers": () => gateway.fail({ objects: "lose-answer" }).then(() => sleep(500).then(gateway.heal)),
    "forgotten sessions": async () => upstreams.stateful.forgetSessions(),
    "upstream outages": () => upstreams.plain.stop().then(() => sleep(2000).then(upstreams.plain.start)),
  });
  let turn = 0;
  async function accident() {
    const [name, happen] = accidents[turn++ % accidents.length];
    await happen();
    happened.push(name);
  }

  async function killThenWatchHeap() {
    for (const fraction of KILLS_AT) {
      await sleep(Math.max(0, fraction * duration - elapsed()));
      await gateway.restart();
      happened.push("kills of the process");
    }
    const inspector = await inspect(gateway);
    for (let left = HEAP_SAMPLES; left > 0; left--) {
      await sleep(Math.max(0, duration - elapsed()) / left);
      heaps.push(await inspector.heapMegabytes());
      console.log(
        `${(elapsed() / 1000).toFixed(0).padStart(5)} s  ${calls.length} calls  heap ${heaps.at(-1)!.toFixed(1)} MB`,
      );
    }
    inspector.close();
  }

  await Promise.all([
    load(),
    killThenWatchHeap(),
    every(2000, revokeAndLift),
    every(500, listen),
    every(8000, accident),
  ]);
  await gateway.heal();
  const isRunning = async () => (await admin.audit({ outcome: "running" })).length > 0;
  while (elapsed() < duration + SETTLE_MS && (await insist(isRunning))) await sleep(2000);
  const events = await admin.audit();

  const tallies = Map.groupBy([...happened, ...calls.map(({ outcome }) => `calls: ${outcome}`)], (what) => what);
  const faults = faultsOf(calls, bans, events, heaps);
  const lines = [
    ...[...tallies.keys()].sort().map((what) => [what, tallies.get(what)!.length]),
    ["events", events.length],
    ...Object.entries(faults),
  ];
  for (const [what, count] of lines) console.log(`${String(count).padStart(8)}  ${what}`);
  return tallies.has("calls: ok") && Object.values(faults).every((count) => count === 0);
}

try {
  const hasPassed = await soak();
  console.log(hasPassed ? "The soak passed." : "The soak FAILED.");
  process.exitCode = hasPassed ? 0 : 1;
} finally {
  await stopAll();
}
