import * as fc from "fast-check";
import { expect, test } from "vitest";
import { chain, type Tip } from "../../src/audit/batch.ts";
import { GENESIS, linkHash } from "../../src/policy/audit-chain.ts";
import { exportLine, verifyExport } from "../../src/policy/audit-export.ts";
import { supportDesk } from "../support/index.ts";
import { exported, idOf, repeat, settled, slowCall, verify } from "./desk.ts";

const OTHERS = "kind, user, tool, agent, server, decision, outcome, hash, ending, body";

/** A tenant with two late outcomes: one that a later event carries, and one that only the head does. */
async function history() {
  const desk = await supportDesk();
  const { gateway, admin, agent } = desk;
  await agent.call("desk__echo");
  await settled(admin);
  const carried = await slowCall(desk);
  await carried.end();
  await agent.call("desk__close_ticket");
  await settled(admin);
  const last = await slowCall(desk);
  await last.end();
  return { ...desk, id: await idOf(gateway, admin), plain: carried.seq - 1, carried: carried.seq, last: last.seq };
}

test("verification finds a row that is changed in any column, missing or inserted", async () => {
  const { gateway, admin, id, plain, carried, last } = await history();
  expect(await verify(admin)).toMatchObject({
    intact: true,
    fault: null,
    first: 1,
    checked: last,
    head: { seq: last },
  });
  expect((await admin.audit()).filter((event) => "settles" in event)).toEqual([]);

  const columns = `tenant, at, seq, ${OTHERS}`;
  await gateway.d1(`CREATE TABLE saved AS SELECT ${columns} FROM events WHERE tenant = ?`, id);
  const row = (seq) => `WHERE tenant = '${id}' AND seq = ${seq}`;
  const set = (seq, change) => `UPDATE events SET ${change} ${row(seq)}`;
  const copy = (seq, at, as) =>
    `INSERT INTO events (${columns}) SELECT tenant, ${at}, ${as}, ${OTHERS} FROM events ${row(seq)}`;
  const edits: [string, string, number][] = [
    [set(plain, "body = replace(body, 'alice', 'bob'), user = 'bob'"), "changed", plain],
    ...OTHERS.split(", ").map((column): [string, string, number] => [set(plain, `${column} = 'x'`), "changed", plain]),
    [set(plain, "tool = NULL"), "changed", plain],
    [set(plain, "at = at || '0'"), "changed", plain],
    [set(plain, "seq = 900"), "changed", plain],
    [set(plain, "tenant = 'other'"), "missing", plain],
    [set(plain, `ending = '{"outcome":"failed"}', outcome = 'failed'`), "changed", plain],
    [set(carried, "ending = replace(ending, 'ok', 'cut'), outcome = 'cut'"), "changed", carried],
    [set(carried, "ending = NULL, outcome = 'running'"), "changed", carried],
    [set(last, "ending = replace(ending, 'ok', 'cut'), outcome = 'cut'"), "changed", last],
    [set(last, "ending = NULL, outcome = 'running'"), "changed", last],
    [`DELETE FROM events ${row(1)}`, "missing", 1],
    [`DELETE FROM events ${row(plain)}`, "missing", plain],
    [`DELETE FROM events ${row(last)}`, "missing", last],
    [`DELETE FROM events WHERE tenant = '${id}'`, "missing", 1],
    [copy(1, "'2000'", 0), "inserted", 0],
    [copy(plain, "at || '0'", plain), "inserted", plain],
    [copy(plain, "at", 900), "inserted", 900],
    [copy(last, "at", last + 1), "inserted", last + 1],
    [copy(last, "'2999'", 2), "inserted", 2],
  ];
  for (const [edit, kind, seq] of edits) {
    await gateway.d1(edit);
    expect(await verify(admin), edit).toMatchObject({ intact: false, fault: { kind, seq } });
    await gateway.d1("DELETE FROM events WHERE tenant IN (?, 'other')", id);
    await gateway.d1(`INSERT INTO events (${columns}) SELECT * FROM saved`);
  }
  expect(await verify(admin, { limit: "2" })).toMatchObject({ intact: true, steps: Math.ceil(last / 2) });

  const [before, newest] = await gateway.d1("SELECT hash, body FROM saved WHERE seq >= ? ORDER BY seq", last - 1);
  const body = newest.body.replace('"hang"', '"echo"');
  await gateway.d1(set(last, "body = ?, hash = ?, tool = 'echo'"), body, linkHash(before.hash, body));
  expect(await verify(admin)).toMatchObject({ fault: { kind: "changed", seq: last } });
});

test("a call that ends during a verification is no fault, but an outcome made up for a running call is", async () => {
  const desk = await supportDesk();
  const { gateway, admin, agent } = desk;
  const slow = await slowCall(desk);
  const forge = "UPDATE events SET ending = ?, outcome = 'ok' WHERE tenant = ? AND seq = ?";
  await gateway.d1(forge, '{"outcome":"ok"}', await idOf(gateway, admin), slow.seq);
  expect(await verify(admin)).toMatchObject({ fault: { kind: "changed", seq: slow.seq } });

  const { next: cursor } = await admin.ok("GET", "/audit/verify?limit=1");
  await slow.end();
  await repeat(3, () => agent.call("desk__echo"));
  await admin.audit();
  expect(await verify(admin, { cursor })).toMatchObject({ intact: true, head: { seq: slow.seq } });
});

