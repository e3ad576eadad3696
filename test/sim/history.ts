// One history: calls, changes and faults at random for a while, then calm, then a last look at what holds.
import { type Call, type Isolate, makeCall, type Manner } from "./agent.ts";
import { type Aim, planChanges } from "./changes.ts";
import { type Base, startCluster, USERS } from "./cluster.ts";
import { type Faults, NO_FAULTS } from "./network.ts";
import type { Program } from "./program.ts";
import { TOOLS } from "./upstream.ts";
import { createWorld, type Moment, NEVER, OUTSIDE, type World } from "./world.ts";

export type History = Awaited<ReturnType<typeof runHistory>>;

const CALLS = 8;
const FAULTS_END_MS = 30_000;
/** By then every call has ended, and every backoff has run out. */
const CALM_MS = 150_000;
const END_MS = 200_000;
const QUICK: Manner = { modern: true, takes: 0, streams: false, long: false, leavesEarly: false };

/** Each history has its own mix, since a fault that is always on hides the ones that need it off. */
function faultsOf(world: World): Faults {
  const odds = () => world.pick([0, 0, 0.05, 0.3]);
  return { late: odds(), lost: odds(), repeated: odds(), slowDisk: odds(), d1: 2 * odds(), upstream: odds() };
}

function aimOf(world: World): Aim {
  return {
    user: world.chance(0.03) ? "stranger" : world.pick(USERS),
    server: world.chance(0.04) ? "vault" : world.pick(["desk", "legacy"]),
    tool: world.pick(TOOLS),
    amount: world.pick([5, 500]),
  };
}

function mannerOf(world: World): Manner {
  return {
    modern: world.chance(0.5),
    takes: world.chance(0.08) ? 40_000 : world.upTo(world.pick([3, 40, 400, 3000])),
    streams: world.chance(0.25),
    long: world.chance(0.3),
    leavesEarly: world.chance(0.05),
  };
}

export async function runHistory(program: Program, base: Base, seed: number, verbose = false) {
  const world = createWorld(seed, base.start);
  const faults = faultsOf(world);
  const cluster = startCluster(world, program, base.pools, faults, verbose);
  const { host, operator } = cluster;
  // A short span makes things collide; a long one lets leases, alarms and checkpoints come into it.
  const span = world.pick([30, 300, 3000, 15_000]);
  const when = () => world.upTo(span);
  const isolates: (Isolate | undefined)[] = Array.from({ length: world.pick([1, 2, 2, 3]) });
  const calls: Call[] = [];
  const restarts: Moment[] = [];
  let born = 0;

  function startCall(aim: Aim, manner: Manner) {
    const isolate = (isolates[world.upTo(isolates.length - 1)] ??= {
      name: `isolate${++born}`,
      skew: world.upTo(120_000) - 60_000,
      heard: [],
      died: NEVER,
      serveMcp: program.newEndpoint(),
    });
    world.after(0, Object.create(isolate), () => {
      const mark = `00-${String(calls.length + 1).padStart(32, "0")}-${"1".repeat(16)}-01`;
      const call: Call = { ...aim, mark, isolate, began: world.moment(), ended: NEVER, retired: NEVER };
      calls.push(call);
      void makeCall(world, cluster.workerEnv, call, base.keys[aim.user]?.key ?? "cgk_unknown", manner);
    });
  }

  const accidents = {
    "object resets"() {
      restarts.push(world.moment());
      host.reset(world.chance(0.3));
    },
    "replaced objects"() {
      restarts.push(world.moment());
      const old = host.supplant();
      for (const asker of [...isolates, operator]) if (asker && world.chance(0.6)) asker.stale = old;
      world.after(FAULTS_END_MS, OUTSIDE, () => old?.stop());
    },
    "dead Workers"() {
      const [isolate] = isolates.splice(world.upTo(isolates.length - 1), 1, undefined);
      if (isolate) Object.assign(isolate, { dead: true, died: world.moment() });
    },
    partitions() {
      const isolate = world.pick(isolates);
      if (isolate) isolate.cutOffUntil = world.now + world.upTo(world.pick([1000, 8000, 40_000]));
    },
  };

  for (let count = 0; count < CALLS; count++) {
    world.after(when(), OUTSIDE, () => startCall(aimOf(world), mannerOf(world)));
  }
  const { bans, revisions } = planChanges(world, cluster, base, when);
  for (let count = world.upTo(3); count > 0; count--) {
    const [name, happen] = world.pick(Object.entries(accidents));
    world.after(when() + world.pick([0, 0, when()]), OUTSIDE, () => {
      world.note(name);
      world.count(name);
      happen();
    });
  }
  await world.runUntil(base.start + FAULTS_END_MS);
  Object.assign(faults, NO_FAULTS);
  await world.runUntil(base.start + CALM_MS);

  const calm = world.moment();
  if (world.chance(0.5)) accidents["object resets"]();
  for (let count = 0; count < 2; count++) startCall(aimOf(world), QUICK);
  await world.runUntil(base.start + END_MS);

  const { rows } = cluster.audit.run("SELECT body, outcome FROM events ORDER BY seq");
  const events = rows.map(({ body, outcome }) => ({ ...JSON.parse(body), outcome }));
  for (const pool of base.pools) pool.returnAll();
  const { sendings } = cluster;
  return { world, calls, bans, revisions, restarts, calm, sendings, durable: host.durable, events };
}
