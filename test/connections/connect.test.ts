import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { CONNECTION_LIMITS } from "../../src/policy/limits.ts";
import { authorizationRequest } from "../../src/upstream/oauth/authorize.ts";
import { denialOf, sendJson, supportDesk, tool } from "../support/index.ts";
import { payments, plainBrowser, RETURN_TO, startProtected, startProvider } from "./provider.ts";

const CALLBACK = "/connect/callback?";

test("an agent sees one connect tool until its user connects, and then calls with that user's token", async () => {
  const { agent, admin, provider, upstream, connect, connection, gateway } = await payments();
  expect(await agent.toolNames()).toEqual(["stripe__connect"]);
  expect(await agent.call("stripe__connect")).toBeRefused("connection_required", { retry: "after_action" });
  expect(await connection()).toMatchObject({ server: "stripe", kind: "oauth", status: "not_connected" });
  expect(upstream.requests).toEqual([]);

  await connect();

  expect(await agent.toolNames()).toContain("stripe__echo");
  expect(await agent.call("stripe__echo")).toSucceed();
  expect(await connection()).toMatchObject({ status: "connected", scopes: ["payments"] });
  expect(provider.at("/authorize")[0].form).toMatchObject({
    resource: upstream.url,
    scope: "payments",
    code_challenge_method: "S256",
    redirect_uri: `${gateway.url}/connect/callback`,
  });
  const [token] = provider.access.keys();
  expect(upstream.calls[0].headers.authorization).toBe(`Bearer ${token}`);
  expect(await (await admin.agent({ user: "bob" })).call("stripe__echo")).toBeRefused("connection_required");

  const kept = JSON.stringify([await gateway.object(admin.name).sql("SELECT * FROM records"), await admin.audit()]);
  for (const secret of [token, ...provider.refresh.keys(), "dcr-secret"]) {
    expect(kept + gateway.logs.join("")).not.toContain(secret);
  }
});

test("users share one registration, and each has the catalogue of their own account", async () => {
  const { agent, admin, provider, upstream, connect } = await payments();
  await connect();
  upstream.tools = [tool("payouts")];
  provider.account = "bob-at-stripe";
  await connect("bob");

  const bob = await admin.agent({ user: "bob" });
  expect(await bob.toolNames()).toEqual(["stripe__payouts"]);
  expect(await agent.toolNames()).not.toContain("stripe__payouts");
  expect(await bob.call("stripe__payouts")).toSucceed();
  expect(provider.access.get(upstream.calls[0].headers.authorization!.slice(7))?.account).toBe("bob-at-stripe");
  expect(provider.at("/register")).toHaveLength(1);
});

test("the platform's link works once, and a link checker does not spend it", async () => {
  const { link } = await payments();
  const url = await link();
  await fetch(url, { method: "HEAD" });
  const visits = await Promise.all([plainBrowser().visit(url), plainBrowser().visit(url)]);
  expect(visits.map(({ status }) => status).toSorted((a, b) => a - b)).toEqual([0, 410]);
});

test("a link that did not come from the platform's page attaches no account without a click", async () => {
  const { provider, link } = await payments();
  for (const headers of [
    { "sec-fetch-site": "none" },
    { "sec-fetch-site": "cross-site" },
    { "sec-fetch-site": "cross-site", referer: "https://elsewhere.example/" },
  ]) {
    const { text } = await plainBrowser().visit(await link("bob"), { headers });
    expect(text).toMatch(/Signed in as.*bob/);
  }
  expect(provider.requests).toEqual([]);

  const headers = { "sec-fetch-site": "cross-site", referer: new URL("/", RETURN_TO).href };
  expect((await plainBrowser().visit(await link(), { headers })).url).toBe(RETURN_TO);
});

test("a link is as old as when it was made, for a revocation of older credentials", async () => {
  const { admin, provider, link, connect } = await payments();
  const url = await link();
  await sleep(2);
  await admin.revoke({ user: "alice", issuedBefore: new Date().toISOString() });
  expect((await plainBrowser().visit(url)).status).toBe(410);
  expect(provider.requests).toEqual([]);
  await connect();
});

test("a user's unfinished connections are limited, and nobody else's count", async () => {
  const { gateway, admin, browserOf, connect } = await payments();
  const alice = await browserOf("alice");
  const begin = () =>
    alice.submit(`${gateway.url}/t/${admin.name}/me/connections/stripe/connect`, { until: "/authorize" });
  const begun = await Promise.all(Array.from({ length: CONNECTION_LIMITS.flowsPerUser + 2 }, begin));
  expect(begun.filter(({ status }) => status === 429)).toHaveLength(2);
  await connect("bob");
});

test("the agent's link needs that user's session, and a click", async () => {
  const { agent, provider, browserOf } = await payments();
  const { url } = denialOf(await agent.call("stripe__connect"));
  const [alice, bob] = [await browserOf("alice"), await browserOf("bob")];

  expect((await plainBrowser().visit(url)).status).toBe(401);
  expect((await plainBrowser().visit(url, { headers: { authorization: `Bearer ${agent.key}` } })).status).toBe(401);
  expect((await bob.visit(url)).status).toBe(403);
  expect((await bob.submit(url)).status).toBe(403);
  expect((await alice.visit(url)).text).toContain("Connect stripe");
  expect((await alice.submit(url, { headers: { origin: "https://elsewhere.example" } })).status).toBe(403);
  expect(provider.requests).toEqual([]);

  await alice.submit(url);
  expect(await agent.call("stripe__echo")).toSucceed();
});

