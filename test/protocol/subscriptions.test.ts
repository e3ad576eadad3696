import { describe, expect, test } from "vitest";
import { startUpstream, supportDesk, type Agent } from "../support/index.ts";
import { changes, ERA_PAIRS, feedsAt, LIBRARY, opened, speaking, UPDATED } from "./helpers.ts";

/** An older client subscribes at one isolate and listens at another. */
async function subscribed(agent: Agent, uris: string[], url: string) {
  if (agent.era === "modern") return opened(agent, { toolsListChanged: true, resourceSubscriptions: uris }, { url });
  const stream = await opened(agent, undefined, { url });
  for (const uri of uris) expect(await agent.request("resources/subscribe", { uri })).toSucceed();
  return stream;
}

const updates = (stream) => stream.received(UPDATED).map(({ params }) => params.uri);

describe.each(ERA_PAIRS)("a $client client and a $server upstream", ({ client, server }) => {
  const desk = (place = {}) =>
    supportDesk({ upstream: { ...LIBRARY, ...speaking(server) }, agent: { era: client, ...place } });

  test.each([
    { place: {}, uri: "doc://desk__guide" },
    { place: { server: "desk" }, uri: "doc://guide" },
  ])("updates of $uri arrive until a revocation closes the feed", async ({ place, uri }) => {
    const { admin, agent, upstream } = await desk(place);
    const stream = await subscribed(agent, [uri], admin.mcpUrl({ ...place, isolate: 1 }));
    await feedsAt(upstream, 1);
    expect(upstream.requests.filter(({ text }) => text.includes('"doc://guide"'))).toHaveLength(1);
    for (const changed of ["doc://notes", "doc://guidebook", "doc://guide", "doc://guide/part"]) {
      upstream.notify(UPDATED, { uri: changed });
    }
    await expect.poll(() => updates(stream)).toEqual([uri, `${uri}/part`]);
    expect(stream.text).not.toContain('"feed"');

    const { id } = await admin.revoke({ server: "desk", user: "alice" });
    upstream.notify(UPDATED, { uri: "doc://guide" });
    const seen = upstream.requests.length;
    await feedsAt(upstream, 0);
    await expect.poll(() => changes(stream)).toContain("tools");
    expect(upstream.requests).toHaveLength(seen);

    await admin.lift(id);
    await feedsAt(upstream, 1);
    upstream.notify(UPDATED, { uri: "doc://guide/later" });
    await expect.poll(() => updates(stream)).toEqual([uri, `${uri}/part`, `${uri}/later`]);
    expect(await admin.audit({ kind: "call" })).toMatchObject([
      { server: "desk", name: "doc://guide", decision: "allowed", outcome: "ok" },
    ]);
  });

  test("updates go on across a reset of the object and an upstream that forgets everything", async () => {
    const { gateway, admin, agent, upstream } = await desk();
    const stream = await subscribed(agent, ["doc://desk__guide"], admin.mcpUrl({ isolate: 2 }));
    await feedsAt(upstream, 1);
    await gateway.object(admin.name).reset();
    upstream.notify(UPDATED, { uri: "doc://guide" });
    await expect.poll(() => updates(stream)).toHaveLength(1);

    upstream.forgetSessions();
    for (const response of upstream.streams.keys()) response.end();
    await expect.poll(() => upstream.requests.filter(({ text }) => text.includes('"doc://guide"'))).toHaveLength(2);
    await feedsAt(upstream, 1);
    upstream.notify(UPDATED, { uri: "doc://guide" });
    await expect.poll(() => updates(stream)).toHaveLength(2);
  });
});

describe.each(["legacy", "modern"] as const)("an older client and a %s upstream", (server) => {
  test("a subscription made before the stream opens counts, and one that is ended does not", async () => {
    const { agent, upstream } = await supportDesk({
      upstream: { ...LIBRARY, ...speaking(server) },
      agent: { era: "legacy" },
    });
    for (const uri of ["doc://desk__guide", "doc://desk__notes"]) await agent.request("resources/subscribe", { uri });
    const stream = await opened(agent);
    await feedsAt(upstream, 1);
    expect(await agent.request("resources/unsubscribe", { uri: "doc://desk__guide" })).toSucceed();
    await feedsAt(upstream, 1);
    for (const uri of ["doc://guide", "doc://notes"]) upstream.notify(UPDATED, { uri });
    await expect.poll(() => updates(stream)).toEqual(["doc://desk__notes"]);
    expect(upstream.received("resources/unsubscribe")).toHaveLength(server === "legacy" ? 1 : 0);
  });
});

