// The operator's side of a history, and with it the model: which calls each change refuses, and when.
import { type Base, type Cluster, configOf, USERS } from "./cluster.ts";
import { type Moment, NEVER, type World } from "./world.ts";

export type Aim = { user: string; server: string; tool: string; amount: number };

/** Authority that is taken away, and perhaps given back. It may hold from `asked`, and must from `acknowledged`. */
export type Ban = {
  kind: "revocation" | "key" | "config";
  label: string;
  covers: (call: Aim) => boolean;
  asked: Moment;
  acknowledged: Moment;
  /** The acknowledgement. There is none for a key whose deletion shows only in the 404 of a repeat. */
  receipt?: { id?: string; revision: number; inFlight: { unconfirmed: number } };
  undoAsked: Moment;
  undone: Moment;
};

const REVOCATIONS: [selector: object, covers: Ban["covers"]][] = [
  [{ user: "alice" }, ({ user }) => user === "alice"],
  [{ server: "desk" }, ({ server }) => server === "desk"],
  [{ server: "legacy" }, ({ server }) => server === "legacy"],
  [{ tool: "ref*" }, ({ tool }) => tool === "refund"],
  [{ user: "bob", server: "legacy" }, ({ user, server }) => user === "bob" && server === "legacy"],
  [{ when: "args.amount > 100" }, ({ amount }) => amount > 100],
];

const NARROWINGS: [change: object, covers: Ban["covers"]][] = [
  [{ withoutTool: "refund" }, ({ tool }) => tool === "refund"],
  [{ withoutServer: "desk" }, ({ server }) => server === "desk"],
  [{ withoutServer: "legacy" }, ({ server }) => server === "legacy"],
];

const AUTHOR = { owner: "tenant", by: "sim" };

/** Schedules a few changes side by side. Each is repeated until it is answered. */
export function planChanges(world: World, cluster: Cluster, base: Base, when: () => number) {
  const bans: Ban[] = [];
  /** Every acknowledgement's revision. */
  const revisions: number[] = [];

  async function insist(request: () => Promise<any>) {
    for (;;) {
      const answer = await request().catch(() => undefined);
      if (answer?.value) revisions.push(answer.value.revision);
      if (answer?.problem && answer.problem.status !== 404) world.errors.push(JSON.stringify(answer.problem));
      if (answer) return answer.value;
      await world.sleep(world.upTo(200));
    }
  }

  function plan(kind: Ban["kind"], what: object, covers: Ban["covers"], take, giveBack?) {
    const label = `${kind} ${JSON.stringify(what)}`;
    async function cycle() {
      const times = { asked: world.moment(), acknowledged: NEVER, undoAsked: NEVER, undone: NEVER };
      const ban: Ban = { kind, label, covers, ...times };
      bans.push(ban);
      world.note(`asks for ${label}`);
      ban.receipt = await insist(take);
      ban.acknowledged = world.moment();
      world.count("acknowledged changes");
      world.note(`has ${label} acknowledged: ${JSON.stringify(ban.receipt?.inFlight)}`);
      if (!giveBack || world.chance(0.5)) return;
      await world.sleep(world.upTo(world.pick([10, 1000, 8000])));
      ban.undoAsked = world.moment();
      world.note(`undoes ${label}`);
      await insist(() => giveBack(ban.receipt));
      ban.undone = world.moment();
      world.note(`has undone ${label}`);
      if (world.chance(0.2)) await cycle();
    }
    world.after(when(), cluster.operator, cycle);
  }

  for (const [selector, covers] of new Set([world.pick(REVOCATIONS), world.pick(REVOCATIONS)])) {
    const revoke = () => cluster.operate("createRevocation", { ...selector, force: true }, AUTHOR);
    plan("revocation", selector, covers, revoke, ({ id }) => cluster.operate("liftRevocation", id, AUTHOR));
  }
  if (world.chance(0.25)) {
    const user = world.pick(USERS);
    const remove = () => cluster.operate("deleteKey", base.keys[user].id, "sim");
    plan("key", { user }, (call) => call.user === user, remove);
  }
  if (world.chance(0.35)) {
    const [change, covers] = world.pick(NARROWINGS);
    const narrow = () => cluster.configure(configOf(change));
    plan("config", change, covers, narrow, () => cluster.configure(configOf()));
  }
  return { bans, revisions };
}
