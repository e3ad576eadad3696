import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { payments } from "../connections/provider.ts";
import { connectAgent, ERAS, startIssuer, startUpstream, supportDesk, tool } from "../support/index.ts";
import { changes, feedsAt, LIBRARY, opened, quiet, UPDATED } from "./helpers.ts";

/** The runtime lets an object sleep after this long, and only if nothing at all is pending in it. */
const HIBERNATION_MS = 10_000;
const TOOLS = "notifications/tools/list_changed";

describe.each(ERAS)("a %s client's stream", (era) => {
  test("writes at once and stays open", async () => {
    const { agent } = await supportDesk({ agent: { era } });
    const stream = await opened(agent);
    expect(stream).toMatchObject({ status: 200, sse: true });
    await agent.call("desk__echo");
    expect(stream.ended).toBe(false);
  });

  test("a change reaches exactly the agents whose list it alters, through any isolate", async () => {
    const crm = await startUpstream(LIBRARY);
    const grants = [{ server: "desk" }, { server: "crm" }];
    const { admin, config } = await supportDesk({ config: { servers: { crm: { url: crm.url } }, grants } });
    const { key } = await admin.key({ agent: "bot" });
    const at = async (url: string, credential = key) => opened(await connectAgent(url, credential, { era }));
    const streams = {
      shared: await at(admin.mcpUrl({ isolate: 1 })),
      desk: await at(admin.mcpUrl({ isolate: 2, server: "desk" })),
      narrowed: await at(`${admin.mcpUrl()}?servers=crm`),
      bob: await at(admin.mcpUrl({ isolate: 2 }), (await admin.key({ user: "bob" })).key),
    };

    const receipt = await admin.revoke({ server: "desk", tool: "echo", user: "alice" });
    await admin.revoke({ server: "desk", tool: "hang", keepListed: true });
    await admin.configure({ ...config, limits: [{ server: "desk", calls: 5, seconds: 60 }] });
    await admin.revoke({ server: "crm", user: "alice" });
    await admin.request("DELETE", "");
    await Promise.all(Object.values(streams).map(({ done }) => done));

    expect(changes(streams.shared)).toEqual(["tools", "tools", "prompts", "resources"]);
    expect(changes(streams.desk)).toEqual(["tools"]);
    expect(changes(streams.narrowed)).toEqual(["tools", "prompts", "resources"]);
    expect(changes(streams.bob)).toEqual([]);
    expect(receipt.agents).toEqual([expect.objectContaining({ user: "alice", notifiedAt: expect.any(String) })]);
  });

  test("misses no change that is made while the object cannot be reached", async () => {
    const { gateway, admin, agent } = await supportDesk({ agent: { era, isolate: 1 } });
    const stream = await opened(agent);
    await gateway.fail({ objects: "throw", isolate: 1, tenants: [admin.name] });
    await gateway.object(admin.name).reset();
    const { id } = await admin.revoke({ server: "desk", tool: "echo" });
    expect(changes(stream)).toEqual([]);

    await gateway.heal();
    await expect.poll(() => changes(stream)).toEqual(["tools"]);
    await admin.lift(id);
    await expect.poll(() => changes(stream)).toEqual(["tools", "tools"]);
  });

  test("ends when its key is deleted, and leaves the others open", async () => {
    const { admin, agent } = await supportDesk({ agent: { era, isolate: 1 } });
    const [stream, other] = [await opened(agent), await opened(await admin.agent({}, { era }))];
    await admin.deleteKey(agent.keyId);
    expect((await stream.done).broken).toBeUndefined();
    expect((await agent.listen()).status).toBe(401);
    expect(other.ended).toBe(false);
  });

  test("an upstream's own list_changed refreshes the catalogue, through one lookout that is handed on", async () => {
    const { admin, agent, upstream } = await supportDesk({ agent: { era }, upstream: { stateful: era === "legacy" } });
    await opened(agent);
    const second = await opened(await admin.agent({ user: "bob" }, { era, isolate: 1 }));
    const [first] = await feedsAt(upstream, 1);
    upstream.tools.push(tool("first"));
    upstream.notify(TOOLS);
    await expect.poll(() => changes(second)).toEqual(["tools"]);
    expect(await agent.toolNames()).toContain("desk__first");

    upstream.tools.push(tool("unannounced"));
    await admin.deleteKey(agent.keyId);
    await expect.poll(() => first.aborted).toBe(true);
    await expect.poll(() => changes(second)).toEqual(["tools", "tools"]);
    await feedsAt(upstream, 1);
    expect(await admin.audit({ kind: "call" })).toEqual([]);
  });
});

test("a listen is sent only the kinds that it asked for, each under its id", async () => {
  const { admin, agent } = await supportDesk({ upstream: LIBRARY });
  const stream = await opened(agent, { promptsListChanged: true, invented: true }, { id: "mine" });
  await admin.revoke({ server: "desk" });
  await admin.deleteKey(agent.keyId);
  const _meta = { "io.modelcontextprotocol/subscriptionId": "mine" };
  expect((await stream.done).messages).toEqual([
    {
      jsonrpc: "2.0",
      method: "notifications/subscriptions/acknowledged",
      params: { notifications: { promptsListChanged: true }, _meta },
    },
    { jsonrpc: "2.0", method: "notifications/prompts/list_changed", params: { _meta } },
    { jsonrpc: "2.0", id: "mine", result: { resultType: "complete", _meta } },
  ]);
});