test("the callback is taken once, and only from the browser session that began it", async () => {
  const { link, provider, browserOf, connection } = await payments();
  const browser = plainBrowser();
  const { url: callback } = await browser.visit(await link(), { until: CALLBACK });

  for (const other of [plainBrowser(), await browserOf("bob"), await browserOf("alice")]) {
    expect((await other.visit(callback)).status).toBeGreaterThanOrEqual(403);
  }
  expect(provider.at("/token")).toEqual([]);

  expect((await browser.visit(callback)).url).toBe(RETURN_TO);
  expect((await browser.visit(callback)).status).toBe(410);
  expect((await connection("bob")).status).toBe("not_connected");
  expect(provider.at("/token")).toHaveLength(1);
});

test.each([
  ["another issuer", (query) => query.set("iss", "https://other.example"), { status: 400 }],
  ["no issuer", (query) => query.delete("iss"), { status: 400 }],
  ["a refusal", (query) => query.set("error", "access_denied"), { url: `${RETURN_TO}&error=access_denied` }],
])("a callback with %s redeems nothing", async (_, change, ending) => {
  const { link, provider, connection } = await payments();
  const browser = plainBrowser();
  const callback = new URL((await browser.visit(await link(), { until: CALLBACK })).url);
  change(callback.searchParams);
  expect(await browser.visit(callback.href)).toMatchObject(ending);
  expect(provider.at("/token")).toEqual([]);
  expect((await connection()).status).toBe("not_connected");
});

test.each([
  ["PKCE", ({ provider }) => delete provider.metadata.code_challenge_methods_supported],
  ["auth.clientId", ({ provider }) => delete provider.metadata.registration_endpoint],
  ["no OAuth metadata", ({ provider }) => delete provider.metadata.token_endpoint],
  ["another issuer, https://other.example", ({ provider }) => (provider.metadata.issuer = "https://other.example")],
  ["another resource", ({ upstream, provider }) => (upstream.metadata.resource = `${provider.origin}/mcp`)],
  ["does not use", ({ provider }) => (provider.metadata.authorization_endpoint = "javascript:void(0)")],
])("a provider that cannot be used gets no visitor, and the page says why: %s", async (words, spoil) => {
  const scene = await payments();
  spoil(scene);
  const { status, text } = await plainBrowser().visit(await scene.link());
  expect([status, text]).toEqual([502, expect.stringContaining(words)]);
  expect(scene.provider.at("/authorize")).toEqual([]);
});

test("a code and a client's secret follow no redirect", async () => {
  const { link, provider } = await payments();
  const elsewhere = await startProvider();
  provider.before = ({ path }, response) =>
    path === "/token" && !!response.writeHead(307, { location: `${elsewhere.origin}/token` }).end();
  expect((await plainBrowser().visit(await link())).status).toBe(400);
  expect(elsewhere.requests).toEqual([]);
});

test("a configured client is used as it is, and stays with the provider that it was first used with", async () => {
  const auth = { clientId: "my-client_1", secret: "client", scopes: ["read"], params: { access_type: "offline" } };
  const { admin, config, provider, upstream, connect, link } = await payments({ auth });
  await admin.secret("client", "s3cret.value\n");
  await connect();
  expect(provider.at("/register")).toEqual([]);
  expect(provider.at("/authorize")[0].form).toMatchObject({ scope: "read", access_type: "offline" });
  expect(provider.at("/token")[0].authorization).toBe(`Basic ${btoa("my-client_1:s3cret.value")}`);

  const other = await startProvider();
  upstream.metadata.authorization_servers = [other.origin];
  Object.assign(config.servers.stripe.auth, { scopes: ["write"] });
  await admin.configure(config);
  expect((await plainBrowser().visit(await link("bob"))).text).toContain("another OAuth provider");
  expect(other.at("/authorize")).toEqual([]);
});

test("a provider without metadata is used through the URLs in the config", async () => {
  const { admin, config, provider, agent, connect, remove } = await payments();
  const { origin } = provider;
  provider.before = ({ path }, response) => path.includes("well-known") && (sendJson(response, {}, 404), true);
  Object.assign(config.servers.stripe.auth, {
    issuer: origin,
    clientId: "public",
    resource: false,
    authorizationUrl: `${origin}/authorize`,
    tokenUrl: `${origin}/token`,
    revocationUrl: `${origin}/revoke`,
  });
  await admin.configure(config);
  await connect();
  expect(await agent.call("stripe__echo")).toSucceed();
  expect(provider.at("/authorize")[0].form).not.toHaveProperty("resource");
  expect((await remove()).provider).toBe("revoked");
});

