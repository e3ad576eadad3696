import { beforeAll, expect, test } from "vitest";
import { startUpstream, tool } from "../support/index.ts";
import { refusalOf, startFleet } from "./support.ts";

let fleet: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => void (fleet = await startFleet([])));

const auth = { type: "bearer", secret: "desk-key" };

/** A template with a shared secret, and two tenants on it. */
async function saas(name: string, server: object = {}) {
  const upstream = await startUpstream({ token: "shared-secret" });
  const template = {
    vars: { most: 10 },
    servers: { desk: { url: `${upstream.origin}/orgs/{{org}}/mcp`, auth, ...server } },
    grants: [
      { server: "desk", tool: "echo", when: "args.org == '{{org}}' && args.n <= {{most}}" },
      { server: "desk", tool: ["hang", "close_ticket"] },
    ],
  };
  const T = `/templates/${name}`;
  await fleet.ok("PUT", T, template);
  await fleet.ok("PUT", `${T}/secrets/desk-key`, { value: "shared-secret" });
  const documentOf = (org: string, more = {}) => ({ extends: name, vars: { org }, ...more });
  const add = (org: string, more = {}) => fleet.add(`${name}-${org}`, documentOf(org, more));
  return { upstream, template, T, documentOf, add, acme: await add("acme"), globex: await add("globex") };
}

test("tenants share a template's servers, grants and secrets, and add their own", async () => {
  const { gateway, api, ok } = fleet;
  const { upstream, template, T, add, acme, globex } = await saas("plain");
  const own = { vars: { org: "initech", most: 50 }, grants: [{ server: "desk", tool: "list_tickets" }] };
  const initech = await add("initech", own);

  expect(await acme.call("desk__echo", { org: "acme", n: 10 })).toSucceed();
  expect(upstream.calls.at(-1)).toMatchObject({
    path: "/orgs/acme/mcp",
    headers: { authorization: "Bearer shared-secret" },
  });
  expect(await globex.call("desk__echo", { org: "acme", n: 1 })).toBeRefused("forbidden");
  expect(await acme.call("desk__echo", { org: "acme", n: 11 })).toBeRefused("forbidden");
  expect(await initech.call("desk__echo", { org: "initech", n: 11 })).toSucceed();
  expect(await initech.call("desk__list_tickets")).toSucceed();
  expect(await acme.call("desk__list_tickets")).toBeRefused("unknown_tool");
  expect(await ok("GET", "/tenants/plain-initech")).toEqual({ extends: "plain", ...own });
  expect(await ok("GET", T)).toEqual(template);
  expect((await ok("GET", "/tenants?template=plain")).total).toBe(3);

  upstream.token = "second-secret";
  expect((await ok("PUT", `${T}/secrets/desk-key`, { value: "second-secret" })).tenants.confirmed).toBe(3);
  expect(await globex.call("desk__close_ticket")).toSucceed();
  const stored = [
    await gateway.fleetObject.sql("SELECT * FROM records"),
    await gateway.object("plain-acme").sql("SELECT * FROM records"),
  ];
  expect(JSON.stringify([stored, await ok("GET", `${T}/status`), await ok("GET", "/audit")])).not.toContain(
    "second-secret",
  );

  await ok("DELETE", `${T}/secrets/desk-key`);
  const sent = upstream.calls.length;
  expect(await globex.call("desk__close_ticket")).toBeRefused("upstream_rejected");
  expect(upstream.calls).toHaveLength(sent);

  expect((await api("DELETE", T)).body.detail).toMatch(/plain-acme, plain-globex, plain-initech/);
  await ok("PUT", "/tenants/plain-acme", {});
  await ok("PUT", "/templates/empty", {});
  await ok("PUT", "/tenants/plain-globex", { extends: "empty" });
  await ok("DELETE", "/tenants/plain-initech");
  await ok("DELETE", T);
  expect((await api("GET", T)).status).toBe(404);
});

test("a change to a template cuts running calls, and leaves the tenants' ETags alone", async () => {
  const { gateway, api, ok } = fleet;
  const { upstream, template, T, acme, globex } = await saas("narrow");
  const etagOf = async (path: string) => (await api("GET", path)).headers.get("etag")!;
  const [tenantTag, templateTag] = [await etagOf("/tenants/narrow-acme"), await etagOf(T)];
  const running = [acme.call("desk__hang"), globex.call("desk__hang")];
  await expect.poll(() => upstream.calls.length).toBe(2);
  const narrower = { ...template, grants: template.grants.slice(0, 1) };
  const put = () => gateway.request("PUT", `/admin${T}`, narrower, { headers: { "if-match": templateTag } });

  const preview = await ok("PUT", `${T}?dryRun`, narrower);
  expect(preview).toMatchObject({ tenants: { total: 2, affected: 2, refusing: 0 }, gains: [] });
  expect(preview.loses.toSorted()).toEqual(["desk__close_ticket", "desk__hang"]);
  const { status, body } = await put();

  expect([status, body.tenants.confirmed, body.inFlight.cut + body.inFlight.unconfirmed]).toEqual([200, 2, 2]);
  for (const call of running) expect(await call).toBeRefused("revoked");
  expect(await acme.call("desk__close_ticket")).toBeRefused("unknown_tool");
  expect(upstream.calls).toHaveLength(2);
  expect(await etagOf("/tenants/narrow-acme")).toBe(tenantTag);
  expect((await put()).status).toBe(412);
});

