// Each limit from both sides: what is just within it works, and what is just past it is refused by name.
import { describe, expect, test } from "vitest";
import { LIMITS } from "../src/policy/limits.ts";
import { type Agent, connectAgent, ERAS, sharedGateway, startGateway, supportDesk, tool } from "./support/index.ts";

const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

/** The JSON of `make(padding)`, padded to exactly this many bytes. */
const ofSize = (bytes: number, make: (padding: string) => unknown) =>
  JSON.stringify(make("x".repeat(bytes - JSON.stringify(make("")).length)));

describe("a request", () => {
  async function post(agent: Agent, bytes: number, isDeclared: boolean) {
    const message = (padding: string) =>
      agent.message("tools/call", { name: "desk__close_ticket", arguments: { padding } }, { id: 1 });
    const text = ofSize(bytes, message);
    const body = isDeclared ? text : new Blob([text]).stream();
    const response = await fetch(agent.url, {
      method: "POST",
      headers: agent.headersFor(message("")),
      body,
      duplex: "half",
    } as any);
    return { status: response.status, text: await response.text() };
  }

  test.for([true, false])("of 4 MiB is served, and one byte more is not (Content-Length: %s)", async (isDeclared) => {
    const { agent, upstream } = await supportDesk();
    expect((await post(agent, LIMITS.requestBytes, isDeclared)).text).toContain("closed");

    const over = await post(agent, LIMITS.requestBytes + 1, isDeclared);

    expect(over).toEqual({ status: 413, text: expect.stringContaining("limit of 4 MiB") });
    expect(upstream.calls).toHaveLength(1);
  });

  test("may be nested 128 levels deep, and no deeper", async () => {
    const { agent, upstream } = await supportDesk();
    // The message, its params and its arguments are the first three.
    const nested = (levels: number) => {
      const text = JSON.stringify(agent.message("tools/call", { name: "desk__echo", arguments: { deep: "HERE" } }));
      const deep = text.replace('"HERE"', "[".repeat(levels - 3) + "]".repeat(levels - 3));
      return agent.send(deep);
    };
    expect(await nested(LIMITS.nesting)).toSucceed();

    for (const levels of [LIMITS.nesting + 1, 100_000]) {
      expect(await nested(levels)).toMatchObject({
        status: 400,
        error: { message: expect.stringContaining("128 levels") },
      });
    }
    expect(upstream.calls).toHaveLength(1);
  });

  test("may name a resource in 4,096 characters, and no more", async () => {
    const resourceTemplates = [{ name: "any", uriTemplate: "note:{id}" }];
    const { agent, upstream } = await supportDesk({ upstream: { resourceTemplates }, agent: { server: "desk" } });
    const read = (length: number) => agent.request("resources/read", { uri: "note:".padEnd(length, "n") });
    expect(await read(LIMITS.nameLength)).toSucceed();

    expect((await read(LIMITS.nameLength + 1)).error.message).toContain("limit of 4096 characters");
    expect(upstream.received("resources/read")).toHaveLength(1);
  });
});

test.for(["declared", "chunked", "event stream"])(
  "a result of 16 MiB is relayed, and one byte more is not (%s)",
  async (form) => {
    const { agent, upstream } = await supportDesk();
    upstream.intercept("tools/call", ({ message: { id }, params }, response) => {
      const text = ofSize(params.arguments.bytes, (text) => ({
        jsonrpc: "2.0",
        id,
        result: { content: [{ type: "text", text }] },
      }));
      if (form === "declared") response.setHeader("content-length", text.length);
      response.writeHead(200, { "content-type": form === "event stream" ? "text/event-stream" : "application/json" });
      response.end(form === "event stream" ? `data: ${text}\n\n` : text);
    });
    expect(await agent.call("desk__echo", { bytes: LIMITS.resultBytes })).toSucceed();

    const over = await agent.call("desk__echo", { bytes: LIMITS.resultBytes + 1 });

    expect(over).toBeRefused("outcome_unknown", { reached: "maybe" });
    expect(over.text).toContain("limit of 16 MiB");
  },
);

