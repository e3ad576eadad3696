import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseConfig } from "../../src/policy/config-check.ts";
import { challengeParameter, isResourceOf } from "../../src/upstream/oauth/discovery.ts";
import { connectAgent, startIssuer, supportDesk } from "../support/index.ts";
import { payments } from "./provider.ts";

describe("static headers", () => {
  test("go with every request, from the config and from secrets", async () => {
    const auth = { type: "headers", headers: { "X-Api-Key": { secret: "key" }, "X-Org": "acme" } };
    const { admin, agent, upstream } = await supportDesk({ server: { auth } });
    expect(await agent.call("desk__echo")).toBeRefused("upstream_rejected");
    expect((await admin.status()).servers.desk.problem).toContain('"key"');

    await admin.secret("key", "k-123\r\n");
    expect(await agent.call("desk__echo")).toSucceed();
    for (const { headers } of upstream.requests) {
      expect([headers["x-api-key"], headers["x-org"], headers.authorization]).toEqual(["k-123", "acme", undefined]);
    }
  });

  test("take a bearer secret as it was pasted, or say what is wrong with it", async () => {
    const { admin, agent } = await supportDesk({ upstream: { token: "t-1" } });
    await admin.secret("desk-token", " Bearer t-1\n");
    expect(await agent.call("desk__echo")).toSucceed();
    await admin.secret("desk-token", "t-1\nx-other: 1");
    const refused = await agent.call("desk__echo");
    expect(refused).toBeRefused("upstream_rejected");
    expect(refused.text).toContain("printable ASCII");
  });

  test.each([
    [{ type: "headers", headers: { Authorization: "Bearer abc" } }, "in a secret"],
    [{ type: "headers", headers: { "Mcp-Session-Id": "1" } }, "sets this header itself"],
    [{ type: "headers", headers: { "X-A": "1", "x-a": "2" } }, "given twice"],
    [{ type: "headers", headers: { "X-A": "1\r\nX-B: 2" } }, "one line"],
    [{ type: "oauth", headers: { authorization: { secret: "a" } } }, "sets Authorization itself"],
    [{ type: "oauth", secret: "a" }, "clientId"],
    [{ type: "oauth", params: { redirect_uri: "https://a.example" } }, "sets this parameter itself"],
    [{ type: "oauth", scopes: ["read write"] }, "item of its own"],
    [{ type: "token_exchange", clientId: "a", secret: "a" }, "issuer or tokenUrl"],
    [{ type: "client_credentials", clientId: "a", secret: "a", tokenUrl: "http://id.example.com/t" }, "https"],
  ])("a config with %j is refused", (auth, words) => {
    expect(() => parseConfig({ servers: { a: { url: "https://a.example.com/mcp", auth } } }, false)).toThrow(words);
  });
});

test("client credentials give one token for all callers, renewed once, until the secret goes", async () => {
  const auth = { type: "client_credentials", clientId: "gateway", secret: "client" };
  const { admin, agent, provider, upstream } = await payments({ auth });
  await admin.secret("client", "s3cret");
  const bob = await admin.agent({ user: "bob" });
  expect(await agent.call("stripe__echo")).toSucceed();
  expect(await bob.call("stripe__echo")).toSucceed();
  expect(provider.grants("client_credentials")).toMatchObject([
    { form: { resource: upstream.url, scope: "payments" }, authorization: `Basic ${btoa("gateway:s3cret")}` },
  ]);

  provider.access.clear();
  for (const result of await Promise.all([agent, bob, agent, bob].map((each) => each.call("stripe__echo")))) {
    expect(result).toSucceed();
  }
  expect(provider.grants("client_credentials")).toHaveLength(2);

  await admin.ok("DELETE", "/secrets/client");
  expect(await agent.call("stripe__echo")).toBeRefused("upstream_rejected");
});

