import { describe, expect, test } from "vitest";
import { LIMITS } from "../src/policy/limits.ts";
import { payments } from "./connections/provider.ts";
import { asAgent } from "./pages/support.ts";
import { connectAgent, startIssuer, startUpstream, supportDesk, tool } from "./support/index.ts";

describe("a running call", () => {
  const changes = {
    "a revocation": ({ admin }) => admin.revoke({ server: "desk", user: "alice" }),
    "a deleted key": ({ admin, agent }) => admin.deleteKey(agent.keyId),
    "a narrower grant": ({ admin, config }) =>
      admin.configure({ ...config, grants: [{ server: "desk", user: "bob" }] }),
  };

  test.each(Object.keys(changes))("is cut by %s, and another user's is not", async (change) => {
    const desk = await supportDesk({ upstream: { era: "legacy" }, agent: { isolate: 1 } });
    const { admin, agent, upstream } = desk;
    const bob = await admin.agent({ user: "bob" }, { isolate: 1 });
    const [hers, his] = [agent.call("desk__hang", { of: "alice" }), bob.call("desk__hang", { of: "bob" })];
    await expect.poll(() => upstream.calls).toHaveLength(2);
    const callOf = (user) => upstream.calls.find(({ params }) => params.arguments.of === user)!;

    const { inFlight, revision } = await changes[change](desk);

    expect(inFlight).toEqual({ finished: 0, cut: 1, unconfirmed: 0 });
    expect(await hers).toBeRefused("revoked", { retry: "never", reached: "maybe", revision });
    await expect.poll(() => callOf("alice").aborted).toBe(true);
    const cancelled = () => upstream.received("notifications/cancelled").map(({ params }) => params.requestId);
    await expect.poll(cancelled).toEqual([callOf("alice").message.id]);
    expect(callOf("bob").aborted).toBe(false);
    upstream.release();
    expect(await his).toSucceed();
    expect(await admin.audit({ user: "alice", kind: "call" })).toMatchObject([{ decision: "allowed", outcome: "cut" }]);
  });

  test("is cut when its server is removed", async () => {
    const { admin, agent, upstream } = await supportDesk();
    const running = agent.call("desk__hang");
    await expect.poll(() => upstream.calls).toHaveLength(1);
    expect((await admin.configure({})).inFlight.cut).toBe(1);
    expect(await running).toBeRefused("revoked", { reached: "maybe" });
  });

  test("is judged by its arguments, even where they were too long to send to the authority", async () => {
    const { admin, agent, upstream } = await supportDesk();
    const pad = "x".repeat(50_000);
    const [large, small] = [9000, 10].map((amount) => agent.call("desk__hang", { amount, pad }));
    await expect.poll(() => upstream.calls).toHaveLength(2);

    const { inFlight } = await admin.revoke({ server: "desk", when: "args.amount > 100" });

    expect(inFlight).toEqual({ finished: 0, cut: 1, unconfirmed: 0 });
    expect(await large).toBeRefused("revoked");
    upstream.release();
    expect(await small).toSucceed();
  });

  test("in its handshake is stopped before the call is sent", async () => {
    const { admin, agent, upstream } = await supportDesk({ upstream: { stateful: true } });
    upstream.intercept("initialize", () => undefined);
    const running = agent.call("desk__echo");
    await expect.poll(() => upstream.received("initialize")).toHaveLength(1);

    expect((await admin.revoke({ user: "alice" })).inFlight.cut).toBe(1);

    expect(await running).toBeRefused("revoked", { reached: "no" });
    await expect.poll(() => upstream.requests).toMatchObject([{ method: "initialize", aborted: true }]);
  });

  test("that its Worker cannot be told of is unconfirmed, and is cut after a reset once it can", async () => {
    const { gateway, admin, agent, upstream } = await supportDesk({ agent: { isolate: 2 } });
    const running = agent.call("desk__hang");
    await expect.poll(() => upstream.calls).toHaveLength(1);
    await gateway.fail({ objects: "throw", isolate: 2, tenants: [admin.name] });

    const first = await admin.revoke({ server: "desk" });
    expect(first.inFlight).toEqual({ finished: 0, cut: 0, unconfirmed: 1 });
    await gateway.object(admin.name).reset();
    await gateway.heal();

    expect(await running).toBeRefused("revoked", { reached: "maybe", revocation: first.id });
    expect(await admin.revoke({ server: "desk" })).toMatchObject({ id: first.id, inFlight: { unconfirmed: 0 } });
  });

  test("that is reported after the acknowledgement is counted in the receipt, once", async () => {
    const { gateway, admin, agent, upstream } = await supportDesk({ agent: { isolate: 2 } });
    const running = agent.call("desk__hang");
    await expect.poll(() => upstream.calls).toHaveLength(1);
    await gateway.fail({ objects: "throw", isolate: 2, tenants: [admin.name] });
    const [first, repeat] = await Promise.all([admin.revoke({ server: "desk" }), admin.revoke({ server: "desk" })]);
    expect([first.inFlight.unconfirmed, repeat.inFlight.unconfirmed]).toEqual([1, 1]);
    expect((await admin.ok("POST", "/keys", { user: "bob" })).inFlight.unconfirmed).toBe(0);

    await gateway.heal();

    expect(await running).toBeRefused("revoked");
    const inFlight = async () => (await admin.receipt(first.id)).inFlight;
    await expect.poll(inFlight).toEqual({ finished: 0, cut: 1, unconfirmed: 0 });
  });

  test("is cut by its own Worker when that cannot reach the authority for ten seconds", async () => {
    const { gateway, admin, agent, upstream } = await supportDesk();
    const running = agent.call("desk__hang");
    await expect.poll(() => upstream.calls).toHaveLength(1);

    await gateway.fail({ objects: "hang", tenants: [admin.name] });

    expect(await running.finally(gateway.heal)).toBeRefused("outcome_unknown", { reached: "maybe" });
    await expect.poll(() => upstream.calls[0].aborted).toBe(true);
  });
});

