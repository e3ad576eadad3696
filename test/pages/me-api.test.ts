import { expect, test } from "vitest";
import { supportDesk, tool } from "../support/index.ts";
import { asAgent, asPerson } from "./support.ts";

test("an agent can remove a connection, and only the person can restore it", async () => {
  const desk = await supportDesk();
  const { agent, upstream } = desk;
  const mine = asAgent(desk, agent.key);
  expect(await agent.call("desk__echo")).toSucceed();

  const { body: receipt } = await mine.send("DELETE", "/connections/desk");
  expect(receipt).toMatchObject({ owner: "user", target: { server: "desk", user: "alice" }, inFlight: { cut: 0 } });
  expect((await mine.send("DELETE", `/revocations/${receipt.id}`)).status).toBe(403);
  expect((await mine.send("POST", "/connections/desk/restore")).status).toBe(403);
  expect((await mine.form("/do/restore-connection?server=desk", {}, { origin: desk.gateway.url })).status).toBe(401);
  expect(await agent.call("desk__echo")).toBeRefused("revoked");
  expect(upstream.calls).toHaveLength(1);
  expect((await mine.get("/revocations")).body).toMatchObject({
    revocations: [{ id: receipt.id, attemptsSince: 1, allowedSince: 0 }],
    next: null,
  });

  expect((await (await asPerson(desk)).send("POST", "/connections/desk/restore")).status).toBe(200);
  expect(await agent.call("desk__echo")).toSucceed();
});

test("one tool and one agent can be switched off and on", async () => {
  const desk = await supportDesk({ upstream: { tools: [tool("echo"), tool("a/b c")] } });
  const { admin, agent, upstream } = desk;
  const other = await admin.agent({ agent: "coder" });
  const nameless = await admin.agent();
  const alice = await asPerson(desk);
  expect(await agent.call("desk__echo")).toSucceed();

  const off = await alice.send("DELETE", "/tools/desk/echo");
  expect(await agent.call("desk__echo")).toBeRefused("revoked");
  expect((await alice.send("DELETE", `/tools/desk/${encodeURIComponent("a/b c")}`)).body.target.tool).toBe("a/b c");
  expect((await alice.get("/tools")).body.tools).toContainEqual(
    expect.objectContaining({ tool: "echo", status: "off", revocation: off.body.id }),
  );
  await alice.send("DELETE", `/revocations/${off.body.id}`);

  await alice.send("DELETE", "/agents/support-bot");
  await alice.send("DELETE", `/agents/${nameless.keyId}`);
  expect(await agent.call("desk__echo")).toBeRefused("revoked");
  expect(await nameless.call("desk__echo")).toBeRefused("revoked");
  expect(upstream.calls).toHaveLength(1);
  expect(await other.call("desk__echo")).toSucceed();
  expect((await alice.get("/agents")).body.agents.map(({ status }) => status)).toEqual([
    "active",
    "removed",
    "removed",
  ]);
  expect((await asAgent(desk, agent.key).send("DELETE", "/connections/desk")).status).toBe(403);
});

test("a person sees all their agents' events, and an agent only its own", async () => {
  const desk = await supportDesk();
  const { admin, agent } = desk;
  const [coder, nameless, bob] = [
    await admin.agent({ agent: "coder" }),
    await admin.agent(),
    await admin.agent({ user: "bob", agent: "support-bot" }),
  ];
  for (const each of [agent, coder, nameless, bob]) await each.call("desk__echo");
  const seen = async (who, query = "") =>
    (await who.get(`/audit?kind=call${query}`)).body.events.map((event) => `${event.user}/${event.agent}`);

  expect(await seen(await asPerson(desk))).toEqual(["alice/undefined", "alice/coder", "alice/support-bot"]);
  expect(await seen(asAgent(desk, agent.key))).toEqual(["alice/support-bot"]);
  expect(await seen(asAgent(desk, nameless.key))).toEqual(["alice/undefined"]);
  expect(await seen(asAgent(desk, agent.key), "&user=bob")).toEqual([]);
  expect(await seen(asAgent(desk, agent.key), "&agent=coder")).toEqual([]);
  expect((await asAgent(desk, agent.key).get("/agents")).body.agents).toMatchObject([{ id: "support-bot" }]);
});

test("a wider revocation shows nothing of other users or of the operator", async () => {
  const desk = await supportDesk();
  const { admin, agent, upstream } = desk;
  const bob = await admin.agent({ user: "bob", agent: "bobs-bot" });
  await agent.call("desk__echo");
  const [{ at: lastOwnCall }] = await admin.audit({ kind: "call" });
  const running = bob.call("desk__hang");
  await expect.poll(() => upstream.calls.length).toBe(2);

  const wide = await admin.revoke({ server: "desk", reason: "secret-reason", message: "Back soon." });
  await admin.revoke({
    user: "alice",
    tool: "echo",
    server: "desk",
    reason: "secret-reason",
    when: 'caller.user != "bob"',
  });
  const bobs = await admin.revoke({ user: "bob" });
  expect(wide.inFlight.cut).toBe(1);
  await running;
  for (const each of [bob, bob, agent]) await each.call("desk__list_tickets");

  const alice = await asPerson(desk);
  expect((await alice.get(`/revocations/${wide.id}`)).body).toMatchObject({
    by: "operator",
    message: "Back soon.",
    inFlight: null,
    lastAllowedAt: lastOwnCall,
    attemptsSince: 1,
    agents: [{ user: "alice", agent: "support-bot" }],
  });
  expect((await alice.get(`/revocations/${bobs.id}`)).status).toBe(404);
  expect((await alice.send("DELETE", `/revocations/${wide.id}`)).status).toBe(403);
  for (const path of [
    "",
    "/activity",
    `/receipts/${wide.id}`,
    "/audit",
    "/revocations?status=all",
    "/connections",
    "/tools",
    "/agents",
  ]) {
    const { status, text } = await alice.get(path);
    expect(status).toBe(200);
    expect(text).not.toMatch(/bob|secret-reason|"details"/);
  }
});