test("an export has the events that the API shows, and verifies offline however it was saved", async () => {
  const { gateway, admin, id, plain, carried, last } = await history();
  const { head } = await verify(admin);
  const lines = (await exported(admin)).trim().split("\n");
  expect(lines.map((line) => JSON.parse(line))).toMatchObject((await admin.audit()).toReversed());
  expect(await verifyExport(lines, head)).toMatchObject({ intact: true, events: last, head: { hash: head.hash } });
  expect(await verifyExport(`\uFEFF${lines.join("\r\n")}\r\n\r\n`.split("\n"))).toMatchObject({ intact: true });

  const edited = (seq, from, to) => lines.with(seq - 1, lines[seq - 1].replace(from, to));
  const faultOf = async (file, pinned?) => (await verifyExport(file, pinned)).fault;
  expect(await faultOf(edited(plain, "alice", "bob"))).toEqual({ kind: "changed", seq: plain, line: plain });
  expect(await faultOf(edited(carried, '"ok"', '"cut"'))).toMatchObject({ kind: "changed", seq: carried });
  expect(await faultOf(edited(plain, "{", '{"user":"bob",'))).toMatchObject({ kind: "unreadable", line: plain });
  expect(await faultOf(lines.slice(1))).toMatchObject({ kind: "missing", seq: 1 });
  expect(await faultOf(lines.slice(0, -1))).toMatchObject({ kind: "missing", seq: last });
  expect(await faultOf(lines.toSpliced(plain, 0, lines[plain - 1]))).toMatchObject({ kind: "inserted", seq: plain });
  expect(await faultOf(lines, { seq: plain, hash: head.hash })).toMatchObject({ kind: "changed", seq: plain });
  expect(await faultOf(lines, { ...head, seq: last + 1 })).toMatchObject({ kind: "missing", seq: last + 1 });
  expect(await faultOf((await exported(admin, { user: "alice" })).split("\n"))).toMatchObject({ kind: "unreadable" });

  await gateway.d1("DELETE FROM events WHERE tenant = ? AND seq = 1", id);
  expect(await faultOf((await exported(admin)).split("\n"))).toMatchObject({ kind: "missing", seq: 1 });
});

test("however calls, endings and writes interleave, the chain verifies, and not without any one line", async () => {
  const step = fc.record({
    user: fc.string({ unit: "binary" }),
    clock: fc.nat(5),
    ends: fc.option(fc.nat()),
    writes: fc.boolean(),
  });
  const property = fc.asyncProperty(
    fc.array(step, { minLength: 1, maxLength: 30 }),
    fc.nat(),
    async (steps, dropped) => {
      let tip: Tip = { ...GENESIS, settles: [], running: {}, bytes: 0 };
      let entries: any = { events: [], endings: [] };
      const rows: any[] = [];
      const running: number[] = [];
      for (const [index, { user, clock, ends, writes }] of steps.entries()) {
        entries.events.push({
          seq: index + 1,
          at: new Date(clock).toISOString(),
          kind: "call",
          user,
          outcome: "running",
        });
        running.push(index + 1);
        const [seq] = ends === null ? [] : running.splice(ends % running.length, 1);
        if (seq) entries.endings.push({ seq, ending: { durationMs: ends, outcome: "ok" } });
        if (!writes && index < steps.length - 1) continue;
        const batch = chain(tip, entries);
        rows.push(...batch.rows.map((row) => ({ ...row, ending: null })));
        for (const late of batch.late) rows[late.seq - 1].ending = JSON.stringify(late.ending);
        [tip, entries] = [batch.tip, { events: [], endings: [] }];
      }
      const ends = ({ seq }) => ({
        ...(seq === 1 && { previous: GENESIS.hash }),
        ...(seq === tip.seq && { head: tip }),
      });
      const lines = rows.map((row) => exportLine(row, ends(row)));
      expect(rows.map(({ at }) => at)).toEqual(rows.map(({ at }): string => at).toSorted());
      expect(Object.keys(tip.running).map(Number)).toEqual(running);
      expect(await verifyExport(lines)).toMatchObject({ intact: true });
      expect(await verifyExport(lines.toSpliced(dropped % lines.length, 1))).toMatchObject({ intact: false });
    },
  );
  await fc.assert(property, { seed: 6, numRuns: 200 });
});

test("verification finds a tenant that was renamed or hidden in the fleet's audit", async () => {
  const { gateway, admin } = await supportDesk();
  const id = await idOf(gateway, admin);
  expect(await verify(admin)).toMatchObject({ intact: true });

  for (const edit of ["UPDATE tenants SET name = 'other'", "DELETE FROM tenants"]) {
    await gateway.d1(`${edit} WHERE id = ?`, id);
    expect(await verify(admin), edit).toMatchObject({ intact: false, fault: { kind: "changed", seq: 1 } });
  }
});

test("verification finds a second chain under the tenant's name", async () => {
  const { gateway, admin } = await supportDesk();
  expect(await verify(admin)).toMatchObject({ intact: true });
  await gateway.d1("INSERT INTO tenants VALUES ('ten_0', ?)", admin.name);
  expect(await verify(admin)).toMatchObject({ intact: false, fault: { kind: "inserted" } });
});
