import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { describe, expect, test } from "vitest";
import { LIMITS } from "../../src/policy/limits.ts";
import { ERAS, supportDesk, tool } from "../support/index.ts";
import { connectSdk1 } from "../support/sdk.ts";
import { ERA_PAIRS, speaking, textOf } from "./helpers.ts";

const LOG_LEVEL = "io.modelcontextprotocol/logLevel";
const ABLE = { elicitation: {}, sampling: {}, roots: {} };
const QUESTIONS = [
  { method: "elicitation/create", answer: { action: "accept", content: { colour: "red" } } },
  {
    method: "sampling/createMessage",
    answer: { role: "assistant", model: "m", content: { type: "text", text: "Hi" } },
  },
  { method: "roots/list", answer: { roots: [{ uri: "file:///work" }] } },
];

const callOf = (agent, name: string, params = {}, how = {}) =>
  agent.stream(agent.message("tools/call", { name, ...params }, how));

/** The `count`th message on a call's stream, once it is there. */
async function heard(stream, count = 1) {
  await expect.poll(() => stream.messages.length).toBeGreaterThanOrEqual(count);
  return stream.messages[count - 1];
}

describe.each(ERA_PAIRS)("a $client client and a $server upstream", ({ client, server }) => {
  async function work(_args, { notify, held, request }) {
    notify("notifications/message", { level: "debug", data: "detail" });
    notify("notifications/message", { level: "error", data: "trouble" });
    notify("notifications/progress", { progressToken: request.params._meta?.progressToken, progress: 1 });
    await held();
    return "done";
  }
  const desk = () =>
    supportDesk({ upstream: { ...speaking(server), tools: [tool("work", { run: work })] }, agent: { era: client } });

  test("progress and logs at the client's level arrive while the call runs", async () => {
    const { agent, upstream } = await desk();
    if (client === "legacy") await agent.request("logging/setLevel", { level: "warning" });
    const meta = { progressToken: "p1", ...(client === "modern" && { [LOG_LEVEL]: "warning" }) };
    const call = await callOf(agent, "desk__work", {}, { meta });
    await heard(call, 2);
    expect(call.messages.map(({ params }) => params)).toEqual([
      { level: "error", data: "trouble" },
      { progressToken: "p1", progress: 1 },
    ]);
    upstream.release();
    expect(textOf(await call.done)).toBe("done");
  });

  test("a cancellation reaches the upstream in its own era's way, and only the caller can give it", async () => {
    const { admin, agent, upstream } = await desk();
    const call = await callOf(agent, "desk__work", {}, { id: 41 });
    const bob = await admin.agent({ user: "bob" }, { era: "legacy" });
    await bob.notify("notifications/cancelled", { requestId: 41 });
    expect((await admin.status()).running).toBe(1);

    if (client === "modern") call.close();
    else await agent.notify("notifications/cancelled", { requestId: 41 }, { url: admin.mcpUrl({ isolate: 1 }) });
    await expect.poll(() => upstream.calls[0].aborted).toBe(true);
    await expect.poll(() => admin.audit({ kind: "call" })).toMatchObject([{ outcome: "cancelled" }]);
    expect(upstream.received("notifications/cancelled").map(({ params }) => params.requestId)).toEqual(
      server === "legacy" ? [upstream.calls[0].message.id] : [],
    );
    expect((await call.done).result).toBeUndefined();
  });
});

