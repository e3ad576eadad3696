import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { databasePool, type Pool, type Write } from "./database.ts";
import { type Asker, d1Binding, type Faults, NO_FAULTS, tenantBinding } from "./network.ts";
import { hostObject } from "./object.ts";
import type { Program } from "./program.ts";
import { hostUpstreams, type Sending, SERVERS } from "./upstream.ts";
import { createWorld, type World } from "./world.ts";

export const TENANT = "acme";
export const ORIGIN = "https://gateway.example";
export const USERS = ["alice", "bob", "carol"];

const SECRETS = { CALLGATE_ADMIN_TOKEN: "a".repeat(32), CALLGATE_ENCRYPTION_KEY: "k".repeat(32) };
const MIGRATIONS = globSync(join(import.meta.dirname, "../../migrations/*.sql"))
  .sort()
  .map((path): Write => [readFileSync(path, "utf8"), []]);

/** The fleet is never on the call path. All that a tenant asks of it is to be let in. */
const FLEET = { getByName: () => ({ run: async () => ({ value: { id: "ten_sim", ticket: 1, revocations: [] } }) }) };

/** Nobody ever has a grant on "vault". */
export function configOf({ withoutServer = "", withoutTool = "" } = {}) {
  const servers = SERVERS.filter((name) => name !== withoutServer);
  const tool = ["search", "refund"].filter((name) => name !== withoutTool);
  return {
    servers: Object.fromEntries(servers.map((name) => [name, { url: `https://${name}.example.com/mcp` }])),
    grants: servers.filter((name) => name !== "vault").map((server) => ({ server, tool })),
  };
}

export type Cluster = ReturnType<typeof startCluster>;
export type Base = Awaited<ReturnType<typeof buildBase>>;

export function startCluster(world: World, program: Program, pools: Pool[], faults: Faults, verbose = false) {
  const audit = pools[1].take();
  const auditWrites: Write[] = [];
  const AUDIT = d1Binding(world, audit, faults, auditWrites);
  const host = hostObject(world, program.Tenant, { ...SECRETS, AUDIT, FLEET }, pools[0], faults);
  /** With each, how many of the object's writes were durable when it was sent. */
  const sendings: (Sending & { durable: number })[] = [];
  hostUpstreams(world, faults, (sending) => sendings.push(Object.assign(sending, { durable: host.durable.length })));
  const tenant = tenantBinding(world, host, faults, { orderly: true, verbose }).getByName();

  return {
    host,
    audit,
    auditWrites,
    sendings,
    workerEnv: { ...SECRETS, TENANT: tenantBinding(world, host, faults, { verbose }) },
    operator: { name: "operator", heard: [] } as Asker,
    operate: (name: string, ...args) => tenant.run(name, args),
    configure: (document: object) => tenant.configure({ name: TENANT, document, by: "sim", origin: ORIGIN }, false),
  };
}

/** What every history starts from: a configured tenant with a key for each user, made once by the real code. */
export async function buildBase(program: Program) {
  const world = createWorld(0, Date.parse("2027-01-01T12:00:00Z"));
  const cluster = startCluster(world, program, [databasePool([]), databasePool(MIGRATIONS)], NO_FAULTS);
  const keys: Record<string, { id: string; key: string }> = {};
  world.after(0, cluster.operator, async () => {
    await cluster.configure(configOf());
    for (const user of USERS) keys[user] = (await cluster.operate("createKey", { user }, "sim")).value;
  });
  await world.runUntil(world.start + 30_000);
  if (world.errors.length > 0 || !keys[USERS[0]]) throw new Error(`Setting up failed: ${world.errors.join("\n")}`);
  const pools = [databasePool(cluster.host.durable), databasePool([...MIGRATIONS, ...cluster.auditWrites])];
  return { start: world.now, keys, pools };
}
