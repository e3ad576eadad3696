import { expect, test } from "vitest";
import { queryEvents } from "../../src/audit/query.ts";
import { callSeries } from "../../src/audit/series.ts";
import { sharedGateway, startGateway, supportDesk } from "../support/index.ts";
import { exported, idOf, repeat, settled, slowCall, verify } from "./desk.ts";

test("every filter, and every pair of them, selects what a reading of all events does", async () => {
  const { gateway, admin, agent, upstream } = await supportDesk();
  const bob = await admin.agent({ user: "bob" });
  await agent.call("desk__echo");
  await bob.call("desk__echo");
  await bob.call("desk__close_ticket");
  await bob.call("desk__nothing");
  await slowCall({ admin, agent, upstream });
  const byUser = await admin.revoke({ user: "alice" });
  const byTool = await admin.revoke({ server: "desk", tool: "echo" });
  await agent.call("desk__echo");
  await admin.lift(byTool.id);
  await settled(admin);

  const all = await admin.audit();
  expect(all.map(({ seq }) => seq)).toEqual(all.map((_, index) => all.length - index));
  const middle = all.find(({ tool }) => tool === "close_ticket");
  const cites = (id) => (event) => event.revocation === id || event.alsoRevokedBy?.includes(id);
  const is = (key, value) => [key, value, (event) => event[key] === value];
  const filters = [
    is("user", "alice"),
    is("agent", "support-bot"),
    is("server", "desk"),
    is("tool", "echo"),
    is("kind", "call"),
    is("kind", "change"),
    is("decision", "allowed"),
    is("decision", "revoked"),
    is("outcome", "ok"),
    is("outcome", "cut"),
    is("callId", middle.callId),
    is("action", "key.create"),
    ["decision", "refused", ({ decision }) => decision && decision !== "allowed"],
    ["revocation", byUser.id, cites(byUser.id)],
    ["revocation", byTool.id, cites(byTool.id)],
    ["since", middle.at, ({ at }) => at >= middle.at],
    ["until", middle.at, ({ at }) => at <= middle.at],
  ];
  for (const [index, [key, value, holds]] of filters.entries()) {
    expect(all.filter(holds).length, `${key}=${value}`).toBeGreaterThan(0);
    expect(await admin.audit({ [key]: value, limit: "3" }), `${key}=${value}`).toEqual(all.filter(holds));
    const others = filters.slice(index + 1).filter(([otherKey]) => otherKey !== key);
    await repeat(others.length, async (other) => {
      const [otherKey, otherValue, alsoHolds] = others[other];
      const filter = { [key]: value, [otherKey]: otherValue };
      expect(await admin.audit(filter), JSON.stringify(filter)).toEqual(all.filter(holds).filter(alsoHolds));
    });
  }
  expect(all.filter(cites(byUser.id)).map((event) => event.action ?? event.outcome ?? event.decision)).toEqual([
    "revoked",
    "revocation.create",
    "cut",
  ]);

  const db: any = await gateway.miniflare.getD1Database("AUDIT");
  const id = await idOf(gateway, admin);
  const { events } = await queryEvents(db, id, { kind: "call", agent: null });
  expect(events.map(({ user }) => user)).toEqual(["bob", "bob", "bob"]);
  const hour = 3_600_000;
  const series = await callSeries(db, id, { since: Date.now() - 1.5 * hour, bucketMs: hour, buckets: 2 });
  expect(series).toMatchObject([
    { allowed: 0, refused: 0 },
    { allowed: 4, refused: 2 },
  ]);
});

test("a bad parameter is refused by name, and a time may be typed as people type it", async () => {
  const { admin } = await supportDesk();
  for (const query of ["usr=alice", "limit=1001", "limit=0", "decision=denied", "since=yesterday", "cursor=abc"]) {
    const { status, body } = await admin.request("GET", `/audit?${query}`);
    expect([status, body.errors[0].field]).toEqual([422, query.split("=")[0]]);
  }
  const all = await admin.ok("GET", "/audit");
  for (const query of [
    "since=2020-01-01",
    "since=2020-01-01T00:00:00+02:00",
    "until=9999-12-31T23:59:59-05:00",
    "kind=",
  ]) {
    expect(await admin.ok("GET", `/audit?${query}`)).toEqual(all);
  }
  expect((await admin.ok("GET", `/audit?limit=${all.events.length}`)).next).toBeNull();
});

