import { beforeAll, expect, test } from "vitest";
import { connectAgent, type Gateway, startGateway, supportDesk } from "../support/index.ts";

/** Another Worker in the account. The test tells it, in the query, which binding to use and whom to state. */
const PLATFORM = `export default {
  async fetch(request, env) {
    const query = new URL(request.url).searchParams;
    const passed = new Request(request, { signal: null });
    const binding = env[query.get("binding") ?? "OPEN"];
    return query.has("caller") ? binding.serve(passed, JSON.parse(query.get("caller"))) : binding.fetch(passed);
  },
};`;

let gateway: Gateway;
let platform: string;

beforeAll(async () => {
  const binding = (props?: object): any => ({ name: "callgate", entrypoint: "Gateway", props });
  const worker = {
    name: "platform",
    modules: true,
    script: PLATFORM,
    compatibilityDate: "2026-01-01",
    serviceBindings: { OPEN: binding(), FIXED: binding({ tenant: "fixed", user: "nightly-job" }) },
    unsafeDirectSockets: [{ host: "127.0.0.1", port: 0 }],
  };
  gateway = await startGateway({ instrumented: false, workers: [worker] });
  platform = (await gateway.miniflare.unsafeGetDirectURL("platform")).origin;
});

function through(tenant: string, caller?: object, { binding = "OPEN", ...options }: any = {}) {
  const query = new URLSearchParams({ binding, ...(caller && { caller: JSON.stringify(caller) }) });
  return connectAgent(`${platform}/t/${tenant}/mcp?${query.toString()}`, undefined, options);
}

test.for(["modern", "legacy"])("a stated caller is granted, recorded and cut like any other (%s)", async (era) => {
  const { admin, upstream } = await supportDesk({
    gateway,
    config: { grants: [{ server: "desk", group: "support" }] },
  });
  const agent = await through(admin.name, { user: "carol", agent: "chat", groups: ["support"] }, { era });
  expect(await agent.call("desk__echo")).toSucceed();
  expect(await admin.audit({ kind: "call" })).toMatchObject([{ user: "carol", agent: "chat" }]);
  expect(await (await through(admin.name, { user: "dave" })).call("desk__echo")).toBeRefused("unknown_tool");
  const stream = await agent.listen();
  const running = agent.call("desk__hang");
  await expect.poll(() => upstream.calls).toHaveLength(2);

  await admin.revoke({ user: "carol" });

  expect(await running).toBeRefused("revoked", { reached: "maybe" });
  await expect.poll(() => stream.received("notifications/tools/list_changed")).toHaveLength(1);
  expect(await agent.call("desk__echo")).toBeRefused("revoked", { reached: "no" });
  expect(upstream.calls).toHaveLength(2);
});

test("a binding's props overrule what its Worker states", async () => {
  const { admin, config } = await supportDesk({ gateway });
  const fixed = gateway.tenant("fixed");
  await fixed.configure(config);
  for (const caller of [undefined, { user: "alice" }]) {
    expect(await (await through("fixed", caller, { binding: "FIXED" })).call("desk__echo")).toSucceed();
  }
  expect((await fixed.audit({ kind: "call" })).map(({ user }) => user)).toEqual(["nightly-job", "nightly-job"]);
  expect((await (await through(admin.name, undefined, { binding: "FIXED" })).call("desk__echo")).status).toBe(403);
});

test("nothing in a request states a caller, over HTTP or through a binding", async () => {
  const { admin, upstream, agent } = await supportDesk({ gateway });
  const caller = JSON.stringify({ user: "alice" });
  const outsider = await connectAgent(`${admin.mcpUrl()}?caller=${caller}`, undefined);
  expect((await outsider.call("desk__echo", {}, { headers: { "callgate-caller": caller } })).status).toBe(401);
  for (const stated of [undefined, { user: "alice", group: "typo" }]) {
    const headers = { authorization: `Bearer ${agent.key}` };
    expect((await (await through(admin.name, stated)).call("desk__echo", {}, { headers })).status).toBe(422);
  }
  expect((await fetch(`${platform}/admin/tenants?caller=${caller}`)).status).toBe(404);
  expect(upstream.requests).toEqual([]);
});