describe("between older peers", () => {
  const tools = [tool("ask", { run: async ({ method }, { ask }) => JSON.stringify(await ask(method, { n: 1 })) })];
  const desk = (agent = {}) =>
    supportDesk({ upstream: { stateful: true, tools }, agent: { era: "legacy", capabilities: ABLE, ...agent } });

  test.each(QUESTIONS)("$method is put to the client, whose answer may arrive anywhere", async ({ method, answer }) => {
    const { admin, agent, upstream } = await desk();
    const call = await callOf(agent, "desk__ask", { arguments: { method } });
    const question = await heard(call);
    expect(question).toMatchObject({ method, params: { n: 1 } });
    const bob = await admin.agent({ user: "bob" }, { era: "legacy" });
    expect((await bob.respond(question.id, { forged: true })).status).toBe(400);

    expect((await agent.respond(question.id, answer, { url: admin.mcpUrl({ isolate: 2 }) })).status).toBe(202);
    expect(JSON.parse(textOf(await call.done))).toEqual({ jsonrpc: "2.0", id: 0, result: answer });
    expect(upstream.received("initialize")[0].params.capabilities).toEqual(ABLE);
  });

  test("an answer that comes after a revocation is not passed on", async () => {
    const { admin, agent, upstream } = await desk();
    const call = await callOf(agent, "desk__ask", { arguments: { method: "roots/list" } });
    const { id } = await heard(call);
    await admin.revoke({ server: "desk" });
    expect(await call.done).toBeRefused("revoked", { reached: "maybe" });
    expect((await agent.respond(id, { roots: [] })).status).toBe(400);
    expect(upstream.requests.filter(({ message }) => message?.result)).toEqual([]);
  });

  test.each([{ capabilities: {} }, { era: "modern" }])("a client that cannot be asked is not: %o", async (client) => {
    const { agent, upstream } = await desk(client);
    const answer = await agent.call("desk__ask", { method: "elicitation/create" });
    expect(JSON.parse(textOf(answer)).error.code).toBe(-32601);
    expect(upstream.received("initialize")[0].params.capabilities).toEqual({});
  });

  test("a change of roots or of log level reaches the client's own sessions", async () => {
    const { agent, upstream } = await desk();
    await agent.call("desk__ask", { method: "ping" });
    await agent.notify("notifications/roots/list_changed");
    const session = upstream.calls[0].headers["mcp-session-id"];
    await agent.request("logging/setLevel", { level: "error" });
    for (const method of ["notifications/roots/list_changed", "logging/setLevel"]) {
      expect(upstream.received(method)).toMatchObject([{ headers: { "mcp-session-id": session } }]);
    }
  });
});

describe("an upstream that asks for input in rounds", () => {
  function interview(_args, { request: { params } }) {
    const answers = [...JSON.parse(params.requestState ?? "[]"), ...Object.values(params.inputResponses ?? {})];
    const next = QUESTIONS[answers.length];
    if (!next) return JSON.stringify(answers);
    const inputRequests = { next: { method: next.method, params: {} } };
    return { resultType: "input_required", inputRequests, requestState: JSON.stringify(answers) };
  }
  const desk = (era: (typeof ERAS)[number]) =>
    supportDesk({
      upstream: { tools: [tool("interview", { run: interview }), tool("echo")] },
      agent: { era, capabilities: ABLE },
    });
  const ANSWERS = QUESTIONS.map(({ answer }) => answer);

  test("is answered by a 2026-07-28 client at any isolate", async () => {
    const { admin, agent } = await desk("modern");
    let last = await agent.call("desk__interview");
    for (const [isolate, { method, answer }] of QUESTIONS.entries()) {
      const { inputRequests, requestState } = last.result;
      expect(inputRequests.next.method).toBe(method);
      const params = { name: "desk__interview", arguments: {}, requestState, inputResponses: { next: answer } };
      last = await agent.request("tools/call", params, { url: admin.mcpUrl({ isolate }) });
    }
    expect(JSON.parse(textOf(last))).toEqual(ANSWERS);
  });

  test("has its state sealed to one caller's one request, and decided afresh", async () => {
    const { admin, agent, upstream } = await desk("modern");
    const params = { name: "desk__interview", requestState: (await agent.call("desk__interview")).result.requestState };
    const bob = await admin.agent({ user: "bob" }, { capabilities: ABLE });
    for (const answer of [
      await bob.request("tools/call", params),
      await agent.request("tools/call", { ...params, name: "desk__echo" }),
      await agent.request("tools/call", { ...params, arguments: { other: 1 } }),
      await agent.request("tools/call", { ...params, requestState: "[]" }),
    ]) {
      expect(answer.error.code).toBe(-32602);
    }
    await admin.revoke({ server: "desk", tool: "interview" });
    expect(await agent.request("tools/call", params)).toBeRefused("revoked");
    expect(upstream.calls).toHaveLength(1);
  });

  test("is carried to an older client as requests within one call", async () => {
    const { admin, agent } = await desk("legacy");
    const call = await callOf(agent, "desk__interview");
    for (const [isolate, { method, answer }] of QUESTIONS.entries()) {
      const question = await heard(call, isolate + 1);
      expect(question.method).toBe(method);
      await agent.respond(question.id, answer, { url: admin.mcpUrl({ isolate }) });
    }
    const done = await call.done;
    expect(JSON.parse(textOf(done))).toEqual(ANSWERS);
    expect(done.result).not.toHaveProperty("resultType");
    await expect.poll(() => admin.audit({ kind: "call" })).toMatchObject([{ outcome: "ok" }]);
  });
});

