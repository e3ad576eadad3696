import { beforeAll, expect, test } from "vitest";
import { FLEET_LIMITS } from "../../src/policy/limits.ts";
import { inspect } from "../bench/inspector.ts";
import { connectAgent, startGateway, startUpstream } from "../support/index.ts";
import { startFleet } from "./support.ts";

let fleet: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => void (fleet = await startFleet(["acme", "globex", "initech"])));

const idOf = async (name: string) => (await fleet.ok("GET", "/tenants")).tenants.find((each) => each.name === name).id;
const eventsOf = (id: string) => fleet.gateway.d1("SELECT seq FROM events WHERE tenant = ?", id);

test("tenants are listed by name, in pages", async () => {
  const first = await fleet.ok("GET", "/tenants?limit=2");
  expect(first).toMatchObject({
    total: 3,
    tenants: [{ name: "acme", status: "active", template: null }, { name: "globex" }],
  });
  expect(await fleet.ok("GET", `/tenants?cursor=${first.next}`)).toMatchObject({
    tenants: [{ name: "initech" }],
    next: null,
  });
});

test("a refused config, a dry run and any request about an unknown tenant store nothing", async () => {
  const { gateway, config, api, ok, tenantNames, storedTables } = fleet;
  const T = "/tenants/nobody";

  expect((await api("PUT", T, { grants: [{ server: "desk" }] })).status).toBe(422);
  expect((await api("PUT", T, { extends: "none" })).body.errors).toMatchObject([{ field: "extends" }]);
  expect((await api("PUT", `${T}?dryRun`, { servers: 1 })).status).toBe(422);
  expect(await ok("PUT", `${T}?dryRun`, config)).toEqual({ dryRun: true, changes: [], unread: ["desk"] });
  expect((await gateway.tenant("nobody").request("PUT", "", config, { headers: { "if-match": "*" } })).status).toBe(
    412,
  );
  for (const method of ["GET", "DELETE"]) expect((await api(method, T)).status).toBe(404);

  expect(await tenantNames()).not.toContain("nobody");
  expect(await storedTables("nobody")).toEqual([]);
  expect(await gateway.object("nobody").alarm()).toBeNull();
});

test("names that every JavaScript object has are ordinary names, or refused by name", async () => {
  const { upstream, add, api } = fleet;
  const agent = await add("constructor", {
    servers: { constructor: { url: upstream.url }, toString: { versions: { valueOf: { url: upstream.url } } } },
    groups: { hasOwnProperty: ["alice"] },
    grants: [{ server: "constructor", group: "hasOwnProperty" }, { server: "toString" }],
  });
  for (const server of ["constructor", "toString"]) expect(await agent.call(`${server}__echo`)).toSucceed();
  expect(await agent.call("valueOf__echo")).toBeRefused("unknown_tool");

  for (const section of ["servers", "groups"]) {
    const { body } = await api("PUT", "/tenants/constructor", `{"${section}":{"__proto__":{}}}`);
    expect(body.errors).toMatchObject([{ field: `${section}.__proto__` }]);
  }
});

test("deleting a tenant cuts its calls, ends its streams and erases it; its successor inherits nothing", async () => {
  const { gateway, upstream, add, api, ok, tenantNames, storedTables } = fleet;
  const admin = gateway.tenant("leaving");
  const agent = await add("leaving");
  await admin.secret("token", "hunter2");
  await admin.revoke({ server: "desk", tool: "close_ticket" });
  const { token } = await ok("POST", "/tokens", { name: "leaving-admin", role: "admin", tenant: "leaving" });
  const stream = await agent.listen();
  const before = upstream.calls.length;
  const running = agent.call("desk__hang");
  await expect.poll(() => upstream.calls.length).toBe(before + 1);
  const id = await idOf("leaving");
  await admin.audit();
  expect(await eventsOf(id)).not.toEqual([]);
  expect((await api("DELETE", "/tenants/leaving", undefined, token)).status).toBe(403);

  const { revision, inFlight, erased } = await ok("DELETE", "/tenants/leaving");

  expect([revision > 0, inFlight.cut + inFlight.unconfirmed, erased]).toEqual([true, 1, true]);
  expect(await running).toBeRefused("revoked", { reached: "maybe" });
  await stream.done;
  expect((await agent.call("desk__echo")).status).toBe(401);
  expect(upstream.calls).toHaveLength(before + 1);
  expect((await admin.request("GET", "")).status).toBe(404);
  expect(await tenantNames()).not.toContain("leaving");
  expect(await storedTables("leaving")).toEqual([]);
  expect(await gateway.object("leaving").alarm()).toBeNull();
  expect(await eventsOf(id)).toEqual([]);
  const { events } = await ok("GET", "/audit?action=tenant.delete");
  expect(events).toMatchObject([{ by: "admin", details: { tenant: "leaving" } }]);

  const successor = await add("leaving");
  expect(await successor.call("desk__close_ticket")).toSucceed();
  expect((await (await connectAgent(admin.mcpUrl(), agent.key)).call("desk__echo")).status).toBe(401);
  expect((await api("GET", "/tenants/leaving", undefined, token)).status).toBe(401);
  expect(await admin.ok("GET", "/secrets")).toEqual({ secrets: [] });
  expect((await admin.audit()).filter(({ action }) => action?.startsWith("revocation"))).toEqual([]);
});

