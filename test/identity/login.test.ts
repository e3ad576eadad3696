import * as fc from "fast-check";
import { Hono } from "hono";
import { expect, test } from "vitest";
import { readCookie, writeCookie } from "../../src/login/cookies.ts";
import { connectAgent, sendJson, serve } from "../support/index.ts";
import { oauthClient, post, REDIRECT, visitor } from "./oauth.ts";
import { deskWithLogin } from "./provider.ts";

test("a login must say who may sign in", async () => {
  const { admin, config, login } = await deskWithLogin();
  for (const allow of [undefined, {}, { claims: {} }]) {
    const { status, body } = await admin.request("PUT", "", { ...config, login: { ...login, allow } });
    expect([status, body.detail]).toEqual([422, expect.stringContaining("login.allow: Say who may sign in")]);
  }
});

test.for([
  { allow: { domains: ["Example.com"] }, out: ["unverified", "outsider"] },
  { allow: { groups: ["support"] }, out: ["bob"] },
  { allow: { claims: { org: "acme" } }, out: ["bob"] },
  { allow: { users: ["alice@example.com", "ceo@example.com"] }, out: ["bob", "unverified"] },
])("the rule $allow lets in only those who fit it", async ({ allow, out }) => {
  const { client } = await deskWithLogin({ allow });
  expect(await (await client.signIn()).agent.call("desk__echo")).toSucceed();
  for (const person of out.map((account) => visitor(account))) {
    expect((await person.visit(client.url())).status).toBe(403);
    expect([...person.cookies.keys()].filter((name) => name.startsWith("callgate"))).toEqual([]);
  }
});

test("a wrong client secret is named to the person and to the operator", async () => {
  const { client, admin } = await deskWithLogin();
  await admin.secret("login", "wrong");
  expect(await visitor().visit(client.url())).toMatchObject({
    status: 502,
    text: expect.stringContaining("invalid_client"),
  });
  expect(JSON.stringify(await admin.status())).toContain("invalid_client");
});

test("a provider whose UserInfo refuses is named, and can be left out", async () => {
  const { client, admin, config, login, provider } = await deskWithLogin({ allow: { everyone: true } });
  provider.refuseUserInfo();
  expect(await visitor().visit(client.url())).toMatchObject({
    status: 502,
    text: expect.stringContaining("login.userInfo"),
  });

  await admin.configure({ ...config, login: { ...login, userInfo: false } });
  expect(await (await client.signIn()).agent.call("desk__echo")).toSucceed();
});

test("the metadata of a narrowed URL names all of it, and a client can sign in for it", async () => {
  const { client, admin } = await deskWithLogin();
  const resource = `${admin.mcpUrl()}?servers=desk,crm`;
  const { headers } = await (await connectAgent(resource, undefined)).call("desk__echo");
  const [, url] = /resource_metadata="(.*?)"/.exec(headers.get("www-authenticate")!)!;
  expect(await (await fetch(url)).json()).toMatchObject({ resource });

  const { access_token: token } = await client.signIn(visitor(), { resource });
  expect(await (await connectAgent(resource, token)).call("desk__echo")).toSucceed();
});

test("a sign-in can be finished only in the browser that began it", async () => {
  const { client, issuer } = await deskWithLogin();
  const alice = visitor();
  let page = await alice.step(client.url());
  while (!page.next?.href.startsWith(`${issuer}/login/callback`)) {
    page = await (page.next ? alice.step(page.next.href) : alice.step(page.url, { login: "alice" }));
  }
  expect((await visitor("bob").step(page.next.href)).status).toBe(410);
  const finished = await alice.step(page.next.href);
  expect(finished.next?.href).toBe(client.url());
  expect(finished.headers.getSetCookie().join()).toMatch(
    /callgate-session\.\w+=\w+; Max-Age=43200; Path=\/; HttpOnly; SameSite=Lax/,
  );
});

test("only the person's own click on Allow gives a code, and every request asks again", async () => {
  const { client, issuer } = await deskWithLogin();
  const alice = visitor();
  const { url } = await alice.visit(client.url());
  const allow = { user: "alice", answer: "allow" };
  expect((await alice.step(url, allow, { origin: "http://127.0.0.1:1" })).status).toBe(403);
  expect((await alice.step(url, { ...allow, user: "bob" })).next).toBeUndefined();
  expect((await alice.step(`${url}&user=alice&answer=allow`)).next).toBeUndefined();

  const answerTo = async (answer) =>
    Object.fromEntries((await alice.step(url, { ...allow, answer })).next!.searchParams);
  expect(await answerTo("deny")).toEqual({ error: "access_denied", state: "s 1", iss: issuer });
  expect(await answerTo("allow")).toEqual({ code: expect.any(String), state: "s 1", iss: issuer });
  expect(await alice.step(url)).toMatchObject({ status: 200, next: undefined });
});

test("a bad authorization request names its fault and sends the browser nowhere", async () => {
  const { client, gateway } = await deskWithLogin();
  const alice = visitor();
  for (const [fields, cause] of [
    [{ redirect_uri: `${REDIRECT}/other` }, "redirect_uri"],
    [{ redirect_uri: undefined }, "redirect_uri"],
    [{ client_id: "unknown" }, "client_id"],
    [{ code_challenge: undefined }, "code_challenge"],
    [{ code_challenge_method: "plain" }, "S256"],
    [{ response_type: "token" }, "unsupported_response_type"],
    [{ resource: `${gateway.url}/t/another/mcp` }, "invalid_target"],
  ] as const) {
    expect(await alice.visit(client.url(fields))).toMatchObject({ status: 400, text: expect.stringContaining(cause) });
  }
});