describe("tasks", () => {
  const capabilities = { extensions: { "io.modelcontextprotocol/tasks": {} } };
  async function started() {
    const task = { taskId: "upstream-1", status: "working", ttlMs: 60_000 };
    const scene = await supportDesk({
      upstream: {
        capabilities: { tools: {}, ...capabilities },
        tools: [tool("export", { run: () => ({ resultType: "task", ...task }) })],
        methods: { "tasks/get": () => task, "tasks/update": () => ({}), "tasks/cancel": () => ({}) },
      },
      agent: { capabilities },
    });
    const { taskId } = (await scene.agent.call("desk__export")).result;
    return { ...scene, taskId };
  }

  test("a handle works for its caller anywhere, and for nobody else", async () => {
    const { gateway, admin, agent, upstream, taskId } = await started();
    await gateway.object(admin.name).reset();
    const polled = await agent.request("tasks/get", { taskId }, { url: admin.mcpUrl({ isolate: 1 }) });
    expect(polled.result).toMatchObject({ taskId, status: "working" });
    expect(polled.text).not.toContain("upstream-1");

    const bob = await admin.agent({ user: "bob" }, { capabilities });
    for (const method of ["tasks/get", "tasks/update", "tasks/cancel"]) {
      expect(await bob.request(method, { taskId })).toBeRefused("unknown_tool");
      expect(await agent.request(method, { taskId: "upstream-1" })).toBeRefused("unknown_tool");
    }
    expect(upstream.requests.slice(1)).toMatchObject([{ method: "tasks/get", params: { taskId: "upstream-1" } }]);
  });

  test.each([
    { way: "a revocation", remove: ({ admin }) => admin.revoke({ server: "desk", tool: "export" }) },
    { way: "a removed server", remove: ({ admin }) => admin.configure({}) },
    { way: "a deleted key", remove: ({ admin, agent }) => admin.deleteKey(agent.keyId) },
  ])("$way cancels it upstream and ends polling", async ({ remove }) => {
    const scene = await started();
    const { agent, upstream, taskId } = scene;
    await remove(scene);
    await expect.poll(() => upstream.received("tasks/cancel")).toMatchObject([{ params: { taskId: "upstream-1" } }]);
    expect(await agent.request("tasks/get", { taskId })).not.toSucceed();
    expect(upstream.received("tasks/get")).toEqual([]);
  });
});

test("a 2026-07-28 upstream's URL elicitation is understood by SDK 1.x", async () => {
  const params = { mode: "url", message: "Sign the form.", url: "https://forms.example.com/1" };
  const run = (
    _,
    {
      request: {
        params: { inputResponses },
      },
    },
  ) =>
    inputResponses
      ? { content: [{ type: "text", text: inputResponses.sign.action }] }
      : { resultType: "input_required", inputRequests: { sign: { method: "elicitation/create", params } } };
  const { admin, agent } = await supportDesk({ upstream: { tools: [tool("sign", { run })] } });
  const client = await connectSdk1(admin.mcpUrl(), agent.key, { capabilities: { elicitation: { url: {} } } });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept" }));

  expect(await client.call("desk__sign")).toMatchObject({ content: [{ text: "accept" }] });
});

test("an older upstream is not asked for a task, which no revocation could stop", async () => {
  const { agent, upstream } = await supportDesk({ upstream: { era: "legacy" }, agent: { era: "legacy" } });
  expect(await agent.request("tools/call", { name: "desk__echo", task: { ttl: 60_000 } })).toSucceed();
  expect(upstream.calls[0].params).toEqual({ name: "echo" });
});

test.for([
  [LIMITS.inputRounds, undefined],
  [LIMITS.inputRounds + 1, "outcome_unknown"],
])("an older client's call that is asked for input %i times ends with the refusal %s", async ([rounds, code]) => {
  let asked = 0;
  const run = () => (asked++ < Number(rounds) ? { resultType: "input_required", requestState: "more" } : "done");
  const { agent } = await supportDesk({ upstream: { tools: [tool("nag", { run })] }, agent: { era: "legacy" } });
  expect((await agent.call("desk__nag")).denial?.code).toBe(code);
  expect(asked).toBe(LIMITS.inputRounds + 1);
});
