import { SignJWT, UnsecuredJWT } from "jose";
import { expect, test } from "vitest";
import { connectAgent, startIssuer } from "../support/index.ts";
import { deskWithIssuer, seconds } from "./issuer.ts";

test("a token that fails any check gets a 401, and only the operator learns why", async () => {
  const { idp, mint, call, upstream, reasons, gateway } = await deskWithIssuer({ claims: { org: "acme" } });
  const good = { org: "acme", email: "alice@example.com" };
  const token = await mint(good);
  expect(await call(token)).toSucceed();

  const claims = JSON.parse(Buffer.from(token.split(".")[1], "base64url").toString());
  const other = await mint({ ...good, sub: "bob" });
  const bad: [string, string | Promise<string>][] = [
    ["has expired", mint({ ...good, exp: seconds(-1) })],
    ["no expiry", mint({ ...good, exp: undefined })],
    ["not valid yet", mint({ ...good, nbf: seconds(600) })],
    ["not valid yet", mint({ ...good, iat: seconds(600) })],
    ["no user", mint({ ...good, sub: undefined })],
    ["audience is []", mint({ ...good, aud: undefined })],
    ["/t/another/mcp", mint({ ...good, aud: `${gateway.url}/t/another/mcp` })],
    ["account", mint({ ...good, aud: "account" })],
    ["claim is not what", mint({ org: "other" })],
    ["final slash", mint({ ...good, iss: `${idp.issuer}/` })],
    ["not one of this tenant's", mint({ ...good, iss: `${idp.issuer}/other` })],
    ["bound to a key", mint({ ...good, cnf: { jkt: "x" } })],
    ["more groups", mint({ ...good, _claim_names: { groups: "src1" } })],
    ["not among the issuer's keys", mint(good, { kid: "another" })],
    ["signature does not verify", other.replace(/[^.]+$/, token.split(".")[2])],
    ["public key", new UnsecuredJWT(claims).encode()],
    ["public key", new SignJWT(claims).setProtectedHeader({ alg: "HS256" }).sign(new Uint8Array(32))],
    ["opaque", "ya29.a0AfH6SMB"],
  ];
  const bodies = new Set<string>();
  for (const [reason, each] of bad) {
    const answer = await call(each);
    expect(answer.status, reason).toBe(401);
    bodies.add(answer.text);
    expect(await reasons()).toContain(reason);
    expect((await reasons()) + gateway.logs.join()).not.toContain(await each);
  }
  expect(bodies.size).toBe(1);
  expect(await reasons()).not.toContain("alice");
  expect(upstream.calls).toHaveLength(1);
});

test("scopes give the same decision as scope or scp, as a string or a list", async () => {
  const { mint, call } = await deskWithIssuer({}, { grants: [{ server: "desk", scope: "write" }] });
  for (const name of ["scope", "scp"]) {
    for (const value of ["read write", ["read", "write"]]) expect(await call(mint({ [name]: value }))).toSucceed();
    for (const value of ["read writer", ["read"]])
      expect(await call(mint({ [name]: value }))).toBeRefused("unknown_tool");
  }
});

test.for([
  {
    name: "Auth0",
    path: "/",
    settings: { groupsClaim: "https://example.com/groups" },
    claims: { sub: "auth0|42", azp: "app", "https://example.com/groups": ["support"] },
    user: "auth0|42",
  },
  {
    name: "Entra",
    path: "/9f1c/v2.0",
    settings: { audience: ["api://callgate", "0b7e"], claims: { tid: "9f1c" }, userClaim: "oid", groupsClaim: "roles" },
    claims: { aud: "api://callgate", tid: "9f1c", oid: "77aa", appid: "app", roles: ["support"] },
    user: "77aa",
  },
  {
    name: "Okta",
    path: "/oauth2/default",
    settings: {},
    claims: { sub: "alice@example.com", cid: "app", groups: "support" },
    user: "alice@example.com",
  },
  {
    name: "Keycloak",
    path: "/realms/acme",
    settings: { userClaim: "preferred_username", groupsClaim: "realm_access.roles" },
    claims: { preferred_username: "al", azp: "app", realm_access: { roles: ["support"] } },
    user: "al",
  },
])("a token in $name's shape gives its user, agent and groups", async ({ path, settings, claims, user }) => {
  const grants = [{ server: "desk", group: "support" }];
  const { mint, call, admin } = await deskWithIssuer(settings, { provider: { path, alg: "RS256" }, grants });
  expect(await call(mint(claims))).toSucceed();
  expect(await admin.audit({ kind: "call" })).toMatchObject([{ user, agent: "app" }]);
});