describe("token exchange", () => {
  async function exchanging() {
    const scene = await payments();
    const { admin, config, provider } = scene;
    const idp = await startIssuer();
    Object.assign(config.servers.stripe.auth, {
      type: "token_exchange",
      issuer: provider.origin,
      clientId: "gateway",
      secret: "client",
    });
    await admin.secret("client", "s3cret");
    await admin.configure({ ...config, issuers: [{ issuer: idp.issuer }] });
    async function signedIn(claims = {}) {
      const token = await idp.mint({ aud: admin.mcpUrl(), ...claims });
      return { ...(await connectAgent(admin.mcpUrl(), token)), token };
    }
    return { ...scene, signedIn };
  }

  test("serves a first call with no list before it, and the server never sees the caller's token", async () => {
    const { provider, upstream, signedIn } = await exchanging();
    const alice = await signedIn();
    for (const result of await Promise.all([1, 2, 3].map(() => alice.call("stripe__echo")))) expect(result).toSucceed();
    expect(await alice.toolNames()).toContain("stripe__echo");
    expect(provider.grants("token-exchange")).toMatchObject([
      { form: { subject_token: alice.token, resource: upstream.url } },
    ]);
    expect(JSON.stringify(upstream.requests)).not.toContain(alice.token);

    expect(await (await signedIn({ sub: "bob" })).call("stripe__hidden")).toBeRefused("unknown_tool");
    expect(upstream.calls).toHaveLength(3);
  });

  test("sends each agent with what its own token earned, and an API key with nothing", async () => {
    const { agent, provider, upstream, signedIn } = await exchanging();
    const agents = [await signedIn({ scope: "admin" }), await signedIn({ scope: "read" })];
    for (const each of [...agents, ...agents]) expect(await each.call("stripe__echo")).toSucceed();
    const subjects = upstream.calls.map(({ headers }) => provider.access.get(headers.authorization!.slice(7))?.account);
    expect(subjects).toEqual([...agents, ...agents].map(({ token }) => token));
    expect(provider.grants("token-exchange")).toHaveLength(2);

    expect(await agent.call("stripe__echo")).toBeRefused("upstream_rejected");
    expect(upstream.calls).toHaveLength(4);
  });

  test("refuses a provider that hands the caller's token back", async () => {
    const { provider, upstream, signedIn } = await exchanging();
    const alice = await signedIn();
    provider.answer = { access_token: alice.token };
    expect(await alice.call("stripe__echo")).toBeRefused("upstream_rejected");
    expect(upstream.requests).toEqual([]);
  });

  test.each(["alice", "Alice@Example.com"])("ends with a Remove for %s", async (name) => {
    const { provider, signedIn, remove } = await exchanging();
    const alice = await signedIn({ email: "alice@example.com", email_verified: true });
    expect(await alice.call("stripe__echo")).toSucceed();
    expect(await remove(name)).toMatchObject({ provider: "revoked", target: { user: "alice" } });
    expect(await alice.call("stripe__echo")).toBeRefused("revoked");
    expect(await alice.toolNames()).toEqual([]);
    expect([provider.access.size, provider.grants("token-exchange").length]).toEqual([0, 1]);
  });
});

test("a challenge's parameter is found whatever the others hold", async () => {
  const quoted = (value: string) => `"${value.replace(/["\\]/g, "\\$&")}"`;
  const value = fc.oneof(fc.string(), fc.constant('x", scope="admin'));
  const property = fc.property(value, value, (other, scope) => {
    expect(challengeParameter(`Bearer realm=${quoted(other)}, Scope=${quoted(scope)}`, "scope")).toBe(scope);
  });
  await fc.assert(property, { seed: 1 });
});

test.each([
  ["https://a.example/mcp", true],
  ["https://a.example/mcp/", true],
  ["https://a.example", true],
  ["https://a.example/mc", false],
  ["https://a.example/mcp/more", false],
  ["https://a.example:8443/mcp", false],
  ["urn:a", false],
])("%s as the resource of https://a.example/mcp: %s", (resource, expected) => {
  expect(isResourceOf(resource, "https://a.example/mcp")).toBe(expected);
});
