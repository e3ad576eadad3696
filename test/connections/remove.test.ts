import { expect, test } from "vitest";
import { sendJson, supportDesk } from "../support/index.ts";
import { payments, plainBrowser, RETURN_TO } from "./provider.ts";

test("Remove cuts calls and revokes the tokens, and then neither server hears anything", async () => {
  const scene = await payments({ upstream: { stateful: true } });
  const { gateway, admin, agent, provider, upstream, connect, connection, remove } = scene;
  await connect();
  const stream = await agent.listen();
  const running = agent.call("stripe__hang");
  await expect.poll(() => upstream.calls).toHaveLength(1);

  const receipt = await remove();
  const heard = [upstream.requests.length, provider.requests.length];

  expect(receipt).toMatchObject({ owner: "user", provider: "revoked", inFlight: { cut: 1, unconfirmed: 0 } });
  expect(await running).toBeRefused("revoked", { reached: "maybe" });
  expect([provider.access.size, provider.refresh.size]).toEqual([0, 0]);
  expect(await connection()).toMatchObject({ status: "removed", revocation: receipt.id });
  await expect.poll(() => upstream.streams.size).toBe(0);
  await expect.poll(() => stream.text).toContain("tools/list_changed");
  for (const step of [() => admin.refresh("stripe"), () => gateway.object(admin.name).reset(), remove]) {
    await step();
    expect(await agent.call("stripe__echo")).toBeRefused("revoked", { revocation: receipt.id });
    expect(await agent.toolNames()).toEqual([]);
  }
  expect([upstream.requests.length, provider.requests.length]).toEqual(heard);
  const query = "SELECT kind FROM records WHERE kind IN ('connection', 'teardown', 'reading', 'catalogue')";
  expect(await gateway.object(admin.name).sql(query)).toEqual([]);

  await connect();
  expect(await agent.call("stripe__echo")).toSucceed();
  expect(await admin.receipt(receipt.id)).toMatchObject({ status: "lifted", provider: "revoked" });
});

test("Remove ends the user's own upstream sessions before it revokes, unless they are cut off already", async () => {
  const { admin, provider, upstream, connect, remove } = await payments({ upstream: { stateful: true } });
  for (const user of ["alice", "bob"]) {
    await connect(user);
    for (const era of ["legacy", "legacy"] as const) {
      expect(await (await admin.agent({ user }, { era })).call("stripe__echo")).toSucceed();
    }
  }
  await expect.poll(() => upstream.sessions.size).toBe(4);
  const openAtRevocation: number[] = [];
  provider.before = () => void openAtRevocation.push(upstream.sessions.size);
  await remove();
  expect(openAtRevocation).toEqual([2, 2]);

  await admin.revoke({ server: "stripe", user: "bob" });
  const heard = upstream.requests.length;
  expect((await remove("bob")).provider).toBe("revoked");
  expect(upstream.requests).toHaveLength(heard);
});

test("connecting again keeps the new grant alive, and Remove then revokes the replaced tokens too", async () => {
  const { agent, provider, connect, remove } = await payments();
  await connect();
  provider.sharesGrant = true;
  await connect();
  expect(await agent.call("stripe__echo")).toSucceed();

  provider.sharesGrant = false;
  expect((await remove()).provider).toBe("revoked");
  expect([provider.access.size, provider.refresh.size]).toEqual([0, 0]);
});

test("replaced tokens of another client are revoked at once", async () => {
  const { gateway, admin, agent, provider, connect } = await payments();
  await connect();
  const [replaced] = provider.refresh.keys();
  await gateway.object(admin.name).sql("DELETE FROM records WHERE kind = 'oauth-registration'");
  await connect();
  expect(provider.refresh.has(replaced)).toBe(false);
  expect(await agent.call("stripe__echo")).toSucceed();
});

test("a Remove that is still being retried does not end a newer connection", async () => {
  const { gateway, admin, agent, provider, connect, remove } = await payments();
  await connect();
  provider.sharesGrant = true;
  provider.before = ({ path }, response) => path === "/revoke" && (sendJson(response, {}, 503), true);
  const { id } = await remove();
  await connect();
  provider.before = undefined;

  const waiting = () => gateway.object(admin.name).sql("SELECT key FROM records WHERE kind = 'teardown'");
  await expect.poll(waiting).toEqual([]);
  expect(await agent.call("stripe__echo")).toSucceed();
  expect((await admin.receipt(id)).provider).toBe("pending");

  await remove();
  expect((await admin.receipt(id)).provider).toBe("revoked");
});

test("a refresh under way is discarded, and what it brings is revoked", async () => {
  const { admin, agent, provider, upstream, connect, remove, connection } = await payments();
  await connect();
  provider.access.clear();
  // The provider has rotated the token already; only its answer is late.
  const { promise: late, resolve: release } = Promise.withResolvers<void>();
  provider.before = async ({ form }, response) => {
    if (form.grant_type !== "refresh_token") return false;
    provider.access.set("late-access", { account: "alice" });
    provider.refresh.set("late-refresh", { account: "alice" });
    await late;
    sendJson(response, { access_token: "late-access", refresh_token: "late-refresh", token_type: "Bearer" });
    return true;
  };
  const call = agent.call("stripe__echo");
  await expect.poll(() => provider.grants("refresh_token")).toHaveLength(1);
  const heard = upstream.requests.length;

  const removing = remove();
  expect(await call).toBeRefused("revoked", { reached: "no" });
  await expect.poll(() => provider.at("/revoke")).toHaveLength(2);
  await expect.poll(() => admin.audit({ kind: "change" }).then(JSON.stringify)).toContain("connection.teardown");
  expect((await admin.receipt((await connection()).revocation)).provider).toBe("pending");
  release();
  await removing;

  await expect.poll(() => [provider.access.size, provider.refresh.size]).toEqual([0, 0]);
  expect(upstream.requests).toHaveLength(heard);
  expect(await connection()).toMatchObject({ status: "removed", connectedAt: null });
});

