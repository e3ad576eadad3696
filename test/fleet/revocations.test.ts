import * as fc from "fast-check";
import { expect, test } from "vitest";
import { FLEET_LIMITS } from "../../src/policy/limits.ts";
import { times } from "../bench/contenders.ts";
import { refusalOf, startFleet } from "./support.ts";

const CLOSE = { server: "desk", tool: "close_ticket" };

test("one revocation covers every tenant, present and future, until the fleet lifts it", async () => {
  const { gateway, upstream, agents, add, api, ok } = await startFleet(["acme", "globex"]);
  for (const agent of agents) expect(await agent.call("desk__close_ticket")).toSucceed();

  const receipt = await ok("POST", "/revocations", { tool: "desk__close_ticket", reason: "incident" });

  expect(receipt).toMatchObject({ target: CLOSE, owner: "fleet", by: "admin", reason: "incident", status: "active" });
  expect(receipt.tenants).toEqual({ total: 2, confirmed: 2, pending: [], reasons: [] });
  expect(Date.parse(receipt.lastAllowedAt)).toBeLessThanOrEqual(Date.now());
  agents.push(await add("initech"));
  for (const agent of agents) {
    expect(await agent.call("desk__close_ticket")).toBeRefused("revoked", { revocation: receipt.id });
  }
  expect(upstream.calls).toHaveLength(2);
  for (const same of [CLOSE, { tool: "desk__close_ticket" }, { ...CLOSE, tool: ["close_ticket"], force: true }]) {
    expect((await ok("POST", "/revocations", same)).id).toBe(receipt.id);
  }
  expect((await gateway.tenant("acme").request("DELETE", `/revocations/${receipt.id}`)).status).toBe(403);

  const read = await ok("GET", `/revocations/${receipt.id}`);
  expect(read).toMatchObject({ attemptsSince: 3, allowedSince: 0, uncounted: 0, tenants: { total: 3, confirmed: 3 } });
  expect(read.agents.map(({ tenant }) => tenant).toSorted()).toEqual(["acme", "globex", "initech"]);
  expect((await ok("GET", "/revocations")).revocations).toMatchObject([{ id: receipt.id }]);

  const lifted = await ok("DELETE", `/revocations/${receipt.id}`);

  expect(lifted).toMatchObject({ status: "lifted", endedBy: "admin", attemptsSince: 3, tenants: { confirmed: 3 } });
  expect(lifted.revision).toBeGreaterThan(receipt.revision);
  agents.push(await add("umbrella"));
  for (const agent of agents) expect(await agent.call("desk__close_ticket")).toSucceed();
  expect((await ok("GET", "/revocations")).revocations).toEqual([]);
  expect((await ok("GET", "/revocations?status=all")).revocations).toMatchObject([{ status: "lifted" }]);
  expect((await ok("DELETE", `/revocations/${receipt.id}`)).endedAt).toBe(lifted.endedAt);
  expect((await api("GET", "/revocations/rev_none")).status).toBe(404);
  const { events } = await ok("GET", `/audit?kind=change&revocation=${receipt.id}`);
  expect(events.map(({ action }) => action)).toEqual(expect.arrayContaining(["revocation.create", "revocation.lift"]));
});

test("a revocation by host cuts running calls under any server name, and ends at its expiry", async () => {
  const { upstream, agents, add, ok } = await startFleet(["acme"]);
  const other = await add("globex", { servers: { help: { url: upstream.url } }, grants: [{ server: "help" }] });
  const running = [agents[0].call("desk__hang"), other.call("help__hang")];
  await expect.poll(() => upstream.calls.length).toBe(2);

  const preview = await ok("POST", "/revocations?dryRun", { host: "127.0.0.1", tool: "hang" });
  expect(preview).toMatchObject({ dryRun: true, running: 2, callers: 2, tenants: { affected: 2, unasked: 0 } });
  expect((await ok("GET", "/revocations?status=all")).revocations).toEqual([]);

  const expiresAt = new Date(Date.now() + 4000).toISOString();
  const { id, inFlight } = await ok("POST", "/revocations", { host: "127.0.0.1", expiresAt });

  expect(inFlight.cut + inFlight.unconfirmed).toBe(2);
  for (const call of running) expect(await call).toBeRefused("revoked", { reached: "maybe" });
  await expect.poll(() => refusalOf(other.call("help__echo")), { interval: 200 }).toBeUndefined();
  expect(await other.call("help__echo")).toSucceed();
  expect((await ok("GET", `/revocations/${id}`)).status).toBe("expired");
});