test("odd text is kept, found and verified as it was", async () => {
  const { admin, agent } = await supportDesk({ config: { audit: { arguments: true } } });
  const names = [
    "nul\0inside",
    "nul",
    "half\ud800",
    "'; DROP TABLE events; --",
    '"\\',
    "\u2028😀",
    "123",
    "x".repeat(4000),
  ];
  for (const name of names) await agent.call(`desk__${name}`, { name }, { headers: { "mcp-name": undefined } });
  const legacy = await admin.agent({}, { era: "legacy" });
  for (const name of names) await legacy.call(`desk__${name}`, { name });
  for (const user of names.slice(0, -1)) await admin.key({ user });

  const keys = await admin.audit({ action: "key.create" });
  expect(keys.map(({ user }) => user)).toEqual(expect.arrayContaining(names.slice(0, -1)));
  for (const name of names.filter((each) => each.isWellFormed())) {
    const tools = (await admin.audit({ tool: name })).map(({ tool }) => tool);
    expect(new Set(tools)).toEqual(new Set([name]));
  }
  expect(await verify(admin)).toMatchObject({ intact: true });
});

test("events too long for a row are cut short, and pages of long events end early and lose none", async () => {
  const { admin } = await supportDesk();
  const groups = (count) => Array.from({ length: count }, (_, index) => `${index}`.padEnd(500, "g"));
  await admin.key({ user: "huge", groups: groups(1000), scopes: groups(1000) });
  await repeat(25, () => admin.key({ user: "long", groups: groups(380) }));

  expect(await admin.audit({ user: "huge" })).toMatchObject([{ action: "key.create", truncated: true }]);
  expect((await admin.ok("GET", "/audit?user=long")).events.length).toBeLessThan(25);
  expect(await admin.audit({ user: "long" })).toHaveLength(25);
  const { checked, intact } = await verify(admin);
  expect(intact).toBe(true);
  expect((await exported(admin)).trim().split("\n")).toHaveLength(checked);
  expect((await exported(admin, { user: "long", since: "2020-01-01" })).trim().split("\n")).toHaveLength(25);
});

test("the fleet's audit has every tenant's calls and the fleet's own changes, and counts tenants that are behind", async () => {
  const gateway = await startGateway();
  const [one, two] = [await supportDesk({ gateway }), await supportDesk({ gateway })];
  for (const { agent } of [one, two, one]) await agent.call("desk__echo");
  const read = async (query: string, options?) =>
    (await gateway.request("GET", `/admin/audit?${query}`, undefined, options)).body;

  const calls = await read("kind=call");
  expect(calls).toMatchObject({ behind: 0, next: null });
  expect(calls.events.map(({ tenant }) => tenant)).toEqual([one, two, one].map(({ admin }) => admin.name));
  expect((await read(`kind=call&tenant=${two.admin.name}`)).events).toHaveLength(1);
  expect((await read("action=tenant.create")).events).toMatchObject([{ tenant: "_fleet" }, { tenant: "_fleet" }]);
  expect((await gateway.request("GET", "/admin/audit/verify")).body).toMatchObject({ intact: true, checked: 2 });

  await Promise.all([settled(one.admin), settled(two.admin)]);
  const paged: object[] = [];
  for (let page = await read("limit=2"); ; page = await read(`limit=2&cursor=${page.next}`)) {
    paged.push(...page.events);
    if (!page.next) break;
  }
  expect(paged).toEqual((await read("")).events);

  const { token } = (
    await gateway.request("POST", "/admin/tokens", { name: "one", role: "read", tenant: one.admin.name })
  ).body;
  expect(await read("", { token })).toMatchObject({ status: 403 });

  await gateway.fail({ objects: "throw", tenants: [two.admin.name] });
  expect(await read("kind=call")).toMatchObject({ behind: 1 });
});

test("a tenant made again under an old name inherits no event", async () => {
  const gateway = await sharedGateway();
  const { admin, agent, config } = await supportDesk();
  await agent.call("desk__echo");
  const id = await idOf(gateway, admin);

  await admin.ok("DELETE", "");
  await admin.configure(config);

  expect(await admin.audit({ kind: "call" })).toEqual([]);
  expect(await verify(admin)).toMatchObject({ intact: true, first: 1 });
  await expect.poll(() => gateway.d1("SELECT seq FROM events WHERE tenant = ?", id)).toEqual([]);
});
