import { expect, test } from "vitest";
import { chain, type Tip } from "../../src/audit/batch.ts";
import { deleteThrough } from "../../src/audit/purge.ts";
import { queryEvents, queryFleetEvents } from "../../src/audit/query.ts";
import { callSeries } from "../../src/audit/series.ts";
import { writeBatch } from "../../src/audit/write.ts";
import { GENESIS } from "../../src/policy/audit-chain.ts";
import { sharedGateway, startGateway } from "../support/index.ts";

const ROWS = 30_000;
const at = (seq: number) => new Date(seq * 1000).toISOString();

/** D1, counting the rows that it reads. */
function metered(real) {
  const db: any = { read: 0 };
  const counted = (result) => ((db.read += result.meta.rows_read), result);
  db.batch = async (statements) => (await real.batch(statements.map(({ bound }) => bound))).map(counted);
  db.prepare = (sql) => ({
    bind(...values) {
      const bound = real.prepare(sql).bind(...values);
      const run = async () => counted(await bound.run());
      return { bound, run, raw: () => run().then(() => bound.raw()) };
    },
  });
  return db;
}

test("no write, indexed query or deletion reads more than a small part of a tenant's rows", async () => {
  const db = metered(await (await sharedGateway()).miniflare.getD1Database("AUDIT"));
  const source = { id: "ten_large", name: "large" };
  const events: any[] = Array.from({ length: ROWS }, (_, index) => ({
    seq: index + 1,
    at: at(index + 1),
    kind: "call",
    decision: "allowed",
    outcome: "ok",
    user: "busy",
    tool: "echo",
    ...(index === 0 && { user: "rare", tool: "slow", outcome: "running" }),
  }));
  const start: Tip = { ...GENESIS, settles: [], running: {}, bytes: 0 };
  const batch = chain(start, { events, endings: [] });
  await writeBatch(db, source, batch);

  const found = (query, count: number) => async () =>
    expect((await queryEvents(db, source.id, query)).events).toHaveLength(count);
  const { next: cursor } = await queryEvents(db, source.id, { until: at(200) });
  const jobs = {
    "a late outcome": () =>
      writeBatch(db, source, chain(batch.tip, { events: [], endings: [{ seq: 1, ending: { outcome: "cut" } }] })),
    "a rare user": found({ user: "rare" }, 1),
    "an absent user and a busy tool": found({ user: "nobody", tool: "echo" }, 0),
    "a busy user and a rare tool": found({ user: "busy", tool: "slow" }, 0),
    "a busy user and a busy tool": found({ user: "busy", tool: "echo" }, 100),
    "a busy user's refusals": found({ user: "busy", decision: "refused" }, 0),
    "calls that were cut": found({ outcome: "cut" }, 1),
    "an early span": found({ since: at(10), until: at(19), tool: "echo" }, 10),
    "a late page": found({ cursor, until: at(ROWS) }, 100),
    "the fleet": async () => expect((await queryFleetEvents(db, {})).events).toHaveLength(100),
    "a chart": async () =>
      expect(await callSeries(db, source.id, { since: 0, bucketMs: 1e9, buckets: 1 })).toMatchObject([
        { allowed: ROWS },
      ]),
    "a deletion": async () => expect(await deleteThrough(db, source.id, { at: at(50), seq: 50 })).toBe(false),
  };
  for (const [name, job] of Object.entries(jobs)) {
    db.read = 0;
    await job();
    expect(db.read, name).toBeLessThan(ROWS / 10);
  }
  await found({ agent: "nobody" }, 0)();
  expect(db.read, "a filter without an index").toBeGreaterThan(ROWS / 2);
});

test.for([
  ["a plain call", {}],
  ["a call with its arguments", { arguments: "a".repeat(550) }],
  ["a refusal of a long name", { decision: "unknown_tool", outcome: undefined, tool: "a".repeat(1000) }],
  ["a name in another script", { tool: "語".repeat(200) }],
] as const)("retention counts all the space that %s takes in D1, and not twice that", async ([name, fields]) => {
  const db = await (await startGateway()).miniflare.getD1Database("AUDIT");
  const size = async () => (await db.prepare("SELECT 1").run()).meta.size_after;
  const events: any[] = Array.from({ length: 1000 }, (_, index) => ({
    seq: index + 1,
    at: at(index),
    kind: "call",
    callId: crypto.randomUUID(),
    user: `user-${index % 50}`,
    agent: "bot",
    key: "key_0123456789abcdef",
    method: "tools/call",
    server: "desk",
    tool: "echo",
    version: "v1",
    revision: 1,
    decision: "allowed",
    outcome: "ok",
    durationMs: 12,
    ...fields,
  }));
  const before = await size();
  const batch = chain({ ...GENESIS, settles: [], running: {}, bytes: 0 }, { events, endings: [] });
  await writeBatch(db as any, { id: "ten_0123456789abcdefghij", name }, batch);

  const counted = batch.tip.bytes / ((await size()) - before);
  expect(counted).toBeGreaterThan(1);
  expect(counted).toBeLessThan(2);
});