test("a listen is acknowledged with the subscriptions that were allowed, and the rest are on record", async () => {
  const crm = await startUpstream(LIBRARY);
  const { admin, agent } = await supportDesk({ upstream: LIBRARY, config: { servers: { crm: { url: crm.url } } } });
  crm.requests.length = 0;
  const stream = await opened(agent, { resourceSubscriptions: ["doc://desk__guide", "doc://crm__guide"] });
  expect(stream.messages[0].params).toMatchObject({
    notifications: { resourceSubscriptions: ["doc://desk__guide"] },
    _meta: { "callgate/denials": [{ uri: "doc://crm__guide", code: "unknown_tool" }] },
  });
  expect(await admin.audit({ server: "crm", kind: "call" })).toMatchObject([{ decision: "unknown_tool" }]);
  expect(crm.requests).toEqual([]);
});

test("a flood of updates arrives in order, and a client that leaves takes its feed and its session along", async () => {
  const { gateway, admin, agent, upstream } = await supportDesk({ upstream: { ...LIBRARY, stateful: true } });
  const stream = await opened(agent, { resourceSubscriptions: ["doc://desk__guide"] });
  const parts = Array.from({ length: 200 }, (_, part) => `guide/${part}`);
  for (const part of parts) upstream.notify(UPDATED, { uri: `doc://${part}` });
  await expect.poll(() => updates(stream)).toEqual(parts.map((part) => `doc://desk__${part}`));

  stream.close();
  await expect.poll(() => [upstream.streams.size, upstream.sessions.size]).toEqual([0, 0]);
  const kept = () => gateway.object(admin.name).sql("SELECT key FROM records WHERE kind = 'stream-subscriptions'");
  await expect.poll(kept).toEqual([]);
});

test("subscriptions past the limit are refused with its name", async () => {
  const { admin, agent } = await supportDesk({ upstream: LIBRARY });
  const uris = Array.from({ length: 101 }, (_, id) => `ticket://desk__open/${id}`);
  expect((await (await agent.listen({ resourceSubscriptions: uris })).done).error.message).toContain("limit of 100");
  const older = await admin.agent({}, { era: "legacy" });
  const answers = await Promise.all(uris.map((uri) => older.request("resources/subscribe", { uri })));
  expect(answers.flatMap(({ error }) => error?.message ?? [])).toEqual([expect.stringContaining("100 subscriptions")]);
});

test("a subscription that the upstream turns down is not kept", async () => {
  const refuse = () => Promise.reject({ code: -32002, message: "No such resource" });
  const { agent, upstream } = await supportDesk({
    upstream: { ...LIBRARY, stateful: true, methods: { "resources/subscribe": refuse } },
    agent: { era: "legacy" },
  });
  expect((await agent.request("resources/subscribe", { uri: "doc://desk__guide" })).error.code).toBe(-32002);
  const stream = await opened(agent);
  await feedsAt(upstream, 1);
  upstream.notify(UPDATED, { uri: "doc://guide" });
  upstream.notify("notifications/message", { level: "info", data: "after" });
  await expect.poll(() => stream.messages).toMatchObject([{ method: "notifications/message" }]);
});

test("an older client hears its own upstream session, and no other, and answers it from any isolate", async () => {
  const options = { era: "legacy", capabilities: { roots: { listChanged: true } } } as const;
  const { admin, agent, upstream } = await supportDesk({ upstream: { stateful: true }, agent: options });
  const bob = await admin.agent({ user: "bob" }, options);
  const [bobs, stream] = [await opened(bob), await opened(agent)];
  await agent.call("desk__echo");
  await feedsAt(upstream, 2);
  const session = upstream.calls[0].headers["mcp-session-id"];
  const [own] = [...upstream.streams].find(([, { headers }]) => headers["mcp-session-id"] === session)!;

  upstream.notify("notifications/message", { level: "info", data: "hello" });
  own.write(
    `data: {"jsonrpc":"2.0","id":7,"method":"roots/list"}\n\ndata: {"jsonrpc":"2.0","id":8,"method":"ping"}\n\n`,
  );
  await expect.poll(() => stream.messages).toMatchObject([{ params: { data: "hello" } }, { method: "roots/list" }]);
  const { id } = stream.messages[1];
  expect((await bob.respond(id, { roots: [{ uri: "file:///bob" }] })).status).toBe(400);
  const roots = [{ uri: "file:///alice" }];
  expect((await agent.respond(id, { roots }, { url: admin.mcpUrl({ isolate: 2 }) })).status).toBe(202);
  const answers = () => upstream.requests.filter(({ message }) => message?.result).map(({ message }) => message);
  await expect.poll(answers).toHaveLength(2);
  expect(answers()).toContainEqual({ jsonrpc: "2.0", id: 7, result: { roots } });
  expect(bobs.messages).toEqual([]);

  await agent.send(undefined, { httpMethod: "DELETE" });
  await stream.done;
  await feedsAt(upstream, 1);
});
