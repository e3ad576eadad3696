import { expect, test } from "vitest";
import { IDENTITY_LIMITS, IDENTITY_TIMES } from "../../src/policy/limits.ts";
import { connectAgent } from "../support/index.ts";
import { REDIRECT, visitor } from "./oauth.ts";
import { deskWithLogin } from "./provider.ts";

const INVALID_GRANT = { status: 400, body: { error: "invalid_grant" } };

test("a code needs its verifier, client and redirect URI, and a second use ends what the first gave", async () => {
  const { client, admin, upstream } = await deskWithLogin();
  const code = await client.code();
  for (const fields of [{ code_verifier: "x".repeat(43) }, { client_id: "other" }, { redirect_uri: `${REDIRECT}2` }]) {
    expect(await client.redeem(code, fields)).toMatchObject(INVALID_GRANT);
  }
  expect(await client.refresh(code)).toMatchObject(INVALID_GRANT);
  const { body, headers } = await client.redeem(code);
  expect([headers.get("cache-control"), headers.get("access-control-allow-origin")]).toEqual(["no-store", "*"]);
  const agent = await connectAgent(admin.mcpUrl(), body.access_token);
  expect(await agent.call("desk__echo")).toSucceed();

  expect(await client.redeem(code)).toMatchObject(INVALID_GRANT);
  expect((await agent.call("desk__echo")).status).toBe(401);
  expect(upstream.calls).toHaveLength(1);
});

test("refresh tokens rotate: two refreshes at once both work, and an older token ends the sign-in", async () => {
  const { client, upstream, gateway, admin } = await deskWithLogin();
  const { refresh_token: first, agent } = await client.signIn();
  await gateway.object(admin.name).reset();
  const twins = await Promise.all([client.refresh(first), client.refresh(first)]);
  expect(twins.map(({ status }) => status)).toEqual([200, 200]);
  const third = (await client.refresh(twins[1].body.refresh_token)).body.refresh_token;
  const running = agent.call("desk__hang");
  await expect.poll(() => upstream.calls).toHaveLength(1);

  expect(await client.refresh(first)).toMatchObject(INVALID_GRANT);

  expect(await running).toBeRefused("revoked", { reached: "maybe" });
  expect(await client.refresh(third)).toMatchObject(INVALID_GRANT);
});

test("once the overlap is over, the last spent refresh token ends the sign-in", async () => {
  const { client, gateway, admin } = await deskWithLogin();
  const { refresh_token: spent, agent } = await client.signIn();
  const { refresh_token: next } = (await client.refresh(spent)).body;
  expect(await agent.call("desk__echo")).toSucceed();
  const object = gateway.object(admin.name);
  const backdate = "UPDATE records SET value = json_set(value, '$.renewedAt', ?) WHERE kind = 'login-grant'";
  await object.sql(backdate, Date.now() - IDENTITY_TIMES.refreshOverlap);
  await object.reset();

  expect(await client.refresh(spent)).toMatchObject(INVALID_GRANT);
  expect(await client.refresh(next)).toMatchObject(INVALID_GRANT);
  expect((await agent.call("desk__echo")).status).toBe(401);
});

test("past the limit of signed-in clients, the user's least recently refreshed one ends", async () => {
  const { client } = await deskWithLogin();
  const alice = visitor();
  const [bob, refreshed, idle] = [
    await client.signIn(visitor("bob")),
    await client.signIn(alice),
    await client.signIn(alice),
  ];
  await client.refresh(refreshed.refresh_token);
  const allow = () => alice.step(client.url(), { user: "alice", answer: "allow" });
  await Promise.all(Array.from({ length: IDENTITY_LIMITS.signInsPerUser - 2 }, allow));
  expect(await idle.agent.call("desk__echo")).toSucceed();

  await allow();
  expect((await idle.agent.call("desk__echo")).status).toBe(401);
  for (const { agent } of [bob, refreshed]) expect(await agent.call("desk__echo")).toSucceed();
});

test("past the limit of browser sessions, the user's oldest ends", async () => {
  const { admin, issuer } = await deskWithLogin();
  const open = async (user = "alice") => {
    const browser = visitor();
    await browser.step((await admin.ok("POST", `/users/${user}/links`)).url);
    return async () => (await browser.step(`${issuer}/me/connections`)).status;
  };
  const [bob, oldest] = [await open("bob"), await open()];
  await Promise.all(Array.from({ length: IDENTITY_LIMITS.sessionsPerUser - 1 }, () => open()));
  expect(await oldest()).toBe(200);

  const newest = await open();
  expect([await oldest(), await newest(), await bob()]).toEqual([401, 200, 200]);
});