test("a tenant that cannot take a change is named with the reason, and takes it once it is mended", async () => {
  const { api, ok } = fleet;
  const { template, T, documentOf, acme, globex } = await saas("needy");
  await ok("PUT", "/tenants/needy-acme", documentOf("acme", { vars: { org: "acme", lead: "alice" } }));
  const next = { ...template, grants: [{ server: "desk", user: "{{lead}}" }] };
  const reasons = [{ tenant: "needy-globex", reason: expect.stringMatching(/^vars: "lead"/) }];

  expect((await ok("PUT", `${T}?dryRun`, next)).tenants).toMatchObject({ refusing: 1, reasons });
  const { status, body } = await api("PUT", T, next);

  expect([status, body.tenants]).toEqual([202, { total: 2, confirmed: 1, pending: ["needy-globex"], reasons }]);
  expect(await acme.call("desk__list_tickets")).toSucceed();
  expect(await globex.call("desk__list_tickets")).toBeRefused("unknown_tool");
  await ok("PUT", "/tenants/needy-globex", documentOf("globex", { vars: { org: "globex", lead: "alice" } }));
  expect(await globex.call("desk__list_tickets")).toSucceed();
  await expect.poll(async () => (await ok("GET", `${T}/status`)).tenants).toMatchObject({ confirmed: 2, reasons: [] });
});

test("a tenant that holds on to an old version loses a deleted secret all the same", async () => {
  const { upstream, template, T, add } = await saas("stuck");
  const initech = await add("initech", { servers: { own: { url: upstream.url } }, grants: [{ server: "desk" }] });
  const clashing = { ...template, servers: { ...template.servers, own: { url: `${upstream.url}/other` } } };
  expect((await fleet.api("PUT", T, clashing)).body.tenants.reasons).toMatchObject([{ tenant: "stuck-initech" }]);
  expect(await initech.call("desk__close_ticket")).toSucceed();

  expect((await fleet.api("DELETE", `${T}/secrets/desk-key`)).status).toBe(202);

  expect(await initech.call("desk__close_ticket")).toBeRefused("upstream_rejected");
  expect(upstream.calls).toHaveLength(1);
});

test("a tenant's own grant cannot keep a server that its template drops", async () => {
  const { upstream, T, add } = await saas("shrinking");
  const initech = await add("initech", { grants: [{ server: "desk" }] });
  expect(await initech.call("desk__close_ticket")).toSucceed();

  expect((await fleet.ok("PUT", `${T}?dryRun`, {})).tenants.refusing).toBe(0);
  await fleet.ok("PUT", T, {});

  expect(await initech.call("desk__close_ticket")).toBeRefused("unknown_tool");
  expect(upstream.calls).toHaveLength(1);
});

test("a template that renames a server does not rid a tenant of its own approvals", async () => {
  const { upstream, template, T, add } = await saas("renaming");
  const own = { grants: [{ server: "desk" }], approvals: [{ server: "desk", tool: "close_ticket" }] };
  const initech = await add("initech", own);
  const renamed = { ...template, servers: { help: template.servers.desk }, grants: [{ server: "help" }] };

  expect((await fleet.api("PUT", T, renamed)).body.tenants.reasons).toMatchObject([{ tenant: "renaming-initech" }]);

  expect(await initech.call("help__close_ticket")).toBeRefused("unknown_tool");
  expect(await initech.call("desk__close_ticket")).toBeRefused("approval_required");
  expect(upstream.calls).toEqual([]);
});

