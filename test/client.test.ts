import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { guardClient, readRefusal } from "../src/client/index.ts";
import { describeRefusal, REFUSAL_CODES } from "../src/policy/refusals.ts";
import { startGateway, supportDesk, tool } from "./support/index.ts";
import { connectSdk2, SDKS } from "./support/sdk.ts";

const WRITE = { name: "desk__close_ticket", arguments: {} };
const READ = { name: "desk__list_tickets", arguments: {} };
const names = (tools) => tools.map(({ name }) => name);
const busy =
  (headers = {}) =>
  (_request, response) =>
    response.writeHead(429, headers).end();
const drop = (_request, response) => response.destroy();

async function harness(connect, options = {}, desk = {}) {
  const scene = await supportDesk(desk);
  const client = await connect(scene.admin.mcpUrl(), scene.agent.key);
  const lists: string[][] = [];
  const gate = await guardClient(client, { firstDelayMs: 2, onTools: (tools) => lists.push(names(tools)), ...options });
  return { ...scene, client, gate, lists };
}

describe.each(SDKS)("on SDK $sdk", ({ connect }) => {
  test("an upstream that is revoked, then flaky, then drops a write", async () => {
    const { admin, upstream, gate } = await harness(connect);
    expect(await gate.callTool(WRITE)).toMatchObject({ refused: false, result: { content: [{ text: "closed" }] } });

    const { id } = await admin.revoke({ server: "desk" });
    expect(await gate.callTool(WRITE)).toMatchObject({
      attempts: 1,
      denial: { code: "revoked" },
      userMessage: "Your access to desk__close_ticket was removed.",
    });
    expect(await gate.tools()).toEqual([]);
    expect(await admin.audit({ decision: "revoked" })).toHaveLength(1);
    expect(upstream.calls).toHaveLength(1);

    await admin.lift(id);
    upstream.intercept("tools/call", busy(), { times: 2 });
    expect(await gate.callTool(WRITE)).toMatchObject({ refused: false, attempts: 3 });
    expect(upstream.calls).toHaveLength(4);

    upstream.intercept("tools/call", drop, { times: 1 });
    expect(await gate.callTool(WRITE)).toMatchObject({
      attempts: 1,
      denial: { code: "outcome_unknown", reached: "maybe" },
      userMessage: expect.stringContaining("may already have run"),
    });
    expect(upstream.calls).toHaveLength(5);
  });

  test("a dropped read is repeated, and a later refusal does not hide that it may have run", async () => {
    const { upstream, gate } = await harness(connect, { maxAttempts: 2 });
    upstream.intercept("tools/call", drop, { times: 1 });
    expect(await gate.callTool(READ)).toMatchObject({ refused: false, attempts: 2 });

    upstream.intercept("tools/call", drop, { times: 1 });
    upstream.intercept("tools/call", busy());
    const denial = { code: "upstream_unavailable", reached: "maybe" };
    expect(await gate.callTool(READ)).toMatchObject({ attempts: 2, denial });
    expect(upstream.calls).toHaveLength(4);
  });

  test("waits as long as it is told, unless that is beyond its budget", async () => {
    const { upstream, gate } = await harness(connect);
    upstream.intercept("tools/call", busy({ "retry-after": "1" }), { times: 1 });
    const start = performance.now();
    expect(await gate.callTool(WRITE)).toMatchObject({ refused: false, attempts: 2 });
    expect(performance.now() - start).toBeGreaterThan(990);

    upstream.intercept("tools/call", busy({ "retry-after": "50" }));
    expect(await gate.callTool(WRITE)).toMatchObject({ attempts: 1, denial: { retryAfterMs: 50_000 } });
  });

  test("the caller's signal ends a running call, and a wait", async () => {
    const { upstream, gate } = await harness(connect, { firstDelayMs: 20_000 });
    for (const [count, name] of ["desk__hang", WRITE.name].entries()) {
      const controller = new AbortController();
      const call = gate.callTool({ name }, { signal: controller.signal });
      await expect.poll(() => upstream.calls).toHaveLength(count + 1);
      controller.abort(new Error("Enough"));
      await expect(call).rejects.toThrow("Enough");
      upstream.intercept("tools/call", busy());
    }
  });

  test("a thrown refusal becomes a result, and an upstream's own error is left alone", async () => {
    const { upstream, gate } = await harness(connect);
    expect(await gate.callTool({ name: "desk__absent" })).toMatchObject({
      attempts: 1,
      denial: { code: "unknown_tool" },
      result: { isError: true, content: [{ text: expect.stringContaining("does not exist") }] },
    });
    upstream.tools = [];
    await expect(gate.callTool(WRITE)).rejects.toThrow("Unknown name");
    expect(upstream.calls).toHaveLength(1);
  });

  test("an approval is handed to the user, not retried", async () => {
    const { gate } = await harness(connect, {}, { config: { approvals: [{ server: "desk" }] } });
    const outcome = await gate.callTool(WRITE);
    expect(outcome).toMatchObject({ attempts: 1, userMessage: expect.stringMatching(/needs approval: http/) });
  });

  test("lists again when told of a change, with no call made", async () => {
    const { admin, lists } = await harness(connect);
    expect(lists.at(-1)).toContain(WRITE.name);
    // 1.x opens its stream in the background, and a change before that is not announced.
    let revocation: string | undefined;
    await expect
      .poll(
        async () => {
          if (!lists.at(-1)?.includes(WRITE.name)) return true;
          if (revocation) await admin.lift(revocation);
          revocation = (await admin.revoke({ server: "desk", tool: "close_ticket" })).id;
          return false;
        },
        { interval: 250 },
      )
      .toBe(true);
  });
});