test("a value that no tenant knows is refused with the nearest ones, unless it is forced", async () => {
  const { gateway, upstream, add, api, ok } = await startFleet("abcdefghij".split(""));
  const rare = await add("zeta", { servers: { billing: { url: upstream.url } }, grants: [{ server: "billing" }] });
  const missOf = async (selector: object) => {
    const { status, body } = await api("POST", "/revocations", selector);
    expect(status).toBe(422);
    return body.errors.map(({ field, nearest }) => [field, nearest?.[0]]);
  };

  expect(await missOf({ server: "biling" })).toEqual([["server", "billing"]]);
  expect(await missOf({ server: "billing", tool: ["echo", "close_tiket"] })).toEqual([["tool", "close_ticket"]]);
  expect(await missOf({ tool: "billing__ecoh", user: "alise" })).toEqual([
    ["user", "alice"],
    ["tool", "billing__echo"],
  ]);
  expect(await missOf({})).toEqual([["all", undefined]]);
  expect(await missOf({ ...CLOSE, expiresAt: "2020-01-01T00:00:00Z" })).toEqual([["expiresAt", undefined]]);
  expect((await ok("GET", "/revocations?status=all")).revocations).toEqual([]);

  await gateway.fail({ objects: "throw", tenants: ["zeta"] });
  expect((await api("POST", "/revocations", { server: "billing" })).body.detail).toMatch(/could not be asked: 1/);
  await gateway.heal();
  await ok("POST", "/revocations", { tool: "billing__echo" });
  expect(await rare.call("billing__echo")).toBeRefused("revoked");

  await ok("POST", "/revocations", { tool: "later__echo", force: true });
  const late = await add("omega", { servers: { later: { url: upstream.url } }, grants: [{ server: "later" }] });
  expect(await late.call("later__list_tickets")).toSucceed();
  expect(await late.call("later__echo")).toBeRefused("revoked");
});

test("tenants that fail are named in a 202, and confirm by themselves, also after a restart", async () => {
  const { gateway, upstream, agents, api, ok } = await startFleet(["acme", "globex", "initech"]);
  const pendingOf = async () => (await ok("GET", "/revocations?status=all")).revocations[0].tenants.pending;
  await gateway.fail({ objects: "throw", tenants: ["acme", "initech"], isolate: 0 });

  const { status, body } = await api("POST", "/revocations", CLOSE);

  expect(status).toBe(202);
  expect(body.tenants).toMatchObject({ total: 3, confirmed: 1, pending: ["acme", "initech"] });
  expect(await agents[0].call("desk__close_ticket")).toSucceed();
  expect(await agents[1].call("desk__close_ticket")).toBeRefused("revoked");
  expect(await ok("GET", `/revocations/${body.id}`)).toMatchObject({ attemptsSince: 1, uncounted: 2 });
  await gateway.fail({ objects: "throw", tenants: ["initech"], isolate: 0 });
  await expect.poll(pendingOf).toEqual(["initech"]);

  await gateway.restart();

  // Nothing is asked of the Fleet object until its alarm has done the work.
  await expect.poll(() => refusalOf(agents[2].call("desk__close_ticket")), { interval: 200 }).toBe("revoked");
  const before = upstream.calls.length;
  for (const agent of agents) expect(await agent.call("desk__close_ticket")).toBeRefused("revoked");
  expect(upstream.calls).toHaveLength(before);
  await expect.poll(pendingOf).toEqual([]);

  await gateway.fail({ objects: "lose-answer", tenants: ["globex"], isolate: 0 });
  expect((await api("DELETE", `/revocations/${body.id}`)).status).toBe(202);
  await gateway.heal();
  expect((await api("DELETE", `/revocations/${body.id}`)).status).toBe(200);
  for (const agent of agents) expect(await agent.call("desk__close_ticket")).toSucceed();
});

test("more hanging tenants than there are lanes do not starve the one behind them", async () => {
  const { gateway, agents, api, ok } = await startFleet(["zeta"]);
  const hanging = Array.from({ length: 105 }, (_, index) => `hung${index}`);
  await Promise.all(hanging.map((name) => gateway.tenant(name).configure({})));
  await gateway.fail({ objects: "hang", tenants: hanging, isolate: 0 });

  const { status, body } = await api("POST", "/revocations", { ...CLOSE, force: true });

  expect(status).toBe(202);
  expect(body.tenants).toMatchObject({ total: 106, confirmed: 1, pending: hanging.toSorted() });
  expect(await agents[0].call("desk__close_ticket")).toBeRefused("revoked");
  await gateway.heal();
  await expect.poll(async () => (await ok("GET", "/revocations")).revocations[0].tenants.confirmed).toBe(106);
});

