import { describe, expect, test } from "vitest";
import { connectAgent, ERAS, sharedGateway, startUpstream, supportDesk, tool } from "./support/index.ts";
import { SDKS } from "./support/sdk.ts";

describe.each(SDKS)("the $sdk client", ({ connect }) => {
  test.each(ERAS)("lists and calls an upstream of the %s era, and is refused once revoked", async (era) => {
    const { admin, agent, upstream } = await supportDesk({ upstream: { era, token: "desk-secret-1" } });
    const client = await connect(admin.mcpUrl(), agent.key);
    const { tools } = await client.listTools();
    expect(tools.map(({ name }) => name)).toContain("desk__close_ticket");
    expect(await client.call("desk__close_ticket")).toSucceed();

    const receipt = await admin.revoke({ server: "desk", tool: "close_ticket", message: "Ask the help desk." });

    const refused = await client.call("desk__close_ticket");
    const { id: revocation, revision } = receipt;
    expect(refused).toBeRefused("revoked", { retry: "never", reached: "no", revocation, revision });
    expect(refused.content[0].text).toBe(
      "Access to desk__close_ticket was removed. Do not retry. Tell the user. Ask the help desk.",
    );
    expect(upstream.calls).toHaveLength(1);
  });
});

describe("without authority, the upstream hears nothing", () => {
  test("a missing, unknown, expired or deleted key gets 401", async () => {
    const { admin, agent, upstream } = await supportDesk({ upstream: { stateful: true } });
    const brief = await admin.key({ expiresAt: new Date(Date.now() + 1500).toISOString() });
    const expiring = await connectAgent(admin.mcpUrl(), brief.key);
    expect(await agent.call("desk__echo")).toSucceed();
    await admin.deleteKey(agent.keyId);
    await expect.poll(async () => (await expiring.request("tools/list")).status).toBe(401);
    upstream.requests.length = 0;

    for (const key of [undefined, "nonsense", `cgk_${"0".repeat(48)}`, brief.key, agent.key]) {
      const stranger = await connectAgent(admin.mcpUrl(), key);
      for (const method of ["tools/call", "tools/list", "server/discover", "no/such"]) {
        const answer = await stranger.request(method, { name: "desk__echo" });
        expect([answer.status, answer.headers.get("www-authenticate")]).toEqual([
          401,
          expect.stringMatching(/^Bearer/),
        ]);
      }
    }

    expect(upstream.requests).toEqual([]);
    const { rejections } = await admin.status();
    expect(rejections.map(({ reason }) => reason)).toContain(`The API key ${brief.id} has expired.`);
  });

  test("one tenant's key opens no other, and an unknown tenant stores nothing", async () => {
    const { gateway, agent } = await supportDesk();
    const other = await supportDesk();
    const nowhere = gateway.tenant();

    expect((await agent.call("desk__echo", {}, { url: other.admin.mcpUrl() })).status).toBe(401);
    expect((await agent.call("desk__echo", {}, { url: nowhere.mcpUrl() })).status).toBe(401);

    expect(other.upstream.requests).toEqual([]);
    const tables = await gateway.object(nowhere.name).sql("SELECT name FROM sqlite_master WHERE name NOT GLOB '_*'");
    expect(tables).toEqual([]);
  });

  test("a tool without a grant looks like one that does not exist", async () => {
    const config = { grants: [{ server: "desk", tool: "list_*" }] };
    const { agent, upstream } = await supportDesk({ config, upstream: { stateful: true } });
    const shape = async (name) => {
      const { error, denial } = await agent.call(name);
      return { code: error.code, message: error.message.replace(name, "X"), ...denial, callId: "" };
    };

    expect(await shape("desk__close_ticket")).toEqual(await shape("desk__no_such_tool"));
    expect(await shape("desk__close_ticket")).toEqual(await shape("nowhere__close_ticket"));
    expect(await agent.call("desk__close_ticket")).toBeRefused("unknown_tool");
    expect(upstream.requests).toEqual([]);
    expect(await agent.toolNames()).toEqual(["desk__list_tickets"]);
  });

  test.each(["throw", "hang"] as const)("when requests to the object %s, calls are refused", async (objects) => {
    const { gateway, admin, agent, upstream } = await supportDesk();
    expect(await agent.call("desk__echo")).toSucceed();
    upstream.requests.length = 0;

    await gateway.fail({ objects, tenants: [admin.name] });
    const answers = await Promise.all([agent.call("desk__echo"), agent.request("tools/list")]).finally(gateway.heal);

    for (const answer of answers)
      expect(answer).toBeRefused("authority_unavailable", { retry: "backoff", reached: "no" });
    expect(upstream.requests).toEqual([]);
    expect(await agent.call("desk__echo")).toSucceed();
  });

  test("an admission whose answer is lost is recorded once, and never sent", async () => {
    const { gateway, admin, agent, upstream } = await supportDesk();
    await gateway.fail({ objects: "lose-answer", tenants: [admin.name] });
    const answer = await agent.call("desk__echo").finally(gateway.heal);

    expect(answer).toBeRefused("authority_unavailable");
    expect(upstream.calls).toEqual([]);
    await expect
      .poll(() => admin.audit({ kind: "call" }))
      .toMatchObject([{ callId: answer.denial.callId, outcome: "failed", error: "authority_unavailable" }]);
  });
});