test("groups from the config count for a token that has none", async () => {
  const config = { groups: { support: ["alice"] }, grants: [{ server: "desk", group: "support" }] };
  const { mint, call } = await deskWithIssuer({}, config);
  expect(await call(mint())).toSucceed();
  expect(await call(mint({ sub: "bob" }))).toBeRefused("unknown_tool");
});

test("a token for one server's URL works nowhere else, even once it is remembered", async () => {
  const { mint, call, admin, config, gateway } = await deskWithIssuer();
  await admin.configure({ ...config, servers: { ...config.servers, other: config.servers.desk } });
  const narrow = await mint({ aud: admin.mcpUrl({ server: "desk" }) });
  expect(await call(narrow, { server: "desk" })).toSucceed();
  expect((await call(narrow)).status).toBe(401);
  expect((await call(narrow, { server: "other" })).status).toBe(401);

  const wide = await mint();
  expect(await call(wide, { server: "desk" })).toSucceed();
  const twin = gateway.tenant();
  await twin.configure(config);
  for (const url of [twin.mcpUrl({ server: "desk" }), admin.mcpUrl({ server: "desk", isolate: 1 })]) {
    expect((await (await connectAgent(url, wide)).call("echo")).status).toBe(401);
  }
});

test("a 401 points to metadata that names exactly that URL, if the tenant has an issuer", async () => {
  const { admin, idp, setIssuers, gateway } = await deskWithIssuer({ scopes: ["read", "write"] });
  const challengeAt = async (url) =>
    (await (await connectAgent(url, undefined)).call("echo")).headers.get("www-authenticate");
  const metadataOf = (url) => url.replace("/t/", "/.well-known/oauth-protected-resource/t/");
  for (const url of [admin.mcpUrl(), admin.mcpUrl({ server: "desk" })]) {
    expect(await challengeAt(url)).toBe(`Bearer resource_metadata="${metadataOf(url)}", scope="read write"`);
    const response = await fetch(metadataOf(url));
    expect(response.headers.get("access-control-allow-origin")).toBe("*");
    const expected = { resource: url, authorization_servers: [idp.issuer], scopes_supported: ["read", "write"] };
    expect(await response.json()).toMatchObject(expected);
  }
  await setIssuers();
  for (const url of [admin.mcpUrl(), gateway.tenant().mcpUrl()]) {
    expect(await challengeAt(url)).toBe("Bearer");
    expect((await fetch(metadataOf(url))).status).toBe(404);
  }
});

test("an issuer that is added, changed or removed counts from the very next call", async () => {
  const { mint, call, issuer, setIssuers, upstream } = await deskWithIssuer();
  const token = await mint({ org: "acme" });
  for (const [issuers, status] of [
    [[], 401],
    [[issuer], 200],
    [[{ ...issuer, claims: { org: "acme" } }], 200],
    [[{ ...issuer, claims: { org: "other" } }], 401],
    [[issuer], 200],
    [[], 401],
  ] as const) {
    await setIssuers(...issuers);
    expect((await call(token)).status).toBe(status);
  }
  expect(upstream.calls).toHaveLength(3);
});

test("a new signing key works at once, and a known token costs no request for keys or settings", async () => {
  const { mint, call, idp, gateway, admin } = await deskWithIssuer();
  const token = await mint();
  expect(await call(token)).toSucceed();
  const before = (await gateway.usage(admin.name)).byMethod.run;
  for (const each of [token, token, mint({ sub: "bob" })]) expect(await call(each)).toSucceed();
  expect((await gateway.usage(admin.name)).byMethod.run).toBe(before);
  expect(idp.requests).toEqual(["/.well-known/openid-configuration", "/jwks"]);

  await idp.rotate();
  expect(await call(mint())).toSucceed();
});