test("a tenant that is created during a revocation is covered, whichever comes first", async () => {
  const { add, api } = await startFleet(["acme"]);
  const adding = Array.from({ length: 6 }, (_, index) => add(`early${index}`));
  const revoking = api("POST", "/revocations", { ...CLOSE, force: true });
  adding.push(...Array.from({ length: 6 }, (_, index) => add(`late${index}`)));

  expect((await revoking).status).toBe(200);
  for (const agent of await Promise.all(adding)) expect(await agent.call("desk__close_ticket")).toBeRefused("revoked");
});

test("deliveries in any order and number leave a revocation lifted if any was its lift", async () => {
  const { gateway, agents, ok } = await startFleet(["acme"]);
  const [{ id: to }] = (await ok("GET", "/tenants")).tenants;
  const object: any = (await gateway.miniflare.getDurableObjectNamespace("TENANT")).getByName("acme");
  let count = 0;
  const property = fc.asyncProperty(
    fc.array(fc.constantFrom("active", "lifted"), { minLength: 1, maxLength: 4 }),
    async (order) => {
      const revocation = { id: `rev_${count++}`, by: "admin", owner: "fleet", target: CLOSE };
      const send = (status: string, tenant = to) =>
        object.receive({
          to: tenant,
          first: [],
          change: { kind: "revocation", revocation: { ...revocation, status } },
        });
      await send("active", "ten_earlier");
      expect(await agents[0].call("desk__close_ticket")).toSucceed();
      for (const status of order) await send(status);
      const answer = await agents[0].call("desk__close_ticket");
      expect(answer.denial?.code).toBe(order.includes("lifted") ? undefined : "revoked");
      await send("lifted");
    },
  );
  await fc.assert(property, { seed: 6, numRuns: 12, examples: [[["lifted", "active"]]] });
});

test("calls, configs and a tenant's own revocations go on while the Fleet object is broken", async () => {
  const { gateway, agents, config, api } = await startFleet(["acme"]);
  await gateway.fleetObject.sql("UPDATE format SET version = version + 1");
  await gateway.fleetObject.reset();
  expect((await api("GET", "/tenants")).status).toBe(503);

  await gateway.tenant("acme").configure(config);
  expect(await agents[0].call("desk__close_ticket")).toSucceed();
  await gateway.tenant("acme").revoke(CLOSE);
  expect(await agents[0].call("desk__close_ticket")).toBeRefused("revoked");
  // A tenant that the fleet did not know of would escape its revocations.
  expect((await api("PUT", "/tenants/globex", config)).status).toBe(503);
  expect((await api("GET", "/tenants/globex")).status).toBe(404);
});

test("an exposed name does not narrow a host to one tenant's name for it, and no tenant learns the reason", async () => {
  const { gateway, upstream, add, ok } = await startFleet(["acme"]);
  const other = await add("globex", { servers: { help: { url: upstream.url } }, grants: [{ server: "help" }] });
  expect(await other.call("help__echo")).toSucceed();

  const receipt = await ok("POST", "/revocations", { host: "127.0.0.1", tool: "desk__echo", reason: "Acme's leak" });

  expect(await other.call("help__echo")).toBeRefused("revoked");
  expect(upstream.calls).toHaveLength(1);
  expect(receipt.reason).toBe("Acme's leak");
  const globex = gateway.tenant("globex");
  expect(JSON.stringify([await globex.receipt(receipt.id), await globex.audit()])).not.toContain("leak");
});

test("a fleet that takes several steps is covered whole, and a failure in any step is named", async () => {
  const { gateway, api, ok } = await startFleet([]);
  const names = Array.from({ length: FLEET_LIMITS.tenantsPerStep + 20 }, (_, index) => `t${1000 + index}`);
  await times(names.length, (index) => gateway.tenant(names[index]).configure({}));
  const failing = [names[0], names.at(-1)!];
  await gateway.fail({ objects: "throw", tenants: failing, isolate: 0 });

  const { status, body } = await api("POST", "/revocations", { ...CLOSE, force: true });

  expect([status, body.tenants]).toMatchObject([202, { total: names.length, pending: failing }]);
  await gateway.restart();
  await expect.poll(async () => (await ok("GET", "/revocations")).revocations[0].tenants.pending).toEqual([]);
  const receipts = await times(names.length, (index) => gateway.tenant(names[index]).receipt(body.id));
  expect(new Set(receipts.map(({ status }) => status))).toEqual(new Set(["active"]));
});