test("follows the list across a restart of the gateway", async () => {
  const gateway = await startGateway();
  const { admin, gate, lists } = await harness(connectSdk2, {}, { gateway });
  await gateway.restart();
  await admin.revoke({ server: "desk" });
  await expect.poll(() => lists.at(-1)).toEqual([]);
  await gate.close();
});

test("reads only refusals, including one with a code it does not know", () => {
  const denial = { code: "from_the_future", retry: "never", reached: "no" };
  const _meta = { "callgate/denial": denial };
  for (const other of [null, "text", new Error("offline"), { isError: true }, { content: [], _meta }]) {
    expect(readRefusal(other)).toBeUndefined();
  }
  expect(readRefusal({ isError: true, _meta })).toMatchObject({ denial, userMessage: "Using this tool was refused." });
});

test("refuses a budget that is no number", async () => {
  await expect(harness(connectSdk2, { budgetMs: Number.NaN })).rejects.toThrow("budgetMs must be a finite number");
});

describe("docs/refusals.md", () => {
  const page = readFileSync(new URL("../docs/refusals.md", import.meta.url), "utf8");

  test.each(REFUSAL_CODES)("describes %s as the gateway sends it", (code) => {
    const { retry, reached } = describeRefusal({ code }, "id", "tool").denial;
    expect(page.replaceAll(/ +/g, " ")).toContain(`| \`${code}\` | \`${retry}\` | \`${reached}\` |`);
  });

  test("has an example that runs", async () => {
    const { admin, agent } = await supportDesk();
    const helper = new URL("../src/client/index.ts", import.meta.url).href;
    const example = /```js\n(.*?)```/s.exec(page)![1].replace("callgate/client", helper);
    const env = { MCP_URL: admin.mcpUrl(), AGENT_KEY: agent.key };
    const run = () => promisify(execFile)(process.execPath, ["--input-type=module", "-e", example], { env });

    expect((await run()).stdout).toBe("The model may use 4 tools.\nTo the model: closed\n");
    await admin.revoke({ server: "desk", tool: "close_ticket" });
    expect((await run()).stdout).toContain("3 tools.\nTo the user: Your access to desk__close_ticket was removed.");
  });
});

test("a call whose later round is refused is not begun again", async () => {
  const run = (_, { request: { params } }) =>
    params.requestState ? "done" : { resultType: "input_required", requestState: "charged" };
  const { upstream, gate } = await harness(connectSdk2, {}, { upstream: { tools: [tool("pay", { run })] } });
  const pay = { name: "desk__pay", arguments: {} };
  expect(await gate.callTool(pay)).toMatchObject({ refused: false });
  upstream.intercept("tools/call", (request, response) =>
    request.params.requestState ? busy()(request, response) : false,
  );

  expect(await gate.callTool(pay)).toMatchObject({
    attempts: 1,
    denial: { code: "upstream_unavailable", reached: "maybe" },
  });
  expect(upstream.calls).toHaveLength(4);
});
