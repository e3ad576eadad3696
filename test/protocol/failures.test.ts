import { describe, expect, test } from "vitest";
import { connectAgent, ERAS, sendJson, startUpstream, supportDesk, tool } from "../support/index.ts";
import { quiet, textOf } from "./helpers.ts";

const LOST = "Bad Request: No valid session ID provided";
const SSE = { "content-type": "text/event-stream" };

describe.each(ERAS)("a %s client", (era) => {
  test("gets a prompt outcome_unknown whenever the upstream may have acted, and nothing is sent twice", async () => {
    const spare = await startUpstream();
    const { admin, agent, upstream, config } = await supportDesk({ agent: { era } });
    const versions = { v1: { url: upstream.url }, v2: { url: spare.url } };
    await admin.configure({ ...config, servers: { desk: { versions, default: "v1" } } });
    const failures = [
      (response) => response.destroy(),
      ...[500, 502, 503, 202, 404, 302].map((status) => (response) => response.writeHead(status).end()),
      (response) => response.writeHead(200, SSE).end(": nothing more\n\n"),
      (response) => response.writeHead(200, SSE).end('data: {"jsonrpc":"2.0","id":'),
      (response) => response.writeHead(200, SSE).write("data: {", () => response.destroy()),
      (response) => response.writeHead(200, { "content-type": "text/html" }).end("<p>Sign in</p>"),
      (response) => sendJson(response, { jsonrpc: "2.0", id: "another", result: {} }),
    ];
    for (const [index, fail] of failures.entries()) {
      upstream.intercept("tools/call", (_, response) => fail(response), { times: 1 });
      const answer = await agent.call("desk__close_ticket", {}, { id: `call-${index}` });
      expect(answer, String(fail)).toBeRefused("outcome_unknown", { reached: "maybe", retry: "if_idempotent" });
      expect(answer).toMatchObject({ status: 200, id: `call-${index}` });
      expect(upstream.calls).toHaveLength(index + 1);
    }
    expect(spare.calls).toEqual([]);
  });

  test("never sees an upstream's status or challenge", async () => {
    const { agent, upstream } = await supportDesk({ agent: { era }, upstream: { token: "secret" } });
    const headers = { "www-authenticate": 'Bearer realm="upstream"', "set-cookie": "a=1", "retry-after": "7" };
    for (const [status, code, fields] of [
      [401, "upstream_rejected", {}],
      [403, "upstream_rejected", {}],
      [429, "upstream_unavailable", { retryAfterMs: 7000 }],
    ] as const) {
      const stop = upstream.intercept("tools/call", (_, response) => response.writeHead(status, headers).end());
      const answer = await agent.call("desk__echo");
      expect(answer).toBeRefused(code, { reached: "no", ...fields });
      expect(answer.status).toBe(200);
      expect(Object.keys(headers).filter((name) => answer.headers.has(name))).toEqual([]);
      stop();
    }
  });

  test("keeps its own state at a stateful upstream, which is renewed unseen and never leaked", async () => {
    const tools = [
      tool("select", { run: ({ name }, { state }) => (state.workspace = name) }),
      tool("query", { run: (_args, { state }) => state.workspace ?? "none" }),
    ];
    const { admin, agent, upstream } = await supportDesk({ upstream: { stateful: true, tools }, agent: { era } });
    const bob = await admin.agent({ user: "bob" }, { era });
    await Promise.all([1, 2, 3].map(() => agent.call("desk__select", { name: "red" })));
    await admin.refresh("desk");
    expect(textOf(await agent.call("desk__query", {}, { url: admin.mcpUrl({ isolate: 1 }) }))).toBe("red");
    expect(textOf(await bob.call("desk__query"))).toBe("none");
    expect(upstream.sessions.size).toBe(2);

    upstream.forgetSessions();
    upstream.requests.length = 0;
    const answers = await Promise.all([1, 2, 3].map(() => agent.call("desk__query")));
    expect(answers.map(textOf)).toEqual(["none", "none", "none"]);
    expect(upstream.calls.filter(({ rejected }) => !rejected)).toHaveLength(3);
    expect(upstream.sessions.size).toBe(1);
  });
});

test("a session id is its caller's alone, and a client without one is served", async () => {
  const { admin, agent, upstream } = await supportDesk({ upstream: { stateful: true }, agent: { era: "legacy" } });
  const bob = await connectAgent(agent.url, (await admin.key({ user: "bob" })).key, {
    era: "legacy",
    initialize: false,
  });
  const borrowed = { headers: { "mcp-session-id": agent.sessionId } };
  expect((await bob.call("desk__echo", {}, borrowed)).status).toBe(404);
  expect((await bob.listen(undefined, borrowed)).status).toBe(404);
  expect(upstream.requests).toEqual([]);
  expect(await bob.call("desk__echo")).toSucceed();
});

test("an ended session is closed upstream and refused, and what is kept of any session expires", async () => {
  const { gateway, admin, agent, upstream } = await supportDesk({
    upstream: { stateful: true },
    agent: { era: "legacy" },
  });
  const object = gateway.object(admin.name);
  const expiries = () => object.sql("SELECT expires FROM records WHERE kind = 'client'");
  await agent.call("desk__echo");
  await (await admin.agent({ user: "bob" }, { era: "legacy" })).call("desk__echo");
  await agent.send(undefined, { httpMethod: "DELETE" });
  const after = [agent.call("desk__echo"), agent.request("tools/list"), agent.request("ping"), agent.listen()];
  expect((await Promise.all(after)).map(({ status }) => status)).toEqual([404, 404, 404, 404]);
  expect(upstream.sessions.size).toBe(1);

  await quiet(gateway, admin.name);
  const kept = (await expiries()).map(({ expires }) => expires ?? Infinity);
  expect(Math.max(...kept)).toBeLessThan(Date.now() + 86_400_000);
  expect(await object.alarm()).toBe(Math.min(...kept));
});