test("a named token is recorded by name, keeps to its role, and stops at once", async () => {
  const { gateway, api, ok } = fleet;
  const make = async (name: string, role: string) => (await ok("POST", "/tokens", { name, role })).token;
  const [reader, responder, admin] = [
    await make("dashboard", "read"),
    await make("on-call", "revoke"),
    await make("bob", "admin"),
  ];
  const selector = { server: "desk", tool: "list_tickets" };

  expect((await api("GET", "/tenants", undefined, reader)).status).toBe(200);
  expect((await api("POST", "/revocations?dryRun", selector, reader)).status).toBe(200);
  expect((await api("POST", "/revocations", selector, reader)).status).toBe(403);
  const { body: receipt } = await api("POST", "/revocations", selector, responder);
  expect((await gateway.tenant("acme").receipt(receipt.id)).by).toBe("on-call");
  expect((await api("DELETE", `/revocations/${receipt.id}`, undefined, responder)).status).toBe(403);
  expect((await api("POST", "/tokens", { name: "more", role: "read" }, admin)).status).toBe(403);
  expect((await api("DELETE", `/revocations/${receipt.id}`, undefined, admin)).body.endedBy).toBe("bob");
  for (const [input, status] of [
    [{ name: "Bob" }, 409],
    [{ name: "admin" }, 422],
    [{ name: "x", tenant: "acne" }, 422],
    [{ name: "x", expiresAt: "2020-01-01T00:00:00Z" }, 422],
  ] as const) {
    expect((await api("POST", "/tokens", { role: "read", ...input })).status).toBe(status);
  }

  expect((await api("DELETE", "/tokens/on-call", undefined, admin)).status).toBe(200);

  for (const isolate of [0, 1]) {
    expect((await gateway.request("GET", "/admin/tenants/acme", undefined, { token: responder, isolate })).status).toBe(
      401,
    );
  }
  expect((await ok("GET", "/audit?action=token.delete")).events).toMatchObject([
    { by: "bob", details: { name: "on-call" } },
  ]);
  const everything = [
    await gateway.fleetObject.sql("SELECT * FROM records"),
    await gateway.d1("SELECT body FROM events"),
  ];
  expect(JSON.stringify([everything, await ok("GET", "/tokens"), gateway.logs])).not.toContain(admin);

  const expiresAt = new Date(Date.now() + 1500).toISOString();
  const { token: brief } = await ok("POST", "/tokens", { name: "brief", role: "read", expiresAt });
  await expect.poll(async () => (await api("GET", "/tenants", undefined, brief)).status, { interval: 200 }).toBe(401);
});

test("a token for one tenant sees that tenant only", async () => {
  const { config, api, ok } = fleet;
  const { token } = await ok("POST", "/tokens", { name: "acme-admin", role: "admin", tenant: "acme" });

  expect((await api("PUT", "/tenants/acme", config, token)).status).toBe(200);
  expect((await api("GET", "/tenants", undefined, token)).body).toMatchObject({
    total: 1,
    tenants: [{ name: "acme" }],
  });
  for (const path of ["/tenants/globex", "/tenants/globex/audit", "/revocations", "/templates", "/tokens"]) {
    expect((await api("GET", path, undefined, token)).status).toBe(403);
  }
  expect((await api("PUT", "/tenants/another", config, token)).status).toBe(403);
  const forgetful = { ...config, audit: { retention: { events: 100 } } };
  expect((await api("PUT", "/tenants/acme", forgetful, token)).text).toContain("audit.retention");
  expect((await api("POST", "/tokens", { name: "more", role: "read", tenant: "acme" }, token)).status).toBe(403);
});