test("a client's metadata document is read only for a person, and only if it is sound", async () => {
  const { issuer, admin } = await deskWithLogin();
  const asked: string[] = [];
  const host = await serve(({ url = "" }, response) => {
    asked.push(url);
    const document = { client_id: host.origin + url, client_name: "<b>Editor</b>", redirect_uris: [REDIRECT] };
    if (url === "/moved") return response.writeHead(302, { location: "/target" }).end();
    const faults = {
      "/renamed": { client_id: `${host.origin}/good` },
      "/huge": { padding: "x".repeat(40_000) },
      "/confidential": { token_endpoint_auth_method: "private_key_jwt" },
      "/elsewhere": { redirect_uris: [`${REDIRECT}2`] },
    };
    return sendJson(response, { ...document, ...faults[url] });
  });
  const client = await oauthClient(issuer, `${host.origin}/good`);
  const alice = visitor();
  await alice.step(client.url());
  expect(asked).toEqual([]);
  expect((await alice.visit(client.url())).text).toContain("&lt;b&gt;Editor");
  expect(await (await client.signIn(alice)).agent.call("desk__echo")).toSucceed();
  expect(await admin.audit({ kind: "call" })).toMatchObject([{ agent: client.id }]);

  for (const path of ["/moved", "/renamed", "/huge", "/confidential", "/elsewhere"]) {
    expect((await alice.visit(client.url({ client_id: host.origin + path }))).status, path).toBeGreaterThanOrEqual(400);
  }
  expect(asked).not.toContain("/target");
});

test("registering stores nothing, takes any name, and refuses a redirect URI that is not safe", async () => {
  const { issuer, gateway, admin } = await deskWithLogin();
  const register = (body) => post(`${issuer}/oauth/register`, JSON.stringify(body));
  const rows = () => gateway.object(admin.name).sql("SELECT count(*) FROM records WHERE kind LIKE 'login%'");
  const alice = visitor();
  const before = await rows();
  const uris = [
    "cursor://anysphere.cursor-retrieval/oauth/callback",
    "http://127.0.0.1:33418",
    "http://[::1]/",
    REDIRECT,
  ];
  const property = fc.asyncProperty(
    fc.string({ unit: "binary", maxLength: 200 }),
    fc.constantFrom(...uris),
    async (name, uri) => {
      const { status, body } = await register({
        client_name: name,
        redirect_uris: uris,
        token_endpoint_auth_method: "client_secret_post",
      });
      expect([status, body.token_endpoint_auth_method]).toEqual([201, "none"]);
      const client = await oauthClient(issuer, body.client_id);
      expect((await alice.visit(client.url({ redirect_uri: uri }))).status).toBe(200);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 20 });
  expect(await rows()).toEqual(before);

  for (const uri of [
    "javascript:alert(1)",
    "http://app.example.com/",
    `${REDIRECT}#x`,
    "data:text/html,x",
    "/callback",
  ]) {
    expect(await register({ redirect_uris: [uri] })).toMatchObject({
      status: 400,
      body: { error: "invalid_redirect_uri" },
    });
  }
});

test("somebody who was turned away can sign in with another account and go on", async () => {
  const { client, gateway } = await deskWithLogin();
  const outsider = visitor("outsider");
  const again = gateway.url + /href="([^"]*\/login\?[^"]*)"/.exec((await outsider.visit(client.url())).text)![1];
  expect((await outsider.step(again)).next?.searchParams.get("prompt")).toBe("login");
  expect(await visitor().visit(again)).toMatchObject({ status: 200, url: client.url() });
});

test("signing in leads back to the gateway and nowhere else", async () => {
  const { issuer, gateway } = await deskWithLogin();
  for (const returnTo of [
    "https://app.example.com/",
    "//app.example.com",
    "/\\app.example.com",
    "/.//app.example.com",
  ]) {
    const { url, next } = await visitor().visit(`${issuer}/login?returnTo=${encodeURIComponent(returnTo)}`);
    expect([new URL(url).origin, next]).toEqual([gateway.url, undefined]);
  }
});

test("a session is for one tenant, and one that a platform's link opened cannot consent", async () => {
  const [{ client, admin, provider }, other] = [await deskWithLogin(), await deskWithLogin()];
  const alice = visitor();
  await client.signIn(alice);
  alice.cookies.set(`callgate-session.${other.admin.name}`, alice.cookies.get(`callgate-session.${admin.name}`)!);
  expect((await alice.step(other.client.url())).next?.origin).toBe(other.provider.issuer);

  const { url } = await admin.ok("POST", "/users/alice/connections/desk", {});
  const linked = visitor();
  await linked.step(url);
  expect([...linked.cookies.keys()]).toContain(`callgate-session.${admin.name}`);
  expect((await linked.step(client.url(), { user: "alice", answer: "allow" })).next?.origin).toBe(provider.issuer);
});

test("off loopback, a cookie is Secure and cannot be planted from a neighbouring host", async () => {
  const app = new Hono().get("/", (c) => {
    writeCookie(c, "name", "value", 1000);
    return c.text(readCookie(c, "name") ?? "none");
  });
  const response = await app.request("https://gateway.example.com/", { headers: { cookie: "name=planted" } });
  expect(response.headers.get("set-cookie")).toBe(
    "__Host-name=value; Max-Age=1; Path=/; HttpOnly; Secure; SameSite=Lax",
  );
  expect(await response.text()).toBe("none");
});