test("an upstream that is upgraded to the other era is followed unseen", async () => {
  const { agent, upstream } = await supportDesk({ upstream: { stateful: true } });
  expect(await agent.call("desk__echo")).toSucceed();
  const upgraded = await startUpstream();
  upstream.intercept("POST", async ({ text, headers }, response) => {
    const { "content-length": _, ...others } = headers as Record<string, string>;
    const answer = await fetch(upgraded.url, { method: "POST", body: text, headers: others });
    sendJson(response, await answer.json(), answer.status);
  });
  expect(await agent.call("desk__echo")).toSucceed();
  expect(upgraded.calls.filter(({ rejected }) => !rejected)).toHaveLength(1);
});

test("a redirect is followed within its origin, and no credential follows one to another", async () => {
  const elsewhere = await startUpstream();
  const { admin, agent, upstream } = await supportDesk({ upstream: { token: "secret" } });
  const stop = upstream.intercept("*", ({ path }, response) =>
    path === "/mcp" ? response.writeHead(307, { location: "/mcp/" }).end() : false,
  );
  expect(await agent.call("desk__echo")).toSucceed();
  expect((await admin.refresh("desk")).health).toBe("ok");
  stop();
  for (const status of [307, 308, 302]) {
    const end = upstream.intercept("*", (_, response) => response.writeHead(status, { location: elsewhere.url }).end());
    expect(await agent.call("desk__echo")).not.toSucceed();
    expect((await admin.refresh("desk")).problem).toContain("redirect");
    end();
  }
  expect(elsewhere.requests).toEqual([]);
});

test("a silent call gets its headers and comments early, and then its result", async () => {
  const { agent, upstream } = await supportDesk();
  const call = await agent.stream(agent.message("tools/call", { name: "desk__hang" }));
  await expect.poll(() => call.text.match(/^:/gm)?.length).toBeGreaterThan(1);
  upstream.release();
  expect(textOf(await call.done)).toBe("released");
});

test("a server's timeout ends a call that it leaves silent", async () => {
  const { agent, upstream } = await supportDesk({ upstream: { era: "legacy" }, server: { timeoutSeconds: 1 } });
  const answer = await agent.call("desk__hang");
  expect(answer).toBeRefused("outcome_unknown");
  expect(textOf(answer)).toContain("silent for 1 s");
  await expect.poll(() => upstream.received("notifications/cancelled")).toHaveLength(1);
});

test("a dead upstream's tools stay listed and are refused untried, until it is back", async () => {
  const [dead, hanging] = [await startUpstream(), await startUpstream()];
  const servers = { dead: { url: dead.url }, hanging: { url: hanging.url } };
  const grants = ["desk", "dead", "hanging"].map((server) => ({ server, tool: "echo" }));
  const { admin, agent } = await supportDesk({ config: { servers, grants } });
  const refusal = async () => (await agent.call("dead__echo")).denial;
  await dead.stop();
  hanging.intercept("*", () => true);
  void admin.refresh("hanging").catch(() => undefined);

  await expect.poll(refusal).toMatchObject({ code: "upstream_unavailable", reached: "no" });
  expect(await agent.toolNames()).toEqual(["dead__echo", "desk__echo", "hanging__echo"]);
  expect(await agent.call("desk__echo")).toSucceed();
  expect((await admin.status()).servers.dead.health).toBe("down");
  await dead.start();
  await expect.poll(refusal, { interval: 200 }).toBeUndefined();
  expect(dead.calls).toHaveLength(1);
});

test.for([
  ["with the request's id", (id) => JSON.stringify({ jsonrpc: "2.0", id, error: { code: -32000, message: LOST } })],
  ["as plain text", () => LOST],
] as const)("a session that the upstream rejects with a 400 %s is renewed", async ([, body]) => {
  const { agent, upstream } = await supportDesk({ upstream: { era: "legacy", stateful: true } });
  expect(await agent.call("desk__echo")).toSucceed();
  const lost = upstream.calls[0].headers["mcp-session-id"];
  upstream.intercept("tools/call", ({ headers, message }, response) =>
    headers["mcp-session-id"] === lost ? response.writeHead(400).end(body(message.id)) : false,
  );

  expect(await agent.call("desk__echo")).toSucceed();
  expect(upstream.calls).toHaveLength(3);
});

test("a call whose older upstream closes its stream to be polled is taken up again, and not sent again", async () => {
  const { agent, upstream } = await supportDesk({ upstream: { era: "legacy", stateful: true } });
  upstream.intercept("tools/call", (_, response) => response.writeHead(200, SSE).end("id: 7\nretry: 50\ndata:\n\n"));
  upstream.intercept("GET", ({ headers }, response) => {
    const result = { content: [{ type: "text", text: `after ${String(headers["last-event-id"])}` }] };
    const answer = JSON.stringify({ jsonrpc: "2.0", id: upstream.calls[0].message.id, result });
    return response.writeHead(200, SSE).end(`data: ${answer}\n\n`);
  });

  expect(textOf(await agent.call("desk__echo"))).toBe("after 7");
  expect(upstream.calls).toHaveLength(1);
});