test("tokens do not follow a server's name to another address", async () => {
  const { admin, config, provider, agent, connect } = await payments();
  await connect();
  const moved = await startProtected(provider.origin, () => true);

  await admin.configure({ ...config, servers: { stripe: { url: moved.url, auth: { type: "oauth" } } } });
  expect(await agent.call("stripe__echo")).toBeRefused("connection_required");
  expect(await agent.toolNames()).toEqual(["stripe__connect"]);
  expect(moved.requests).toEqual([]);

  await admin.configure(config);
  await expect.poll(() => agent.toolNames()).toContain("stripe__echo");
  expect(await agent.call("stripe__echo")).toSucceed();
});

test("each version at an address of its own is connected by itself", async () => {
  const { admin, config, provider, upstream, connect, browserOf, remove } = await payments();
  await connect();
  const next = await startProtected(provider.origin, (token) => provider.access.has(token));
  const versions = { v1: { url: upstream.url }, v2: { url: next.url } };
  const stripe = { versions, default: "v1", pins: [{ agent: "beta", version: "v2" }], auth: { type: "oauth" } };
  await admin.configure({ ...config, servers: { stripe } });

  const beta = await admin.agent({ agent: "beta" });
  await (await browserOf("alice")).submit(denialOf(await beta.call("stripe__connect")).url);
  expect(await beta.call("stripe__echo")).toSucceed();
  expect(provider.access.get(next.calls[0].headers.authorization!.slice(7))?.resource).toBe(next.url);

  await remove();
  expect([provider.access.size, provider.refresh.size]).toEqual([0, 0]);
});

test("the list holds what the user may use, by the groups that the platform states", async () => {
  const { admin } = await supportDesk({ config: { grants: [{ server: "desk", group: "support" }] } });
  const list = async (query = "") => (await admin.ok("GET", `/users/auth0%7Cbob/connections${query}`)).connections;
  expect(await list()).toEqual([]);
  expect(await list("?groups=sales,support")).toMatchObject([{ server: "desk", kind: "shared", status: "shared" }]);
  expect((await admin.request("POST", "/users/bob/connections/dsek")).status).toBe(404);
  expect((await admin.request("POST", "/users/bob/connections/desk", { returnTo: "javascript:1" })).status).toBe(422);
});

test("on https, a provider that reads client metadata documents gets no registration", async () => {
  const { gateway, admin, provider, link } = await payments();
  provider.metadata.client_id_metadata_document_supported = true;
  provider.metadata.token_endpoint_auth_methods_supported = ["none"];
  // Miniflare hands the Worker this URL as it is, with no TLS in between.
  const get = (url: string, cookie = "") => {
    const { pathname, search } = new URL(url);
    const options = { redirect: "manual", headers: { cookie } } as const;
    return gateway.miniflare.dispatchFetch(`https://localhost${pathname}${search}`, options);
  };
  const opened = await get(await link());
  const leaving = await get(opened.headers.get("location")!, opened.headers.getSetCookie()[0].split(";")[0]);

  const asked = Object.fromEntries(new URL(leaving.headers.get("location")!).searchParams);
  expect(asked.client_id).toBe(`https://localhost/connect/${admin.name}/stripe/client.json`);
  const document = await (await get(asked.client_id)).json();
  expect(document).toMatchObject({ client_id: asked.client_id, redirect_uris: [asked.redirect_uri] });
  expect(provider.at("/register")).toEqual([]);
});

test("two servers at one provider are two clients, with one callback", async () => {
  const { admin, config, provider, connect } = await payments();
  const wiki = await startProtected(provider.origin, (token) => provider.access.has(token));
  const servers = { ...config.servers, wiki: { url: wiki.url, auth: { type: "oauth" } } };
  await admin.configure({ ...config, servers });
  await connect();
  await plainBrowser().visit((await admin.ok("POST", "/users/alice/connections/wiki", { returnTo: RETURN_TO })).url);

  const [first, second] = provider.at("/authorize").map(({ form }) => form);
  expect(second.client_id).not.toBe(first.client_id);
  expect(second.redirect_uri).toBe(first.redirect_uri);
  expect(provider.at("/register")[1].form.client_name).toBe(`Callgate for wiki at ${admin.name}`);
});

test("a stated issuer and resource still get the scopes that the server asks for", async () => {
  const { admin, config, provider, upstream, connect } = await payments();
  upstream.metadata.resource = "api://payments";
  Object.assign(config.servers.stripe.auth, { issuer: provider.origin, resource: false });
  await admin.configure(config);
  await connect();
  expect(provider.at("/authorize")[0].form.scope).toBe("payments");
});

test.for([
  ["https://id.example.com/authorize", "consent"],
  ["https://login.microsoftonline.com/acme/oauth2/v2.0/authorize", null],
] as const)("offline access is asked of %s with the prompt %s", async ([endpoint, prompt]) => {
  const provider = { metadata: { issuer: "", token_endpoint: "" }, scopes: ["read", "offline_access"] };
  const request = { endpoint, provider, auth: { type: "oauth" }, clientId: "a", redirectUri: "b", state: "c" } as const;
  expect(new URL((await authorizationRequest(request)).url).searchParams.get("prompt")).toBe(prompt);
});