test("an outage of the tenant does not cost a client its refresh token", async () => {
  const { client, gateway, admin } = await deskWithLogin();
  const { refresh_token } = await client.signIn();
  await gateway.fail({ objects: "throw", tenants: [admin.name] });
  expect(await client.refresh(refresh_token)).toMatchObject({
    status: 503,
    body: { error: "temporarily_unavailable" },
  });
  await gateway.heal();
  expect((await client.refresh(refresh_token)).status).toBe(200);
});

test.for(["access_token", "refresh_token"])("revoking the %s ends that sign-in and no other", async (kind) => {
  const { client, upstream } = await deskWithLogin();
  const [ended, kept] = [await client.signIn(), await client.signIn()];
  const running = ended.agent.call("desk__hang");
  await expect.poll(() => upstream.calls).toHaveLength(1);

  for (const token of [ended[kind], "unknown"]) expect((await client.revoke(token)).status).toBe(200);

  expect(await running).toBeRefused("revoked");
  expect((await ended.agent.call("desk__echo")).status).toBe(401);
  expect(await client.refresh(ended.refresh_token)).toMatchObject(INVALID_GRANT);
  expect(upstream.calls).toHaveLength(1);
  expect(await kept.agent.call("desk__echo")).toSucceed();
});

test("a token has only the audience and the scopes that were allowed", async () => {
  const grants = [
    { server: "desk", tool: "echo" },
    { server: "desk", scope: "write" },
  ];
  const { client, admin, gateway, config } = await deskWithLogin({ scopes: ["read", "write"] }, { grants });
  const resource = admin.mcpUrl({ server: "desk" });
  const tokens = await client.signIn(visitor(), { resource, scope: "read admin offline_access" });
  expect(tokens.scope).toBe("read");
  const agent = await connectAgent(resource, tokens.access_token);
  expect(await agent.call("echo")).toSucceed();
  expect(await agent.call("close_ticket")).toBeRefused("unknown_tool");
  expect((await tokens.agent.call("desk__echo")).status).toBe(401);
  expect((await client.refresh(tokens.refresh_token, { resource: admin.mcpUrl() })).body.error).toBe("invalid_target");

  const twin = gateway.tenant();
  await twin.configure(config);
  expect((await agent.call("echo", {}, { url: twin.mcpUrl({ server: "desk" }) })).status).toBe(401);
});

test.for([{ user: "alice" }, { server: "desk" }])(
  "neither a refresh nor an old session gets round issuedBefore on %o",
  async (target) => {
    const { client, admin, upstream, provider } = await deskWithLogin();
    const alice = visitor();
    const { agent, refresh_token } = await client.signIn(alice);
    expect(await agent.call("desk__echo")).toSucceed();

    await admin.revoke({ ...target, issuedBefore: new Date().toISOString() });

    expect(await agent.call("desk__echo")).toBeRefused("revoked");
    expect(await client.refresh(refresh_token)).toMatchObject(INVALID_GRANT);
    expect((await alice.step(client.url(), { user: "alice", answer: "allow" })).next?.origin).toBe(provider.issuer);
    expect(upstream.calls).toHaveLength(1);
    expect(await (await client.signIn(alice)).agent.call("desk__echo")).toSucceed();
  },
);

test("a revoked user can neither use a session nor sign in again, until the revocation is lifted", async () => {
  const { client, admin } = await deskWithLogin();
  const alice = visitor();
  const { refresh_token } = await client.signIn(alice);
  const { id } = await admin.revoke({ user: "alice@example.com", message: "Call security." });
  expect(await alice.visit(client.url())).toMatchObject({
    status: 403,
    text: expect.stringContaining("Call security."),
  });
  expect(await client.refresh(refresh_token)).toMatchObject(INVALID_GRANT);
  await admin.lift(id);
  expect(await (await client.signIn(alice)).agent.call("desk__echo")).toSucceed();
});

test("a narrower rule cuts only those whom it leaves out, and a login that was removed stays signed out", async () => {
  const { client, admin, config, login, upstream } = await deskWithLogin();
  const [alice, bob] = [await client.signIn(), await client.signIn(visitor("bob"))];
  const running = bob.agent.call("desk__hang");
  await expect.poll(() => upstream.calls).toHaveLength(1);

  await admin.configure({ ...config, login: { ...login, allow: { groups: ["support"] } } });
  expect(await running).toBeRefused("revoked");
  expect((await bob.agent.call("desk__echo")).status).toBe(401);
  expect(await alice.agent.call("desk__echo")).toSucceed();

  await admin.configure({ ...config, login: undefined });
  await admin.configure(config);
  expect((await alice.agent.call("desk__echo")).status).toBe(401);
  expect(upstream.calls).toHaveLength(2);
});