test("a provider that is down is told later, across a restart", async () => {
  const { gateway, admin, agent, provider, connect, remove } = await payments();
  await connect();
  await provider.stop();
  const receipt = await remove();
  expect(receipt.provider).toBe("pending");
  expect(await agent.call("stripe__echo")).toBeRefused("revoked");

  await gateway.object(admin.name).reset();
  await provider.start();
  await expect.poll(async () => (await admin.receipt(receipt.id)).provider).toBe("revoked");
  expect([provider.access.size, provider.refresh.size]).toEqual([0, 0]);
});

test("tokens are revoked with the client's secret as it is now", async () => {
  const { admin, provider, connect, remove } = await payments({ auth: { clientId: "callgate", secret: "client" } });
  await admin.secret("client", "old");
  await connect();
  await admin.secret("client", "new");
  await remove();
  const proof = `Basic ${btoa("callgate:new")}`;
  expect(provider.at("/revoke").map(({ authorization }) => authorization)).toEqual([proof, proof]);
});

test("the receipt says when the provider cannot or will not revoke", async () => {
  const without = await payments();
  delete without.provider.metadata.revocation_endpoint;
  await without.connect();
  expect((await without.remove()).provider).toBe("unsupported");

  const { provider, connect, remove } = await payments();
  await connect();
  provider.before = (_, response) => (sendJson(response, { error: "invalid_client" }, 401), true);
  expect((await remove()).provider).toBe("failed");
});

test("a connection that was begun before a Remove does not undo it", async () => {
  const { agent, provider, link, remove } = await payments();
  const release = provider.hold("authorization_code");
  const connecting = plainBrowser().visit(await link());
  await expect.poll(() => provider.grants("authorization_code")).toHaveLength(1);
  await remove();
  release();

  expect((await connecting).text).toContain("removed while you were connecting");
  expect(await agent.call("stripe__echo")).toBeRefused("revoked");
  expect([provider.access.size, provider.refresh.size]).toEqual([0, 0]);
});

test("connecting lifts no ban from above, and says so", async () => {
  const { admin, agent, provider, link, connect, remove, connection } = await payments();
  await connect();
  await remove();
  const url = await link();
  const ban = await admin.revoke({
    server: "stripe",
    user: "alice",
    message: "Ask security.",
    reason: "stolen laptop",
  });
  provider.requests.length = 0;

  const { status, text } = await plainBrowser().visit(url);
  expect([status, text]).toEqual([403, expect.stringContaining("Ask security.")]);
  expect(text).not.toContain("stolen laptop");
  expect((await admin.request("POST", "/users/alice/connections/stripe")).status).toBe(403);
  expect((await connection()).ban).toEqual({ revocation: ban.id, owner: "tenant", message: "Ask security." });
  expect(provider.requests).toEqual([]);

  await admin.lift(ban.id);
  await admin.revoke({ server: "stripe", user: "alice", tool: "echo", force: true });
  await connect();
  expect(await agent.call("stripe__list_tickets")).toSucceed();
  expect(await agent.call("stripe__echo")).toBeRefused("revoked");
});

test("a server without OAuth is removed in the same way, and restored by a click", async () => {
  const { admin, agent } = await supportDesk();
  const receipt = await admin.ok("DELETE", "/users/alice/connections/desk");
  expect(receipt).not.toHaveProperty("provider");
  expect((await admin.ok("DELETE", "/users/alice/connections/desk")).id).toBe(receipt.id);

  const browser = plainBrowser();
  const page = await browser.visit(
    (await admin.ok("POST", "/users/alice/connections/desk", { returnTo: RETURN_TO })).url,
  );
  expect(page.text).toContain("Restore desk");
  expect(await agent.call("desk__echo")).toBeRefused("revoked");
  expect((await browser.submit(page.url)).url).toBe(RETURN_TO);
  expect(await agent.call("desk__echo")).toSucceed();
});

test("tokens can be removed after their server has left the config", async () => {
  const { admin, provider, connect, remove } = await payments();
  await connect();
  await admin.configure({});
  expect((await remove()).provider).toBe("revoked");
  expect(provider.refresh.size).toBe(0);
});

test("deleting a tenant revokes its users' tokens", async () => {
  const { admin, provider, connect } = await payments();
  await Promise.all(Array.from({ length: 7 }, (_, index) => connect(`user-${index}`)));
  expect(provider.refresh.size).toBe(7);
  await admin.ok("DELETE", "");
  await expect.poll(() => provider.refresh.size).toBe(0);
});

test("an operator's Remove finds a user whose name is an address, in any letter case", async () => {
  const { admin, agent } = await supportDesk({ caller: { user: "alice@example.com" } });
  expect(await agent.call("desk__echo")).toSucceed();
  await admin.ok("DELETE", "/users/Alice@Example.com/connections/desk");
  expect(await agent.call("desk__echo")).toBeRefused("revoked");
});