test("a server may have 5,000 tools; with one more it is reported, and keeps those that it had", async () => {
  const tools = times(LIMITS.itemsPerList, (index) => tool(`tool${index}`));
  const { admin, agent, upstream } = await supportDesk({ upstream: { tools, pageSize: 2000 } });
  await expect.poll(async () => (await admin.status()).servers.desk.health).toBe("ok");
  expect(await agent.call(`desk__tool${LIMITS.itemsPerList - 1}`)).toSucceed();

  upstream.tools.push(tool("extra"));
  await admin.request("POST", "/servers/desk/refresh");

  await expect.poll(async () => (await admin.status()).servers.desk.problem).toContain("limit of 5000 tools");
  expect(await agent.call("desk__extra")).toBeRefused("unknown_tool");
  expect(await agent.call("desk__tool0")).toSucceed();
});

describe("a config", () => {
  test("of 1 MiB is saved, and one byte more changes nothing", async () => {
    const { admin, agent, config } = await supportDesk();
    const put = (document: object, bytes: number) => admin.request("PUT", "", JSON.stringify(document).padEnd(bytes));
    expect((await put(config, LIMITS.configBytes)).status).toBe(200);

    expect(await put({}, LIMITS.configBytes + 1)).toMatchObject({
      status: 413,
      text: expect.stringContaining("1 MiB"),
    });
    expect(await agent.call("desk__echo")).toSucceed();
  });

  test("may have 200 servers, and no more", async () => {
    const { admin, agent, upstream } = await supportDesk();
    const withServers = (count: number) => ({
      servers: Object.fromEntries(times(count, (index) => [`s${index}`, { url: `${upstream.url}/${index}` }])),
      grants: [{ server: `s${count - 1}` }],
    });
    await admin.configure(withServers(LIMITS.serversPerTenant));

    const over = await admin.request("PUT", "", withServers(LIMITS.serversPerTenant + 1));

    expect(over).toMatchObject({ status: 422, text: expect.stringContaining("at most 200 servers") });
    expect(await agent.call(`s${LIMITS.serversPerTenant - 1}__echo`)).toSucceed();
  });
});

test.for(ERAS)("a caller may hold 100 streams, and another once one has closed (%s)", async (era) => {
  const { admin, agent } = await supportDesk({ agent: { era, initialize: false } });
  const streams = await Promise.all(times(LIMITS.streamsPerCaller, () => agent.listen()));
  expect(streams.filter(({ sse, ended }) => sse && !ended)).toHaveLength(LIMITS.streamsPerCaller);

  expect((await (await agent.listen()).done).text).toContain("100 streams open");
  expect((await (await admin.agent({ user: "bob" }, { era })).listen()).sse).toBe(true);

  streams[0].close();
  await expect.poll(async () => (await agent.listen()).sse, { interval: 250 }).toBe(true);
});

describe("approvals", () => {
  const config = { approvals: [{ server: "desk", tool: "close_ticket" }] };

  test("a user may have 100 pending, and no more", async () => {
    const { admin, agent, upstream } = await supportDesk({ config });
    const close = (ticket: number, caller = agent) => caller.call("desk__close_ticket", { ticket });
    for (const answer of await Promise.all(times(LIMITS.pendingApprovalsPerUser, (ticket) => close(ticket))))
      expect(answer).toBeRefused("approval_required");

    const over = await close(-1);

    expect(over).toBeRefused("rate_limited");
    expect(over.text).toContain("100 calls are waiting for approval");
    expect(await close(0)).toBeRefused("approval_required");
    expect(await close(-1, await admin.agent({ user: "bob" }))).toBeRefused("approval_required");
    expect(upstream.calls).toHaveLength(0);
  });

  test("a person is asked to read 256 KiB of arguments, and no more", async () => {
    const { agent } = await supportDesk({ config });
    const close = (bytes: number) => agent.call("desk__close_ticket", JSON.parse(ofSize(bytes, (note) => ({ note }))));
    expect(await close(LIMITS.approvalArgumentBytes)).toBeRefused("approval_required");

    const over = await close(LIMITS.approvalArgumentBytes + 1);

    expect(over).toBeRefused("forbidden");
    expect(over.text).toContain("256 KiB");
  });
});

