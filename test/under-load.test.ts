import { expect, test } from "vitest";
import { readText, sendJson, serve, startGateway, supportDesk } from "./support/index.ts";

const AGENTS = 36;
const ERAS = ["modern", "legacy"] as const;

/** Agents that call without pause and never list, spread over `urls`. Each call's arguments are its number. */
async function crowd(admin, urls: string[]) {
  const agents = await Promise.all(
    Array.from({ length: AGENTS }, (_, n) => admin.agent({ user: `user${n}` }, { era: ERAS[n % 2] })),
  );
  const unanswered = new Set<number>();
  const deadline = Date.now() + 150_000;
  const calls = { sent: 0, unanswered, stopped: false };
  const loops = agents.map(async (agent, index) => {
    while (!calls.stopped && Date.now() < deadline) {
      const n = calls.sent++;
      unanswered.add(n);
      const url = urls[index % urls.length];
      await agent.call("desk__echo", { n }, { url }).catch(() => new Promise((resolve) => setTimeout(resolve, 20)));
      unanswered.delete(n);
    }
  });
  return Object.assign(calls, { agents, stop: () => ((calls.stopped = true), Promise.all(loops)) });
}

const until = (condition: () => boolean) => expect.poll(condition, { interval: 2 }).toBe(true);

/**
 * Revokes and lifts under load. Calls that were sent after an acknowledgement, and answered before the
 * request to lift, can only have been decided under the revocation: it counts those that the upstream saw.
 */
async function leakedCalls({ admin, upstream }, urls: string[], rounds: number) {
  const calls = await crowd(admin, urls);
  const forbidden = new Set<number>();
  for (let round = 0; round < rounds; round++) {
    const before = upstream.requests.length;
    await until(() => upstream.requests.length > before);
    const { id } = await admin.revoke({ server: "desk", tool: "echo" });
    const first = calls.sent;
    await until(() => calls.sent - first - calls.unanswered.size >= 6);
    for (let n = first; n < calls.sent; n++) if (!calls.unanswered.has(n)) forbidden.add(n);
    await admin.lift(id);
  }
  await calls.stop();
  expect(forbidden.size).toBeGreaterThanOrEqual(rounds * 6);
  return upstream.calls.filter(({ params }) => forbidden.has(params.arguments.n)).length;
}

test(
  "in 100 rounds over three isolates, no call sent after an acknowledgement gets through",
  { timeout: 180_000 },
  async () => {
    const desk = await supportDesk();
    const urls = [0, 1, 2].map((isolate) => desk.admin.mcpUrl({ isolate }));

    expect(await leakedCalls(desk, urls, 100)).toBe(0);

    const { revocations } = await desk.admin.ok("GET", "/revocations?status=all");
    expect(revocations.map(({ allowedSince }) => allowedSince)).toEqual(Array(100).fill(0));
  },
);

test("the same checker catches a gate that remembers a yes for one second", async () => {
  const desk = await supportDesk({ upstream: { era: "legacy" } });
  let allowedUntil = 0;
  const cachingGate = await serve(async (request, response) => {
    const { id, params } = JSON.parse(await readText(request));
    if (Date.now() > allowedUntil) {
      const { decision } = await desk.admin.explain({ user: "user0", server: "desk", tool: "echo" });
      if (decision !== "allowed") return sendJson(response, { jsonrpc: "2.0", id, result: { isError: true } });
      allowedUntil = Date.now() + 1000;
    }
    const body = JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params: { ...params, name: "echo" } });
    sendJson(response, await (await fetch(desk.upstream.url, { method: "POST", body })).json());
  });

  expect(await leakedCalls(desk, [cachingGate.origin], 10)).toBeGreaterThan(0);
});

test("after kill -9 under load, revocations hold and every call that the upstream saw has one event", async () => {
  const gateway = await startGateway({ isolates: 3, instrumented: false });
  const { admin, upstream, agent } = await supportDesk({ gateway });
  const calls = await crowd(
    admin,
    [0, 1, 2].map((isolate) => admin.mcpUrl({ isolate })),
  );
  expect(await agent.call("desk__close_ticket")).toSucceed();

  for (const tool of ["close_ticket", "list_tickets", "hang"]) {
    const before = upstream.requests.length;
    await until(() => upstream.requests.length > before + 300);
    await admin.revoke({ server: "desk", tool });
    await gateway.restart();
    expect(await agent.call(`desk__${tool}`)).toBeRefused("revoked");
  }
  await calls.stop();

  const events = await admin.audit();
  const recorded = Map.groupBy(events, ({ callId }) => callId);
  const ids = upstream.calls.map(({ message }) => message.id);
  expect(ids.filter((id) => recorded.get(id)?.length !== 1)).toEqual([]);
  expect(new Set(ids).size).toBe(ids.length);
  expect(events.map(({ seq }) => seq)).toEqual(events.map((_, index) => events.length - index));
  expect(upstream.calls.filter(({ params }) => params.name !== "echo")).toHaveLength(1);
  // The calls that died with the process have no Worker left to end them.
  await expect.poll(() => admin.audit({ outcome: "running" }), { timeout: 40_000, interval: 1000 }).toEqual([]);
});
