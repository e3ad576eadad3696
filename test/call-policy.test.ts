import { describe, expect, test } from "vitest";
import { asPerson } from "./pages/support.ts";
import { supportDesk, tool } from "./support/index.ts";

const exact = (text: string) => JSON.rawJSON(text);
const rawCall = (agent, args: string) =>
  agent.send(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"desk__echo","arguments":${args}}}`);

describe("conditions", () => {
  const CAPPED = {
    config: { grants: [{ server: "desk", when: "args.amount <= 5000" }] },
    agent: { era: "legacy" as const },
  };

  test("a grant's condition gates the call, and explain agrees", async () => {
    const { admin, agent, upstream } = await supportDesk(CAPPED);
    expect(await agent.toolNames()).toContain("desk__echo");
    const cases = {
      5000: "allowed",
      4999.5: "allowed",
      "5e3": "allowed",
      5001: "forbidden",
      "5000.0000000000000001": "forbidden",
      '"1"': "forbidden",
    };
    for (const [amount, decision] of Object.entries(cases)) {
      const args = { amount: exact(amount) };
      expect([amount, (await agent.call("desk__echo", args)).denial?.code ?? "allowed"]).toEqual([amount, decision]);
      expect(await admin.explain({ user: "alice", server: "desk", tool: "echo", arguments: args })).toMatchObject({
        decision,
        rule: "grants[0]",
        version: "v1",
      });
    }
    expect(upstream.calls).toHaveLength(3);
  });

  test.each(['{"amount":9999,"amount":1}', '{"amount":1,"Amount":9999}', '{"amount":1,"\\u0061mount":9999}', "{}"])(
    "arguments that an upstream could read otherwise, as %s, pass no condition",
    async (args) => {
      const { agent, upstream } = await supportDesk(CAPPED);
      expect(await rawCall(agent, '{"amount":1}')).toSucceed();
      expect(await rawCall(agent, args)).toBeRefused("forbidden");
      expect(upstream.calls).toHaveLength(1);
    },
  );

  test("they see arguments of any allowed size", async () => {
    const { agent } = await supportDesk(CAPPED);
    const pad = "x".repeat(3_000_000);
    expect(await agent.call("desk__list_tickets", { pad, amount: 1 })).toSucceed();
    expect(await agent.call("desk__list_tickets", { pad, amount: 6000 })).toBeRefused("forbidden");
  });

  test("a revocation whose condition cannot be evaluated applies", async () => {
    const { admin, agent } = await supportDesk();
    await admin.revoke({ server: "desk", when: "args.amount > 100" });
    expect(await agent.call("desk__echo", { amount: 5 })).toSucceed();
    expect(await agent.call("desk__echo", { amount: 500 })).toBeRefused("revoked");
    expect(await agent.call("desk__echo")).toBeRefused("revoked");
  });

  test("a mistake is refused when the config is saved, with its position", async () => {
    const { admin, config } = await supportDesk();
    const { status, body } = await admin.request("PUT", "", {
      ...config,
      grants: [{ server: "desk", when: "args.a > 1 && arg.b" }],
    });
    expect([status, body.errors]).toMatchObject([422, [{ field: "grants[0].when", position: 14 }]]);
  });
});

describe("limits", () => {
  const limited = (limit, options = {}) =>
    supportDesk({ config: { limits: [{ server: "desk", seconds: 600, ...limit }] }, ...options });

  test("of 50 calls at once through three isolates, exactly 10 run, and a reset forgets none", async () => {
    const { gateway, admin, agent, upstream } = await limited({ calls: 10 });
    const calls = Array.from({ length: 50 }, (_, n) =>
      agent.call("desk__echo", {}, { url: admin.mcpUrl({ isolate: n % 3 }) }),
    );

    const refused = (await Promise.all(calls)).filter(({ denial }) => denial);

    expect([upstream.calls.length, refused.length]).toEqual([10, 40]);
    for (const answer of refused) expect(answer).toBeRefused("rate_limited", { retry: "backoff" });
    await gateway.object(admin.name).reset();
    const { retryAfterMs } = (await agent.call("desk__echo")).denial;
    expect(retryAfterMs > 500_000 && retryAfterMs <= 600_000).toBe(true);
  });

  test.each([
    ["user", ["rate_limited", undefined]],
    ["agent", [undefined, "rate_limited"]],
    ["tenant", ["rate_limited", "rate_limited"]],
  ])("per %s", async (per, expected) => {
    const { admin, agent } = await limited({ calls: 1, per });
    const others = [
      await admin.agent({ agent: "other-bot" }),
      await admin.agent({ user: "bob", agent: "support-bot" }),
    ];
    expect(await agent.call("desk__echo")).toSucceed();
    expect([
      (await others[0].call("desk__echo")).denial?.code,
      (await others[1].call("desk__echo")).denial?.code,
    ]).toEqual(expected);
  });

  test("two limits that differ only in calls count each call once", async () => {
    const limits = [9, 2].map((calls) => ({ server: "desk", seconds: 600, calls }));
    const { agent } = await supportDesk({ config: { limits } });
    expect(await agent.call("desk__echo")).toSucceed();
    expect(await agent.call("desk__echo")).toSucceed();
    expect(await agent.call("desk__echo")).toBeRefused("rate_limited");
  });

  test("a large limit is exact across a reset, and is stored in far fewer rows than calls", async () => {
    const { gateway, admin, agent, upstream } = await limited({ calls: 150, seconds: 31 * 86_400 });
    for (let call = 0; call < 149; call++) await agent.call("desk__echo");
    await gateway.object(admin.name).reset();
    expect(await agent.call("desk__echo")).toSucceed();
    expect(await agent.call("desk__echo")).toBeRefused("rate_limited");
    expect(upstream.calls).toHaveLength(150);

    const query = "SELECT count(*) AS moments, count(DISTINCT expires) AS wakes FROM records WHERE kind = 'spent'";
    const [{ moments, wakes }] = await gateway.object(admin.name).sql(query);
    expect(moments).toBeLessThanOrEqual(100);
    expect(wakes).toBeLessThanOrEqual(2);
  });

  test("the call goes through after retryAfterMs", async () => {
    const { agent } = await limited({ calls: 1, seconds: 2 });
    const answers = await Promise.all([agent.call("desk__echo"), agent.call("desk__echo")]);
    const [{ retryAfterMs }] = answers.flatMap(({ denial }) => denial ?? []);
    await new Promise((resolve) => setTimeout(resolve, retryAfterMs + 2));
    expect(await agent.call("desk__echo")).toSucceed();
  });

  test("a refusal spends no quota, whether it is the gateway's or the upstream's 429", async () => {
    const { admin, agent, upstream } = await limited({ calls: 1 });
    await admin.revoke({ tool: "hang" });
    upstream.intercept("tools/call", (_, response) => response.writeHead(429, { "retry-after": "7" }).end(), {
      times: 1,
    });

    expect(await agent.call("desk__hang")).toBeRefused("revoked");
    expect(await agent.call("desk__echo")).toBeRefused("upstream_unavailable", { retryAfterMs: 7000, reached: "no" });

    expect(await agent.call("desk__echo")).toSucceed();
    expect(await agent.call("desk__echo")).toBeRefused("rate_limited");
  });
});

describe("approvals", () => {
  const guarded = (rule = {}, options = {}) =>
    supportDesk({ config: { approvals: [{ server: "desk", tool: "echo", ...rule }] }, ...options });
  const approve = (admin, { denial }) => admin.ok("POST", `/approvals/${denial.approval}/approve`);

  test("the retry runs once on a yes, and the arguments are then gone", async () => {
    const { gateway, admin, agent, upstream } = await guarded();
    const args = { ticket: exact("9007199254740993"), note: "only-for-the-approver" };
    const asked = await agent.call("desk__echo", args);
    expect(asked).toBeRefused("approval_required", {
      retry: "after_action",
      url: `${gateway.url}/t/${admin.name}/me/approvals/${asked.denial.approval}`,
    });
    expect((await agent.call("desk__echo", args)).denial.approval).toBe(asked.denial.approval);
    expect((await admin.ok("GET", "/approvals")).approvals).toMatchObject([
      { user: "alice", tool: "echo", arguments: JSON.stringify(args) },
    ]);
    expect(upstream.calls).toEqual([]);

    await approve(admin, asked);
    const reordered = { note: args.note, ticket: args.ticket };
    const retries = await Promise.all(
      [0, 1, 2].map((isolate) => agent.call("desk__echo", reordered, { url: admin.mcpUrl({ isolate }) })),
    );

    expect(upstream.calls).toHaveLength(1);
    for (const { denial } of retries) if (denial) await admin.ok("POST", `/approvals/${denial.approval}/deny`);
    expect(await agent.call("desk__echo", args)).toBeRefused("approval_denied", { retry: "never" });
    expect(JSON.stringify(await gateway.object(admin.name).sql("SELECT * FROM records"))).not.toContain(args.note);
    expect(await admin.audit({ decision: "allowed" })).toMatchObject([{ approval: asked.denial.approval }]);
  });

  test("a yes binds the caller, the tool and the arguments", async () => {
    const { admin, agent, upstream } = await guarded({ tool: "*" });
    const args = { n: exact("9007199254740993") };
    await approve(admin, await agent.call("desk__echo", args));

    expect(await agent.call("desk__echo", { n: exact("9007199254740992") })).toBeRefused("approval_required");
    expect(await agent.call("desk__close_ticket", args)).toBeRefused("approval_required");
    expect(await (await admin.agent({ agent: "other-bot" })).call("desk__echo", args)).toBeRefused("approval_required");
    expect(upstream.calls).toEqual([]);
    expect(await agent.call("desk__echo", args)).toSucceed();
  });

  test("a revocation made in between wins, and a yes expires", async () => {
    const { admin, agent, upstream } = await guarded({ seconds: 2 });
    const asked = await agent.call("desk__echo");
    await approve(admin, asked);
    const { id } = await admin.revoke({ user: "alice" });
    expect(await agent.call("desk__echo")).toBeRefused("revoked");

    await admin.lift(id);
    await expect.poll(async () => (await admin.request("GET", `/approvals/${asked.denial.approval}`)).status).toBe(404);
    expect(await agent.call("desk__echo")).toBeRefused("approval_required");
    expect(upstream.calls).toEqual([]);
  });

  test("a yes covers the later rounds of its call, but no replay of one", async () => {
    const run = (_, { request }) =>
      request.params.requestState ? "done" : { resultType: "input_required", requestState: "s" };
    const { admin, agent } = await guarded({}, { upstream: { tools: [tool("echo", { run })] } });
    await approve(admin, await agent.call("desk__echo"));
    const { requestState } = (await agent.call("desk__echo")).result;
    const next = () => agent.request("tools/call", { name: "desk__echo", requestState });

    expect((await next()).result.content[0].text).toBe("done");
    expect(await next()).toBeRefused("approval_required");
  });

  test("a list leaves out the arguments that do not fit, and each approval still shows its own", async () => {
    const { admin, agent } = await guarded();
    const pad = "x".repeat(250_000);
    for (let n = 0; n < 10; n++) await agent.call("desk__echo", { n, pad });
    const { approvals } = await admin.ok("GET", "/approvals");
    expect([approvals.length, approvals.filter((each) => each.arguments).length]).toEqual([10, 8]);
    expect((await admin.ok("GET", `/approvals/${approvals[9].id}`)).arguments).toContain(pad);
    expect(await agent.call("desk__echo", { pad: pad + pad })).toBeRefused("forbidden");
  });

  test("an approver whom an operator has revoked cannot say yes", async () => {
    const desk = await guarded({ approvers: { user: "bob" } });
    const { admin, agent } = desk;
    const bob = await asPerson(desk, "bob");
    const sayYes = async () => {
      const { denial } = await agent.call("desk__echo");
      return (await bob.send("POST", `/approvals/${denial.approval}/approve`)).status;
    };
    const { id } = await admin.revoke({ user: "bob", server: "desk" });
    expect(await sayYes()).toBe(403);
    await admin.lift(id);
    expect(await sayYes()).toBe(200);
    expect(await agent.call("desk__echo")).toSucceed();
  });

  test("a condition says which calls need one", async () => {
    const { agent } = await guarded({ when: "args.amount > 100" });
    expect(await agent.call("desk__echo", { amount: 5 })).toSucceed();
    expect(await agent.call("desk__echo", { amount: 500 })).toBeRefused("approval_required");
    expect(await agent.call("desk__echo")).toBeRefused("approval_required");
  });

  test("an older client that has URL elicitation gets its error", async () => {
    const { agent } = await guarded(
      {},
      { agent: { era: "legacy", version: "2025-11-25", capabilities: { elicitation: { url: {} } } } },
    );
    const { error, denial } = await agent.call("desk__echo");
    expect(error).toMatchObject({ code: -32042, data: { elicitations: [{ mode: "url", url: denial.url }] } });
  });

  test("a 2026-07-28 client that has it is sent to the page, and its retry waits for the yes", async () => {
    const { admin, agent, upstream } = await guarded({}, { agent: { capabilities: { elicitation: { url: {} } } } });
    const asked = await agent.call("desk__echo");
    const { inputRequests, requestState } = asked.result;
    expect(Object.values(inputRequests)).toMatchObject([{ params: { mode: "url", url: asked.denial.url } }]);

    const inputResponses = { [Object.keys(inputRequests)[0]]: { action: "accept" } };
    const retry = agent.request("tools/call", { name: "desk__echo", arguments: {}, inputResponses, requestState });
    await approve(admin, asked);

    expect(await retry).toSucceed();
    expect(Object.keys(upstream.calls[0].params).toSorted()).toEqual(["_meta", "arguments", "name"]);
  });
});

test("a dry run of a config says who gains and loses what, and changes nothing", async () => {
  const { admin, agent, upstream, config } = await supportDesk({
    config: { grants: [{ server: "desk", user: "alice", tool: ["echo", "hang"] }] },
  });
  await admin.key({ user: "bob", groups: ["support"] });
  const grants = [
    { server: "desk", user: "alice", tool: "echo", when: "args.n < 5" },
    { server: "desk", group: "support", tool: "list_*" },
  ];

  const { changes } = await admin.ok("PUT", "?dryRun", { ...config, grants });

  expect(changes.toSorted((a, b) => a.user.localeCompare(b.user))).toEqual([
    {
      user: "alice",
      agent: "support-bot",
      gains: ["desk__echo (when args.n < 5)"],
      loses: ["desk__echo", "desk__hang"],
    },
    { user: "bob", gains: ["desk__list_tickets"], loses: [] },
  ]);
  expect(upstream.requests).toEqual([]);
  expect(await agent.call("desk__echo", { n: 9 })).toSucceed();
});