test("an address gets 100 bad credentials a second and then a 429, while its good one keeps working", async () => {
  const { admin, agent, upstream } = await supportDesk();
  const from = { headers: { "cf-connecting-ip": "192.0.2.1" } };
  const stranger = await connectAgent(admin.mcpUrl(), "cgk_wrong");
  const burst = (count: number) => Promise.all(times(count, () => stranger.call("desk__echo", {}, from)));
  expect(await agent.call("desk__echo", {}, from)).toSucceed();
  expect(new Set((await burst(LIMITS.failedSignInsPerSecond)).map(({ status }) => status))).toEqual(new Set([401]));

  let goodCalls = 1;
  async function flood() {
    const answers = await burst(2 * LIMITS.failedSignInsPerSecond);
    expect(await agent.call("desk__echo", {}, from)).toSucceed();
    goodCalls++;
    return answers.find(({ status }) => status === 429)?.text;
  }
  await expect.poll(flood, { interval: 1 }).toContain("100 bad credentials a second");
  expect(upstream.calls).toHaveLength(goodCalls);
});

test("a full journal refuses calls, and still takes a revocation", async () => {
  const { gateway, admin, agent, upstream } = await supportDesk({ gateway: await startGateway() });
  const object = gateway.object(admin.name);
  await admin.audit();
  await gateway.fail({ d1: true });
  // The backlog is the distance from the last event that D1 has, so putting that further back fills the journal.
  const fill =
    "UPDATE records SET value = json_set(value, '$.drainedSeq', value ->> 'drainedSeq' - ?) WHERE kind = 'journal-marks'";
  await object.sql(fill, LIMITS.journalEvents - 1);
  await object.reset();
  expect(await agent.call("desk__echo")).toSucceed();

  const over = await agent.call("desk__echo");

  expect(over).toBeRefused("authority_unavailable", { retry: "backoff", reached: "no" });
  expect(over.text).toContain("audit journal is full");
  expect(upstream.calls).toHaveLength(1);
  await admin.revoke({ server: "desk", tool: "echo" });

  await gateway.heal();
  await admin.audit();
  expect(await agent.call("desk__echo")).toBeRefused("revoked");
  expect(await agent.call("desk__list_tickets")).toSucceed();
});

test.for(["CALLGATE_ADMIN_TOKEN", "CALLGATE_ENCRYPTION_KEY"])("a gateway without %s serves nothing", async (secret) => {
  const gateway = await startGateway({ vars: { [secret]: "" } });

  for (const [method, path] of [
    ["GET", "/healthz"],
    ["GET", "/admin/tenants"],
    ["POST", "/t/acme/mcp"],
  ]) {
    expect(await gateway.request(method, path)).toMatchObject({ status: 503, text: expect.stringContaining(secret) });
  }
});

test("storage from a later release is refused and left as it is", async () => {
  const gateway = await sharedGateway();
  const { admin, agent, upstream, config } = await supportDesk();
  const object = gateway.object(admin.name);
  expect(await agent.call("desk__echo")).toSucceed();
  await object.sql("UPDATE format SET version = version + 1");
  await object.reset();
  const stored = () =>
    Promise.all(["format", "records", "journal"].map((table) => object.sql(`SELECT * FROM ${table}`)));
  const before = await stored();

  expect(await agent.call("desk__echo")).toBeRefused("authority_unavailable");
  const put = await admin.request("PUT", "", config);

  expect(put.status).toBeGreaterThanOrEqual(500);
  expect(put.text).toContain("later release");
  expect(await stored()).toEqual(before);
  expect(upstream.calls).toHaveLength(1);
  await object.sql("UPDATE format SET version = version - 1");
  expect(await agent.call("desk__echo")).toSucceed();
});
