import { test } from "vitest";
import { verifyExport } from "../../src/policy/audit-export.ts";
import { sharedGateway, startGateway, supportDesk } from "../support/index.ts";
import { exported, idOf, repeat, settled, slowCall, verify } from "./desk.ts";

const DAY = 86_400_000;

test.concurrent("with D1 down calls go on and reads answer 503, and afterwards each call has one event", async ({
  expect,
}) => {
  const { gateway, admin, agent, upstream } = await supportDesk({ gateway: await startGateway() });
  const id = await idOf(gateway, admin);
  await gateway.fail({ d1: true });
  try {
    await repeat(20, async () => expect(await agent.call("desk__echo")).toSucceed());
    for (const path of ["/audit", "/audit/export", "/audit/verify"])
      expect((await admin.request("GET", path)).status).toBe(503);
    expect((await gateway.request("GET", "/admin/audit")).status).toBe(503);
    await settled(admin);
    await gateway.object(admin.name).reset();
    await repeat(20, async () => expect(await agent.call("desk__echo")).toSucceed());
    expect(await admin.ok("GET", "/audit/status")).toMatchObject({ backlog: 40 });
    await expect
      .poll(() => gateway.object(admin.name).sql("SELECT 1 FROM records WHERE kind = 'audit-setback'"))
      .toHaveLength(1);
  } finally {
    await gateway.heal();
  }

  // No read asks for it: the alarm catches up by itself.
  const written = "SELECT count(*) AS calls FROM events WHERE tenant = ? AND outcome = 'ok'";
  await expect.poll(() => gateway.d1(written, id)).toEqual([{ calls: upstream.calls.length }]);
  expect(new Set((await admin.audit({ kind: "call" })).map(({ callId }) => callId)).size).toBe(40);
  expect(await verify(admin)).toMatchObject({ intact: true });
});

test.concurrent("a crash between D1's write and the object's marks doubles nothing and leaves the chain whole", async ({
  expect,
}) => {
  const { gateway, admin, agent, upstream } = await supportDesk();
  const id = await idOf(gateway, admin);
  const object = gateway.object(admin.name);
  await object.sql(`CREATE TRIGGER crash BEFORE INSERT ON records WHEN NEW.kind = 'audit-chain'
    AND NEW.value LIKE '%"running":{"%' BEGIN SELECT RAISE(ABORT, 'crash'); END`);
  const call = agent.call("desk__hang");
  await expect.poll(() => upstream.calls).toHaveLength(1);
  expect((await admin.request("GET", "/audit")).status).toBe(503);
  const rows = () => gateway.d1("SELECT outcome FROM events WHERE tenant = ? AND kind = 'call'", id);
  expect(await rows()).toEqual([{ outcome: "running" }]);

  // The ending is in the journal when the write is repeated. Folding it in then would change the row's hash.
  upstream.release();
  await call;
  await expect.poll(async () => (await admin.request("GET", "/status")).body.running).toBe(0);
  await expect.poll(() => object.sql("DROP TRIGGER IF EXISTS crash")).toEqual([]);

  await expect.poll(() => admin.audit({ kind: "call" })).toMatchObject([{ outcome: "ok" }]);
  expect(await rows()).toEqual([{ outcome: "ok" }]);
  expect(await verify(admin)).toMatchObject({ intact: true });
});

test.concurrent("past its cap a tenant loses its oldest events, no other tenant does, and what is left verifies", async ({
  expect,
}) => {
  const neighbour = await supportDesk();
  const before = await neighbour.admin.audit();
  const { gateway, admin, agent, upstream } = await supportDesk({ config: { audit: { retention: { events: 100 } } } });
  const id = await idOf(gateway, admin);
  const slow = await slowCall({ admin, agent, upstream });
  for (let round = 0; round < 4; round++) await repeat(40, () => agent.call("desk__echo"));
  await admin.audit();

  await expect
    .poll(async () => (await gateway.d1("SELECT seq FROM events WHERE tenant = ?", id)).length)
    .toBeLessThanOrEqual(110);
  await slow.end();
  await admin.key();
  const events = await admin.audit();
  expect(events.length).toBeGreaterThanOrEqual(100);
  expect(events.at(-1).seq).toBeGreaterThan(slow.seq);
  expect(await verify(admin)).toMatchObject({ intact: true, first: events.at(-1).seq, checked: events.length });
  expect(await verifyExport((await exported(admin)).split("\n"))).toMatchObject({ intact: true });
  expect(await neighbour.admin.audit()).toEqual(before);
});

test.concurrent("an idle tenant sleeps until its events are due, and its chain goes on after they are gone", async ({
  expect,
}) => {
  const gateway = await sharedGateway();
  const admin = gateway.tenant();
  await admin.configure({ audit: { retention: { days: 2 } } });
  const id = await idOf(gateway, admin);
  const object = gateway.object(admin.name);
  await expect.poll(() => object.alarm()).toBeGreaterThan(Date.now() + DAY);
  expect(await object.alarm()).toBeLessThan(Date.now() + 2 * DAY);

  const then = new Date(Date.now() - 3 * DAY).toISOString();
  await gateway.d1("UPDATE events SET at = ? WHERE tenant = ?", then, id);
  await object.sql("UPDATE records SET value = json_set(value, '$.tip.at', ?) WHERE kind = 'audit-chain'", then);
  await admin.key();

  await expect.poll(() => admin.audit()).toMatchObject([{ action: "key.create" }]);
  expect(await verify(admin)).toMatchObject({ intact: true, checked: 1 });
});

test.concurrent("a config cannot ask to keep more than the ceiling", async ({ expect }) => {
  const admin = (await sharedGateway()).tenant();
  const { status, body } = await admin.request("PUT", "", { audit: { retention: { events: 1e9 } } });
  expect([status, body.errors[0].field]).toEqual([422, "audit.retention.events"]);
});

test.concurrent("a database without its tables is named as the cause", async ({ expect }) => {
  const gateway = await startGateway();
  await gateway.d1("ALTER TABLE events RENAME TO aside");
  const { admin, agent } = await supportDesk({ gateway });
  expect(await agent.call("desk__echo")).toSucceed();
  expect((await admin.request("GET", "/audit")).body).toMatchObject({
    status: 503,
    detail: expect.stringContaining("migrations apply"),
  });

  await gateway.d1("ALTER TABLE aside RENAME TO events");
  expect(await admin.audit({ kind: "call" })).toHaveLength(1);
});