test("streams end when their key or token expires", async () => {
  const issuer = await startIssuer();
  const { admin } = await supportDesk({ config: { issuers: [{ issuer: issuer.issuer }] } });
  const exp = Math.ceil(Date.now() / 1000) + 3;
  const withKey = await admin.agent({ expiresAt: new Date(exp * 1000).toISOString() });
  const withToken = await connectAgent(admin.mcpUrl(), await issuer.mint({ aud: admin.mcpUrl(), exp }));
  const streams = await Promise.all([opened(withKey), opened(withToken)]);
  await Promise.all(streams.map(({ done }) => done));
  expect(Date.now()).toBeGreaterThan(exp * 1000 - 100);
});

test("a stream of an unknown tenant or key is refused, and one that cannot be decided is too", async () => {
  const { gateway, admin, agent, upstream } = await supportDesk();
  const stranger = await connectAgent(gateway.tenant().mcpUrl(), agent.key, { era: "legacy", initialize: false });
  expect((await stranger.listen()).status).toBe(401);
  expect((await (await connectAgent(admin.mcpUrl(), "cgk_unknown")).listen()).status).toBe(401);
  await gateway.fail({ objects: "throw", tenants: [admin.name] });
  const answer = await (await agent.listen()).done;
  await gateway.heal();
  expect(answer).toBeRefused("authority_unavailable");
  expect(upstream.requests).toEqual([]);
});

test("a caller's streams are limited, and one that was closed makes room", async () => {
  const { agent } = await supportDesk();
  const streams = await Promise.all(Array.from({ length: 100 }, () => opened(agent)));
  const over = await (await agent.listen()).done;
  expect(over).toBeRefused("rate_limited");
  expect(over.error.message).toContain("100 streams");
  streams[0].close();
  await expect.poll(async () => (await agent.listen()).sse).toBe(true);
});

test("an idle stream leaves nothing pending in the object, and is still told after it has hibernated", async () => {
  const { gateway, admin, agent, upstream } = await supportDesk({ upstream: LIBRARY });
  const stream = await opened(agent, { toolsListChanged: true, resourceSubscriptions: ["doc://desk__guide"] });
  const plain = await opened(agent);
  await expect.poll(async () => (await admin.status()).running).toBe(0);
  await quiet(gateway, admin.name);
  await (await connectAgent(admin.mcpUrl(), "cgk_unknown")).call("desk__echo");
  expect((await admin.status()).rejections).toHaveLength(1);
  const before = (await gateway.usage(admin.name)).objectRequests;
  await sleep(HIBERNATION_MS / 2);
  upstream.notify(UPDATED, { uri: "doc://guide" });
  await sleep(HIBERNATION_MS / 2 + 3000);
  await expect.poll(() => plain.text.match(/keep-alive/g)?.length).toBeGreaterThan(1);
  expect((await gateway.usage(admin.name)).objectRequests).toBe(before);
  // Reasons for 401s are kept in memory only, so their loss shows that it slept.
  expect((await admin.status()).rejections).toEqual([]);

  await admin.revoke({ server: "desk", tool: "echo" });
  await expect.poll(() => [changes(stream), changes(plain)]).toEqual([["tools"], ["tools"]]);
  upstream.notify(UPDATED, { uri: "doc://guide" });
  await expect.poll(() => stream.received(UPDATED)).toHaveLength(2);
  expect(upstream.received("subscriptions/listen")).toHaveLength(1);
});

test("an upstream that answers 405 is left alone, and one that hangs up is listened to again", async () => {
  const crm = await startUpstream();
  const config = { servers: { crm: { url: crm.url } }, grants: [{ server: "desk" }, { server: "crm" }] };
  const { agent, upstream } = await supportDesk({ upstream: { era: "legacy" }, config });
  crm.intercept("subscriptions/listen", (_, response) => response.writeHead(503).end(), { times: 3 });
  const stream = await opened(agent);
  await feedsAt(crm, 1);
  crm.tools.push(tool("added_while_away"));
  for (const response of crm.streams.keys()) response.end();
  await expect.poll(() => changes(stream)).toEqual(["tools"]);
  expect(upstream.requests.map(({ httpMethod }) => httpMethod)).toEqual(["GET"]);
});

test("where catalogues are per user, each connected user has a lookout with their own token", async () => {
  const { admin, agent, upstream, connect, remove } = await payments();
  const [alice, again] = [await opened(agent), await opened(agent)];
  const bob = await opened(await admin.agent({ user: "bob" }));
  await connect("alice");
  const [hers] = await feedsAt(upstream, 1);
  await expect.poll(() => changes(again)).toContain("tools");
  expect(changes(bob)).toEqual([]);
  await connect("bob");
  const [, his] = await feedsAt(upstream, 2);
  expect(his.headers.authorization).not.toBe(hers.headers.authorization);
  await remove("alice");
  expect(await feedsAt(upstream, 1)).toEqual([his]);
  expect(alice.ended).toBe(false);
});

test("a lookout spends no quota and asks for no approval", async () => {
  const limits = [{ server: "desk", calls: 1, seconds: 600, per: "tenant" }];
  const approvals = [{ server: "desk", user: "alice", approvers: { user: "carol" } }];
  const { admin, agent, upstream } = await supportDesk({ config: { limits, approvals } });
  await opened(agent);
  await feedsAt(upstream, 1);
  expect(await admin.audit({ kind: "call" })).toEqual([]);
  expect(await (await admin.agent({ user: "bob" })).call("desk__echo")).toSucceed();
});

test("a caller without a grant opens no feed", async () => {
  const { admin, agent, upstream } = await supportDesk({ config: { grants: [{ server: "desk", user: "bob" }] } });
  await opened(agent);
  await admin.status();
  expect(upstream.requests).toEqual([]);
  await opened(await admin.agent({ user: "bob" }));
  await feedsAt(upstream, 1);
  const events = await admin.audit({ kind: "change" });
  expect(events.filter(({ action }) => action === "feed.open")).toMatchObject([{ user: "bob", server: "desk" }]);
});
