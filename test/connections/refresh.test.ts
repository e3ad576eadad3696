import { expect, test } from "vitest";
import { sendJson } from "../support/index.ts";
import { payments } from "./provider.ts";

test.each([
  ["by its stated lifetime", { expires_in: 1 }],
  ["without notice", { expires_in: undefined }],
])("twenty calls that meet a token expired %s cause one refresh, which survives a restart", async (_, answer) => {
  const { gateway, admin, provider, upstream, connect } = await payments({ upstream: { stateful: true } });
  const agents = await Promise.all([0, 1, 2].map((isolate) => admin.agent({}, { isolate })));
  provider.answer = answer;
  await connect();
  provider.answer = {};
  const before = provider.grants("refresh_token").length;
  if (answer.expires_in) await new Promise((resolve) => setTimeout(resolve, 1000));
  provider.access.clear();

  const results = await Promise.all(Array.from({ length: 20 }, (_, index) => agents[index % 3].call("stripe__echo")));
  for (const result of results) expect(result).toSucceed();
  expect(provider.grants("refresh_token")).toHaveLength(before + 1);
  expect(upstream.calls.filter(({ headers }) => provider.access.has(headers.authorization!.slice(7)))).toHaveLength(20);

  await gateway.object(admin.name).reset();
  expect(await agents[0].call("stripe__echo")).toSucceed();
  expect(provider.grants("refresh_token")).toHaveLength(before + 1);
  provider.access.clear();
  expect(await agents[0].call("stripe__echo")).toSucceed();
});

test.each(["cancelled", "cut"])("a refresh is kept when the call that wanted it is %s", async (how) => {
  const { admin, agent, provider, connect } = await payments();
  await connect();
  provider.access.clear();
  const release = provider.hold("refresh_token");
  const controller = new AbortController();
  const call = agent.call("stripe__echo", {}, { signal: controller.signal }).catch(() => undefined);
  await expect.poll(() => provider.grants("refresh_token")).toHaveLength(1);

  if (how === "cut") await admin.revoke({ server: "stripe", tool: "echo" });
  else controller.abort();
  await call;
  await expect.poll(async () => (await admin.status()).running).toBe(0);
  release();

  expect(await agent.call("stripe__list_tickets")).toSucceed();
  expect(provider.grants("refresh_token")).toHaveLength(1);
});

test("a provider's outage keeps the tokens", async () => {
  const { agent, provider, connect, connection } = await payments();
  await connect();
  provider.access.clear();
  provider.before = (_, response) => (sendJson(response, { error: "invalid_grant" }, 503), true);
  expect(await agent.call("stripe__echo")).toBeRefused("upstream_unavailable", { reached: "no" });
  expect((await connection()).status).toBe("connected");

  provider.before = undefined;
  expect(await agent.call("stripe__echo")).toSucceed();
});

test.each([
  ["the provider has ended", {}],
  ["has no refresh token", { refresh_token: null }],
])("a connection that %s asks to be connected again", async (_, answer) => {
  const { admin, agent, provider, connect, connection } = await payments();
  provider.answer = answer;
  await connect();
  provider.access.clear();
  provider.refresh.clear();

  expect(await agent.call("stripe__echo")).toBeRefused("connection_required", { url: expect.stringContaining("http") });
  expect(await agent.toolNames()).toEqual(["stripe__connect"]);
  expect((await connection()).status).toBe("not_connected");
  expect(await admin.audit({ kind: "change" })).toContainEqual(
    expect.objectContaining({ action: "connection.expire" }),
  );

  await connect();
  expect(await agent.call("stripe__echo")).toSucceed();
});

test("a call that waits long for a refresh that then fails is told to connect, not that it was revoked", async () => {
  const { agent, provider, connect } = await payments();
  await connect();
  provider.access.clear();
  provider.refresh.clear();
  const release = provider.hold("refresh_token");
  const call = await agent.stream(agent.message("tools/call", { name: "stripe__echo" }));
  release();
  expect(await call.done).toBeRefused("connection_required");
});

test("token answers are read as providers really write them", async () => {
  const { agent, provider, connect } = await payments();
  provider.answer = { token_type: "user", expires_in: "3600", scope: null, id_token: "not a JWT" };
  await connect();
  provider.access.clear();
  expect(await agent.call("stripe__echo")).toSucceed();
});

test("no token is refreshed for a call that is refused", async () => {
  const { admin, agent, provider, connect } = await payments();
  provider.answer = { expires_in: 1 };
  await connect();
  await admin.revoke({ server: "stripe" });
  provider.requests.length = 0;
  await new Promise((resolve) => setTimeout(resolve, 1000));
  expect(await agent.call("stripe__echo")).toBeRefused("revoked");
  expect(await agent.toolNames()).toEqual([]);
  expect(provider.requests).toEqual([]);
});

test("a token that cannot be refreshed is revoked when its server turns it down", async () => {
  const { agent, provider, connect } = await payments();
  provider.answer = { refresh_token: null };
  await connect();
  const [token] = provider.access.keys();
  provider.access.clear();

  expect(await agent.call("stripe__echo")).toBeRefused("connection_required");

  await expect.poll(() => provider.at("/revoke").map(({ form }) => form.token)).toEqual([token]);
});