test("junk tokens share their requests for settings and keys", async () => {
  const { mint, call, idp, gateway, admin } = await deskWithIssuer();
  expect(await call(mint())).toSucceed();
  const junk = await Promise.all(Array.from({ length: 60 }, (_, index) => mint({}, { kid: `k${index}` })));
  const before = (await gateway.usage(admin.name)).objectRequests;
  const began = Date.now();
  const answers = await Promise.all(junk.map((each) => call(each)));
  expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([401]));
  const elapsed = Date.now() - began;
  expect((await gateway.usage(admin.name)).objectRequests - before).toBeLessThan(4 + elapsed / 80);
  expect(idp.requests.length).toBeLessThan(4 + elapsed / 5000);
});

test("keys that cannot be read are an outage, not a bad token", async () => {
  const { mint, call, idp, reasons, upstream } = await deskWithIssuer();
  await idp.stop();
  const token = await mint();
  expect((await call(token)).status).toBe(503);
  expect(await reasons()).toContain("keys cannot be read");
  expect(upstream.requests).toEqual([]);

  await idp.start();
  await expect.poll(async () => (await call(token)).status).toBe(200);
});

test("issuers cannot speak for each other's users unless they are one directory", async () => {
  const { mint, call, issuer, setIssuers, admin, config } = await deskWithIssuer();
  const partner = await startIssuer();
  const second = { issuer: partner.issuer };
  const refused = await admin.request("PUT", "", { ...config, issuers: [issuer, second] });
  expect(refused.body.errors).toMatchObject([{ field: "issuers[1].userPrefix" }]);

  await setIssuers(issuer, { ...second, userPrefix: "partner:" });
  const theirs = await partner.mint({ aud: admin.mcpUrl() });
  expect(await call(theirs)).toSucceed();
  expect((await call(mint({ sub: "partner:alice" }))).status).toBe(401);
  expect((await call(mint({ iss: partner.issuer }))).status).toBe(401);

  await setIssuers({ ...issuer, directory: "staff" }, { ...second, directory: "staff" });
  expect(await call(theirs)).toSucceed();
  expect((await admin.audit({ kind: "call" })).map(({ user }) => user)).toEqual(["alice", "partner:alice"]);
});

test("a session outlives the renewal of its token, and is no use to another user", async () => {
  const { mint, admin } = await deskWithIssuer();
  const agent = await connectAgent(admin.mcpUrl(), await mint({ jti: "1" }), { era: "legacy" });
  const callWith = async (claims) =>
    agent.call("desk__echo", {}, { headers: { authorization: `Bearer ${await mint(claims)}` } });
  expect(await callWith({ jti: "2" })).toSucceed();
  expect((await callWith({ sub: "bob" })).status).toBe(404);
});

test("Cloudflare Access's header is an agent's credential, and never another site's or a person's", async () => {
  const { mint, call, idp, issuer, setIssuers, upstream, gateway, admin } = await deskWithIssuer();
  const plain = { "cf-access-jwt-assertion": await mint() };
  expect((await call(undefined, { headers: plain })).status).toBe(401);

  await setIssuers({
    ...issuer,
    jwksUri: idp.jwksUri,
    cloudflareAccess: true,
    audience: "tag",
    claims: { type: "app" },
  });
  const headers = { "cf-access-jwt-assertion": await mint({ aud: ["tag"], type: "app" }) };
  expect(await call(undefined, { headers })).toSucceed();
  expect(await call("oauth:issued-by-access", { headers })).toSucceed();
  expect((await call(undefined, { headers: { ...headers, "sec-fetch-site": "same-site" } })).status).toBe(401);
  expect((await gateway.request("GET", `/t/${admin.name}/me`, undefined, { token: null, headers })).status).toBe(401);
  expect(upstream.calls).toHaveLength(2);
});