describe("what was decided is what is sent", () => {
  const request = (params: string, rest = "") =>
    `{"jsonrpc":"2.0","id":1,"method":"tools/call",${rest}"params":${params}}`;

  test.each([
    ["a name given twice", request('{"name":"desk__close_ticket","name":"desk__echo"}')],
    ["a name given twice, once escaped", request('{"n\\u0061me":"desk__close_ticket","name":"desk__echo"}')],
    ["a name in another case", request('{"name":"desk__echo","Name":"close_ticket"}')],
    ["arguments spelled with a long s", request('{"name":"desk__echo","argument\u017f":{}}')],
    ["params given twice", request('{"name":"desk__echo"}', '"params":{"name":"close_ticket"},')],
    ["a method in another case", request('{"name":"desk__echo"}', '"METHOD":"resources/read",')],
    ["a batch", `[${request('{"name":"desk__echo"}')}]`],
    ["broken JSON", request('{"name":"desk__echo"')],
  ])("%s is refused", async (_, body) => {
    const { agent, upstream } = await supportDesk({ agent: { era: "legacy" } });
    expect(await agent.send(request('{"name":"desk__echo"}'))).toSucceed();

    const answer = await agent.send(body);

    expect([answer.status, answer.error.message]).toEqual([400, expect.any(String)]);
    expect(upstream.calls).toHaveLength(1);
  });

  test("a page of another origin is refused", async () => {
    const { gateway, agent, upstream } = await supportDesk();
    expect(await agent.call("desk__echo", {}, { headers: { origin: gateway.url } })).toSucceed();
    expect((await agent.call("desk__echo", {}, { headers: { origin: "https://elsewhere.example" } })).status).toBe(403);
    expect(upstream.calls).toHaveLength(1);
  });
});