test("a server or tool that the user has no grant for looks like one that does not exist", async () => {
  const desk = await supportDesk();
  const { admin, agent, config } = desk;
  const grants = [
    { server: "desk", tool: "echo" },
    { server: "payroll", user: "bob" },
  ];
  await admin.configure({
    servers: { ...config.servers, payroll: { url: `${config.servers.desk.url}/payroll` } },
    grants,
  });
  await admin.revoke({ server: "payroll" });
  await admin.revoke({ server: "desk", tool: ["echo", "close_ticket"] });
  const mine = asAgent(desk, agent.key);

  const [hidden, missing] = [
    await mine.send("DELETE", "/connections/payroll"),
    await mine.send("DELETE", "/connections/payrol"),
  ];
  expect([hidden.status, hidden.text]).toEqual([404, missing.text]);
  expect((await mine.send("DELETE", "/tools/desk/close_ticket")).status).toBe(404);
  expect((await mine.get("/revocations")).body.revocations.map(({ target }) => target)).toEqual([
    { server: "desk", tool: ["echo"] },
  ]);
  expect((await mine.get("/tools")).body.tools).toMatchObject([{ tool: "echo", status: "blocked" }]);
});

test("only the approver's own session approves, and an agent may withdraw", async () => {
  const desk = await supportDesk({ config: { approvals: [{ server: "desk", approvers: { user: "bob" } }] } });
  const { admin, agent, upstream } = desk;
  const path = `/approvals/${(await agent.call("desk__echo")).denial.approval}`;
  const bobsAgent = asAgent(desk, (await admin.key({ user: "bob" })).key);

  expect((await asAgent(desk, agent.key).send("POST", `${path}/approve`)).status).toBe(403);
  expect((await bobsAgent.send("POST", `${path}/approve`)).status).toBe(403);
  expect((await bobsAgent.get(path)).status).toBe(404);
  expect((await bobsAgent.get("/approvals")).body.approvals).toEqual([]);
  expect((await (await asPerson(desk)).send("POST", `${path}/approve`)).status).toBe(403);
  expect((await (await asPerson(desk, "carol")).get(path)).status).toBe(404);
  expect(await agent.call("desk__echo")).toBeRefused("approval_required");
  expect(upstream.calls).toHaveLength(0);

  expect((await (await asPerson(desk, "bob")).send("POST", `${path}/approve`)).status).toBe(200);
  expect(await agent.call("desk__echo")).toSucceed();

  const next = (await agent.call("desk__echo")).denial.approval;
  expect((await asAgent(desk, agent.key).send("POST", `/approvals/${next}/deny`)).status).toBe(200);
  expect(await agent.call("desk__echo")).toBeRefused("approval_denied");
});

test("a revoked key reads nothing, and no credential is a 401", async () => {
  const desk = await supportDesk();
  const { admin, agent, gateway } = desk;
  expect((await asAgent(desk, agent.key).get("/audit")).status).toBe(200);
  await admin.revoke({ key: agent.keyId });

  expect((await asAgent(desk, agent.key).get("/audit")).status).toBe(403);
  for (const path of [`/t/${admin.name}/me/audit`, `/t/${admin.name}/me`, "/t/nobody/me/audit", "/t/nobody/me"]) {
    expect((await gateway.request("GET", path, undefined, { token: null })).status).toBe(401);
  }
});

test("a session is no use to another site, or on another tenant", async () => {
  const desk = await supportDesk();
  const alice = await asPerson(desk);
  for (const from of [{ origin: "https://other.example" }, { origin: "null" }, { "sec-fetch-site": "same-site" }]) {
    expect((await alice.form("/do/remove-connection?server=desk", {}, from)).status).toBe(403);
    expect((await alice.send("DELETE", "/connections/desk", undefined, from)).status).toBe(403);
  }
  expect(await desk.agent.call("desk__echo")).toSucceed();
  expect((await alice.get(`/../../${(await supportDesk()).admin.name}/me/connections`)).status).toBe(401);

  await alice.form("/do/sign-out");
  expect((await alice.get("/connections")).status).toBe(401);
});

test("Remove works from the page while the audit cannot be read", async () => {
  const desk = await supportDesk();
  const alice = await asPerson(desk);
  expect(await desk.agent.call("desk__echo")).toSucceed();
  await desk.gateway.fail({ d1: true });
  try {
    expect((await alice.form("/do/remove-connection?server=desk")).status).toBe(303);
    expect((await alice.get()).text).toMatch(/Removed at[^]*cannot be read just now/);
    expect(await desk.agent.call("desk__echo")).toBeRefused("revoked");
  } finally {
    await desk.gateway.heal();
  }
});