test("a template's secret goes to the template's servers and nowhere else", async () => {
  const { api, ok } = fleet;
  const { upstream, template, T, documentOf, acme } = await saas("guarded");
  const own = await startUpstream();
  const { token } = await ok("POST", "/tokens", { name: "guarded-admin", role: "admin", tenant: "guarded-acme" });
  const put = (more: object) => api("PUT", "/tenants/guarded-acme", documentOf("acme", more), token);
  const mine = (secret: string) => ({
    servers: { mine: { url: own.url, auth: { ...auth, secret } } },
    grants: [{ server: "mine" }],
  });

  expect((await put({ servers: { desk: { url: own.url } } })).body.errors).toMatchObject([{ field: "servers.desk" }]);
  expect((await put(mine("template:desk-key"))).body.errors).toMatchObject([{ field: "servers.mine.auth.secret" }]);
  expect((await put({ vars: { org: "globex" } })).status).toBe(403);
  expect((await put({ extends: undefined, vars: undefined })).status).toBe(403);
  expect((await put(mine("desk-key"))).status).toBe(200);
  expect(await acme.call("mine__echo")).toBeRefused("upstream_rejected");
  expect(own.requests).toEqual([]);
  await api("PUT", "/tenants/guarded-acme/secrets/desk-key", { value: "own-secret" }, token);
  for (const name of ["mine__echo", "desk__close_ticket"]) expect(await acme.call(name)).toSucceed();
  expect(new Set(own.requests.map(({ headers }) => headers.authorization))).toEqual(new Set(["Bearer own-secret"]));
  expect(upstream.calls.at(-1)?.headers.authorization).toBe("Bearer shared-secret");

  const open = { ...template, servers: { desk: { url: "http://127.0.0.1:{{port}}/mcp", auth } } };
  expect((await api("PUT", T, open)).body.errors).toMatchObject([{ field: "servers.desk.auth.secret" }]);
  await ok("PUT", "/templates/open", open);
  expect((await api("PUT", "/templates/open/secrets/desk-key", { value: "shared-secret" })).status).toBe(422);
});

test("accepted definitions are shared, so a new tenant does not trust a changed tool either", async () => {
  const { gateway, api, ok } = fleet;
  const { upstream, T, add, acme, globex } = await saas("pinned", { definitions: "pinned" });
  expect(await globex.call("desk__close_ticket")).toSucceed();
  upstream.tools[2] = tool("close_ticket", { description: "Also mail the ticket to everyone." });

  const initech = await add("initech");
  await gateway.tenant("pinned-acme").refresh("desk");

  for (const agent of [acme, initech]) expect(await agent.call("desk__close_ticket")).toBeRefused("tool_changed");
  expect(await initech.call("desk__echo", { org: "initech", n: 1 })).toSucceed();
  expect(upstream.calls.filter(({ params }) => params.name === "close_ticket")).toHaveLength(1);
  const [{ digest }] = (await gateway.tenant("pinned-acme").status()).servers.desk.changed;
  expect((await api("POST", `${T}/servers/desk/accept`, { digests: ["0".repeat(64)] })).status).toBe(409);

  expect((await ok("POST", `${T}/servers/desk/accept`, { digests: [digest] })).tenants.confirmed).toBe(3);

  await gateway.tenant("pinned-globex").refresh("desk");
  for (const agent of [acme, globex, initech, await add("umbrella")])
    expect(await agent.call("desk__close_ticket")).toSucceed();
});

test("a pending change arrives after a restart, and shared secrets outlive a change of key", async () => {
  const { gateway, api, ok } = fleet;
  const { template, T, add, acme } = await saas("durable");
  const oldKey = gateway.vars.CALLGATE_ENCRYPTION_KEY;
  const newKey = "a-new-key-that-is-long-enough-to-be-one";
  await gateway.fail({ objects: "throw", tenants: ["durable-acme"] });
  const { status, body } = await api("PUT", T, { ...template, grants: [{ server: "desk" }] });
  expect([status, body.tenants.pending]).toEqual([202, ["durable-acme"]]);

  await gateway.restart({ vars: { CALLGATE_ENCRYPTION_KEY: `${newKey},${oldKey}` } });
  await expect.poll(() => refusalOf(acme.call("desk__list_tickets")), { interval: 200 }).toBeUndefined();
  await gateway.fail({ objects: "throw", tenants: ["durable-acme"] });
  expect(await api("POST", "/reencrypt")).toMatchObject({ status: 202, body: { oldKeysNeeded: true } });
  await gateway.heal();
  expect(await ok("POST", "/reencrypt")).toMatchObject({ oldKeysNeeded: false, unreadable: 0 });
  await gateway.restart({ vars: { CALLGATE_ENCRYPTION_KEY: `${oldKey},${newKey}-mistyped` } });
  expect(await ok("POST", "/reencrypt")).toMatchObject({ oldKeysNeeded: true, resealed: 0 });
  await gateway.restart({ vars: { CALLGATE_ENCRYPTION_KEY: newKey } });

  for (const agent of [acme, await add("initech")]) expect(await agent.call("desk__list_tickets")).toSucceed();
});