describe("the record", () => {
  test("is durable before the upstream sees the call", async () => {
    const { gateway, admin, agent, upstream } = await supportDesk();
    const running = agent.call("desk__hang");
    await expect.poll(() => upstream.calls).toHaveLength(1);

    await gateway.object(admin.name).reset();

    const callId = upstream.calls[0].message.id;
    expect(await admin.audit({ kind: "call" })).toMatchObject([{ callId, outcome: "running" }]);
    upstream.release();
    expect(await running).toSucceed();
    await expect.poll(() => admin.audit({ kind: "call" })).toMatchObject([{ callId, outcome: "ok" }]);
  });

  test("has each call and change, and no result, argument or secret", async () => {
    const tools = [tool("echo"), tool("broken", { run: () => ({ isError: true, content: [] }) })];
    const { gateway, admin, agent } = await supportDesk({ upstream: { tools, token: "upstream-secret-77" } });
    await agent.call("desk__echo", { note: "private-argument" });
    await agent.call("desk__broken");
    const receipt = await admin.revoke({ server: "desk", user: "alice" });
    await agent.call("desk__echo");

    const call = {
      kind: "call",
      user: "alice",
      agent: "support-bot",
      method: "tools/call",
      server: "desk",
      version: "v1",
    };
    await expect
      .poll(async () => (await admin.audit()).slice(0, 4))
      .toMatchObject([
        { ...call, tool: "echo", decision: "revoked", revision: receipt.revision, revocation: receipt.id },
        { kind: "change", action: "revocation.create", by: "admin", revision: receipt.revision },
        { ...call, tool: "broken", decision: "allowed", outcome: "tool_error" },
        { ...call, tool: "echo", decision: "allowed", outcome: "ok", durationMs: expect.any(Number) },
      ]);
    const object = gateway.object(admin.name);
    const stored = [
      await admin.audit(),
      await object.sql("SELECT * FROM records"),
      await object.sql("SELECT * FROM journal"),
    ];
    expect(JSON.stringify([stored, gateway.logs])).not.toMatch(
      new RegExp(`private-argument|upstream-secret-77|${agent.key}`),
    );
  });

  test("has the arguments where the tenant asks for them", async () => {
    const { admin, agent } = await supportDesk({ config: { audit: { arguments: true } } });
    await agent.call("desk__echo", { id: JSON.rawJSON("9007199254740993"), pad: "x".repeat(2000) });
    const [event] = await admin.audit({ kind: "call" });
    expect(event.arguments).toMatch(/^\{"id":9007199254740993,"pad":"x{2000}"\}$/);
  });
});

describe("the config", () => {
  test.each([
    [{ grant: [] }, "grant"],
    [
      { servers: { desk: { url: "https://desk.example/mcp" } }, grants: [{ server: "desk", usr: "a" }] },
      "grants[0].usr",
    ],
    [{ servers: { desk: { url: "https://desk.example/mcp" } }, grants: [{ server: "dusk" }] }, "grants[0].server"],
    [{ servers: { desk: { url: "desk" } } }, "servers.desk.url"],
    [{ servers: { de__sk: { url: "https://desk.example/mcp" } } }, "servers.de__sk"],
    [{ servers: { desk: {} } }, "servers.desk"],
  ])("%j is refused with the field's name, and makes no tenant", async (config, field) => {
    const admin = (await sharedGateway()).tenant();
    const { status, headers, body } = await admin.request("PUT", "", config);
    expect([status, headers.get("content-type")]).toEqual([422, "application/problem+json"]);
    expect(body.errors).toMatchObject([{ field }]);
    expect((await admin.request("GET", "")).status).toBe(404);
  });

  test("reads back as it was written, and If-Match stops a lost update", async () => {
    const { admin, config } = await supportDesk();
    const read = await admin.request("GET", "");
    const headers = { "if-match": read.headers.get("etag")! };
    expect(read.body).toEqual(config);

    expect((await admin.request("PUT", "", { ...config, grants: [] }, { headers })).status).toBe(200);
    expect((await admin.request("PUT", "", config, { headers })).status).toBe(412);
  });

  test("a key that is given twice is refused, since one of them would be dropped", async () => {
    const { admin } = await supportDesk();
    const { status, body } = await admin.request(
      "POST",
      "/revocations",
      '{"server":"desk","user":"alice","user":"bob"}',
    );
    expect([status, body.errors[0].field]).toEqual([422, "user"]);
  });

  test("a server that is down is reported, and then read without being asked", async () => {
    const upstream = await startUpstream();
    await upstream.stop();
    const admin = (await sharedGateway()).tenant();
    const saved = await admin.configure({ servers: { desk: { url: upstream.url } }, grants: [{ server: "desk" }] });
    const agent = await admin.agent();
    expect(saved.servers.desk).toMatchObject({ health: "down", problem: expect.stringContaining("connection") });
    expect(await agent.call("desk__echo")).toBeRefused("upstream_unavailable", { reached: "no" });

    await upstream.start();

    await expect.poll(async () => (await admin.status()).servers.desk.health).toBe("ok");
    expect(await agent.call("desk__echo")).toSucceed();
  });

  test("the operator API needs its token", async () => {
    const { admin, agent } = await supportDesk();
    for (const token of [null, "wrong", agent.key])
      expect((await admin.request("GET", "", undefined, { token })).status).toBe(401);
  });
});