describe("a revocation", () => {
  test("outlives config changes, refreshes, an outage, a server removed and added, and a reset", async () => {
    const { gateway, admin, agent, upstream, config } = await supportDesk();
    expect(await agent.call("desk__close_ticket")).toSucceed();
    const { id } = await admin.revoke({ server: "desk", tool: "close_ticket" });

    for (const upheaval of [
      () => admin.configure({ ...config, grants: [{ server: "desk", tool: "close_ticket" }, { server: "desk" }] }),
      () => admin.refresh("desk"),
      () => upstream.stop().then(() => admin.refresh("desk")),
      () => admin.configure({}).then(() => admin.configure(config)),
      () => upstream.start().then(() => admin.refresh("desk")),
      () => gateway.object(admin.name).reset(),
    ]) {
      await upheaval();
      expect(await agent.call("desk__close_ticket")).toBeRefused("revoked", { revocation: id });
    }
    expect(upstream.calls).toHaveLength(1);

    await admin.lift(id);
    expect(await agent.call("desk__close_ticket")).toSucceed();
  });

  test("ends at the expiry that its author set", async () => {
    const { admin, agent } = await supportDesk();
    const { id } = await admin.revoke({ server: "desk", expiresAt: new Date(Date.now() + 2000).toISOString() });
    expect(await agent.call("desk__echo")).toBeRefused("revoked");
    await expect.poll(async () => (await admin.receipt(id)).status).toBe("expired");
    expect(await agent.call("desk__echo")).toSucceed();
  });

  test.each([
    [{ server: "dusk" }, "server", "desk"],
    [{ server: "desk", tool: "close_tickets" }, "tool", "close_ticket"],
    [{ tool: "desk__close_tickets" }, "tool", "desk__close_ticket"],
    [{ tool: "shut_*" }, "tool", expect.any(String)],
    [{ user: "alicia" }, "user", "alice"],
    [{ agent: "support_bot" }, "agent", "support-bot"],
    [{ server: "desk", version: "v2" }, "version", "v1"],
  ])("%j would miss, so it is refused with the nearest value", async (selector, field, nearest) => {
    const { admin } = await supportDesk();
    const { status, body } = await admin.request("POST", "/revocations", selector);
    expect([status, body.errors[0].field, body.errors[0].nearest[0]]).toEqual([422, field, nearest]);
    expect((await admin.request("POST", "/revocations", { ...selector, force: true })).status).toBe(200);
  });

  test("understands an exposed name, a host and an address in another case", async () => {
    const { admin, agent } = await supportDesk({ caller: { user: "alice@example.com" } });
    const byName = await admin.revoke({ tool: "desk__close_ticket", user: "Alice@Example.COM" });
    expect(byName.target).toEqual({ server: "desk", tool: "close_ticket", user: "alice@example.com" });
    expect(await agent.call("desk__close_ticket")).toBeRefused("revoked");
    expect(await agent.call("desk__echo")).toSucceed();

    await admin.revoke({ host: "127.0.0.1" });
    expect(await agent.call("desk__echo")).toBeRefused("revoked");
  });

  test("of an address covers both the user of that name and the user with that email", async () => {
    const issuer = await startIssuer();
    const config = { issuers: [{ issuer: issuer.issuer }] };
    const { admin, agent } = await supportDesk({ config, caller: { user: "alice@example.com" } });
    const claims = { sub: "u1", aud: admin.mcpUrl(), email: "alice@example.com", email_verified: true };
    const signedIn = await connectAgent(admin.mcpUrl(), await issuer.mint(claims));
    expect(await signedIn.call("desk__echo")).toSucceed();
    const [last] = await admin.audit({ kind: "call" });

    expect((await admin.revoke({ user: "Alice@Example.com" })).lastAllowedAt).toBe(last.at);

    expect(await agent.call("desk__echo")).toBeRefused("revoked");
    expect(await signedIn.call("desk__echo")).toBeRefused("revoked");
  });

  test("knows a user whose only key was deleted, and one who came after an earlier revocation", async () => {
    const { admin, agent } = await supportDesk();
    await agent.call("desk__echo");
    await admin.deleteKey(agent.keyId);
    expect((await admin.revoke({ user: "alice", agent: "support-bot" })).status).toBe("active");
    await admin.key({ user: "bob", groups: ["night"] });
    expect((await admin.revoke({ group: "night" })).status).toBe("active");
  });

  test("says when what it selects was last allowed, whichever field selects it", async () => {
    const { admin, agent } = await supportDesk({ caller: { groups: ["day"], scopes: ["read"] } });
    const bob = await admin.agent({ user: "bob", agent: "other-bot" });
    await agent.call("desk__echo");
    await bob.call("desk__list_tickets");
    await bob.call("desk__echo");
    const [his, tickets, hers] = (await admin.audit({ kind: "call" })).map(({ at }) => at);

    for (const [selector, at] of [
      [{ server: "desk" }, his],
      [{ tool: "list_*" }, tickets],
      [{ tool: "hang" }, null],
      [{ agent: "support-bot" }, hers],
      [{ group: "day", tool: "list_*" }, null],
      [{ scope: "read" }, hers],
      [{ key: agent.keyId }, hers],
    ]) {
      expect([selector, (await admin.revoke(selector)).lastAllowedAt]).toEqual([selector, at]);
    }
  });

  test("of everything must say so", async () => {
    const { admin, agent } = await supportDesk();
    for (const terms of [{ reason: "oops", force: true }, { issuedBefore: new Date().toISOString() }])
      expect((await admin.request("POST", "/revocations", terms)).status).toBe(422);
    expect(await agent.call("desk__echo")).toSucceed();
    await admin.revoke({ all: true });
    expect(await agent.call("desk__echo")).toBeRefused("revoked");
  });

  test("of a scope takes only what that scope gave", async () => {
    const grants = [
      { server: "desk", tool: "echo" },
      { server: "desk", scope: "write" },
    ];
    const { admin, agent } = await supportDesk({ config: { grants }, caller: { scopes: ["write"] } });
    expect(await agent.call("desk__close_ticket")).toSucceed();
    await admin.revoke({ scope: "write" });
    expect(await agent.call("desk__close_ticket")).toBeRefused("revoked");
    expect(await agent.call("desk__echo")).toSucceed();
  });

  test("of a scope also ends the exemptions that the scope gave", async () => {
    const when = "!('admin' in caller.scopes)";
    const config = { approvals: [{ server: "desk", tool: "close_ticket", when }] };
    const { admin, agent, upstream } = await supportDesk({ config, caller: { scopes: ["admin"] } });
    await admin.revoke({ tool: "list_tickets", when });
    for (const tool of ["close_ticket", "list_tickets"]) expect(await agent.call(`desk__${tool}`)).toSucceed();

    await admin.revoke({ scope: "admin" });

    expect(await agent.call("desk__close_ticket")).toBeRefused("approval_required");
    expect(await agent.call("desk__list_tickets")).toBeRefused("revoked");
    expect(upstream.calls).toHaveLength(2);
  });

  test("of a scope brings on another scope's revocation that it had held off", async () => {
    const config = { grants: [{ server: "desk", scope: "pay" }] };
    const { admin, agent } = await supportDesk({ config, caller: { scopes: ["admin", "pay"] } });
    await admin.revoke({ scope: "pay", when: "!('admin' in caller.scopes)" });
    expect(await agent.call("desk__echo")).toSucceed();
    await admin.revoke({ scope: "admin" });
    expect(await agent.call("desk__echo")).toBeRefused("revoked");
  });

  test("can be repeated after what it names has gone", async () => {
    const { admin } = await supportDesk();
    const { id } = await admin.revoke({ server: "desk", tool: "echo" });
    await admin.configure({});
    expect((await admin.revoke({ server: "desk", tool: "echo" })).id).toBe(id);
  });

  test("of a key that is pasted in place of its id is refused even by force, and repeats it nowhere", async () => {
    const { admin, agent } = await supportDesk();
    const { status, text } = await admin.request("POST", "/revocations", { key: agent.key, force: true });
    expect([status, text]).toEqual([422, expect.stringContaining("key's id")]);
    expect(text + JSON.stringify(await admin.audit())).not.toContain(agent.key);
  });

  test("hides the tool, unless it is to stay listed", async () => {
    const { admin, agent } = await supportDesk();
    await admin.revoke({ tool: "echo" });
    await admin.revoke({ tool: "hang", keepListed: true });
    expect(await agent.toolNames()).toEqual(["desk__list_tickets", "desk__close_ticket", "desk__hang"]);
    expect(await agent.call("desk__hang")).toBeRefused("revoked");
  });

  test("cannot be got around by giving the server's URL a new name", async () => {
    const { admin, upstream } = await supportDesk();
    const { id } = await admin.revoke({ server: "desk" });
    await admin.configure({});
    const renamed = { servers: { helpdesk: { url: `${upstream.url}/` } } };

    const { status, body } = await admin.request("PUT", "", renamed);

    expect([status, body.detail]).toEqual([409, expect.stringContaining(id)]);
    await admin.configure({ servers: { helpdesk: { url: (await startUpstream()).url } } });
    await admin.lift(id);
    await admin.configure(renamed);
  });

  test("has a receipt that counts the attempts since, and outlives the lift", async () => {
    const { admin, agent } = await supportDesk();
    await agent.call("desk__echo");
    const [last] = await admin.audit({ kind: "call" });
    const made = await admin.revoke({ server: "desk", user: "alice", reason: "leaked laptop" });
    expect(made).toMatchObject({ by: "admin", lastAllowedAt: last.at, attemptsSince: 0, agents: [] });
    expect((await admin.revoke({ user: "alice", server: "desk" })).id).toBe(made.id);

    for (let attempt = 0; attempt < 3; attempt++) await agent.call("desk__echo");
    const stale = { agent: "support-bot", user: "alice", attempts: 3, relistedAt: null };
    expect((await admin.ok("GET", "/stale-agents")).agents).toMatchObject([{ ...stale, revocation: made.id }]);
    await agent.toolNames();
    expect((await admin.ok("GET", "/stale-agents")).agents).toEqual([]);
    await admin.lift(made.id);
    expect(await agent.call("desk__echo")).toSucceed();

    expect(await admin.receipt(made.id)).toMatchObject({
      status: "lifted",
      revision: made.revision,
      allowedSince: 0,
      attemptsSince: 3,
      agents: [{ ...stale, relistedAt: expect.any(String) }],
    });
  });

  test("can be previewed without being made", async () => {
    const { admin, agent, upstream } = await supportDesk();
    await admin.key({ user: "bob" });
    const running = agent.call("desk__hang");
    await expect.poll(() => upstream.calls).toHaveLength(1);

    const preview = await admin.ok("POST", "/revocations?dryRun", { tool: ["h*", "echo"], user: "alice" });

    expect(preview).toMatchObject({
      running: 1,
      callers: [{ user: "alice" }],
      tools: [{ tool: "echo" }, { tool: "hang" }],
    });
    upstream.release();
    expect(await running).toSucceed();
    expect((await admin.ok("GET", "/revocations")).revocations).toEqual([]);
  });
});