test("a deletion that cannot reach the tenant or D1 is finished later, across a restart", async () => {
  const { gateway, agents, config, api, ok, tenantNames, storedTables } = fleet;
  const ids = [await idOf("globex"), await idOf("initech")];
  await ok("GET", "/audit");
  for (const id of ids) expect(await eventsOf(id)).not.toEqual([]);
  await gateway.fail({ objects: "throw", tenants: ["globex"], d1: true });

  expect(await api("DELETE", "/tenants/globex")).toMatchObject({
    status: 202,
    body: { revision: null, erased: false },
  });
  expect(await ok("DELETE", "/tenants/initech")).toMatchObject({ erased: false });
  expect((await ok("GET", "/tenants")).tenants).toContainEqual(
    expect.objectContaining({ name: "globex", status: "deleting" }),
  );
  await gateway.restart();

  for (const id of ids) await expect.poll(() => eventsOf(id), { interval: 200 }).toEqual([]);
  expect((await agents[1].call("desk__echo")).status).toBe(401);
  expect(await storedTables("globex")).toEqual([]);
  expect(await tenantNames()).not.toContain("globex");
  await ok("PUT", "/tenants/globex", config);
});

test("a deletion that is revived after a restart spares a new tenant of the same name", async () => {
  const { gateway, agents, ok } = await startFleet(["acme", "globex"]);
  await gateway.fail({ objects: "throw", tenants: ["globex"] });
  await gateway.request("DELETE", "/admin/tenants/globex");
  const jobs = "SELECT * FROM records WHERE kind = 'job'";
  const [stale] = await gateway.fleetObject.sql(jobs);
  await gateway.heal();
  await ok("DELETE", "/tenants/globex");

  const planted = Object.values(stale).map((each) =>
    typeof each === "string" ? each.replaceAll("globex", "acme") : each,
  );
  await gateway.fleetObject.sql(`INSERT INTO records VALUES (${planted.map(() => "?").join()})`, ...planted);
  await gateway.fleetObject.reset();
  await ok("POST", "/tokens", { name: "alarm", role: "read" });

  await expect.poll(() => gateway.fleetObject.sql(jobs)).toEqual([]);
  expect(await agents[0].call("desk__echo")).toSucceed();
});

test("an open tenant takes little of the memory that all tenants in an isolate share", async () => {
  const [gateway, upstream] = await Promise.all([startGateway({ inspectorPort: 0 }), startUpstream()]);
  const inspector = await inspect(gateway);
  async function heapWith(tenants: number) {
    const opening = Array.from({ length: tenants }, async () => {
      const admin = gateway.tenant();
      await admin.configure({ servers: { desk: { url: upstream.url } }, grants: [{ server: "desk" }] });
      expect(await (await admin.agent({}, { era: "legacy" })).call("desk__echo")).toSucceed();
      await admin.audit();
    });
    await Promise.all(opening);
    return inspector.heapMegabytes();
  }
  const before = await heapWith(5);
  expect(((await heapWith(40)) - before) / 40).toBeLessThan(0.15);
  inspector.close();
});

test("of two who only mean to create one tenant, one does, and the other changes nothing", async () => {
  const { gateway, config } = await startFleet([]);
  const create = (groups: object) =>
    gateway.tenant("acme").request("PUT", "", { ...config, groups }, { headers: { "if-none-match": "*" } });
  const documents = [{ first: [] }, { second: [] }];

  const statuses = (await Promise.all(documents.map(create))).map(({ status }) => status);

  expect(statuses.toSorted((a, b) => a - b)).toEqual([200, 412]);
  expect((await gateway.tenant("acme").ok("GET", "")).groups).toEqual(documents[statuses.indexOf(200)]);
});

test("made-up admin tokens soon get a 429, while one that has worked goes on", async () => {
  const { api, ok } = await startFleet([]);
  const { token } = await ok("POST", "/tokens", { name: "on-call", role: "read" });
  const statusWith = async (given: string) => (await api("GET", "/tenants", undefined, given)).status;
  const madeUp = token.slice(0, -1) + (token.endsWith("0") ? "1" : "0");
  expect([await statusWith(token), await statusWith(madeUp)]).toEqual([200, 401]);

  async function flood() {
    const statuses = await Promise.all(
      Array(3 * FLEET_LIMITS.unknownTokensPerSecond)
        .fill(madeUp)
        .map(statusWith),
    );
    expect(await statusWith(token)).toBe(200);
    return statuses;
  }
  await expect.poll(flood, { interval: 1 }).toContain(429);
});