test("users who are shown the same catalogue share one copy, and a revocation knows the tools of each", async () => {
  const { gateway, admin, upstream, connect } = await payments();
  const copies = () => gateway.object(admin.name).sql("SELECT key FROM records WHERE kind = 'catalogue'");
  await connect("alice");
  await connect("bob");
  upstream.tools = [tool("payouts")];
  await connect("carol");
  await expect.poll(copies).toHaveLength(2);
  expect((await admin.ok("POST", "/revocations?dryRun", { tool: ["echo", "payouts"] })).tools).toHaveLength(2);

  await admin.ok("DELETE", "/users/alice/connections/stripe");
  await admin.ok("DELETE", "/users/carol/connections/stripe");

  expect(await copies()).toHaveLength(1);
  expect(await (await admin.agent({ user: "bob" })).toolNames()).toContain("stripe__echo");
});

test("a user who has used up their revocations can still remove a server", async () => {
  const desk = await supportDesk();
  const object = desk.gateway.object(desk.admin.name);
  await object.sql(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${LIMITS.revocationsPerUser})
    INSERT INTO records SELECT 'revocation', json_array('rev_' || i), 0, json_object('id', 'rev_' || i, 'revision', 1,
      'owner', 'user', 'status', 'active', 'target', json_object('user', 'alice', 'tool', 't' || i)), NULL FROM n`);
  await object.reset();
  const mine = asAgent(desk, desk.agent.key);

  expect((await mine.send("DELETE", "/tools/desk/echo")).status).toBe(429);
  expect((await mine.send("DELETE", "/connections/desk")).status).toBe(200);
  expect(await desk.agent.call("desk__echo")).toBeRefused("revoked");
});
