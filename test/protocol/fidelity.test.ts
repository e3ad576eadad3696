import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ERAS, sendJson, supportDesk, tool } from "../support/index.ts";
import { connectSdk1, SDKS } from "../support/sdk.ts";
import { ERA_PAIRS, LIBRARY, speaking, textOf } from "./helpers.ts";

const exact = (digits: string) => (JSON as any).rawJSON(digits);
const NUMBERS = ["9007199254740993", "9223372036854775807", "-1.10", "1e400", "0.1000000000000000055511"];
const FORMS = ERA_PAIRS.flatMap((pair) => [false, true].map((sse) => ({ ...pair, sse })));

describe.each(FORMS)("a $client client and a $server upstream, sse $sse", ({ client, server, sse }) => {
  test("numbers keep their digits, and unknown fields arrive, in both directions", async () => {
    const numbers = NUMBERS.map(exact);
    const definition = {
      inputSchema: { type: "object", properties: { n: { type: "integer", examples: numbers } } },
      outputSchema: { type: "object" },
      annotations: { readOnlyHint: true },
      _meta: { "example.com/tier": 2 },
      invented: [null],
    };
    const content = [{ type: "resource_link", uri: "doc://guide", name: "guide", size: exact(NUMBERS[0]) }];
    const result = { content, structuredContent: { numbers }, _meta: { trace: "t" }, invented: { deep: true } };
    const tools = [tool("big.numbers", { ...definition, run: () => result })];
    const { agent, upstream } = await supportDesk({ upstream: { era: server, sse, tools }, agent: { era: client } });

    const listed = await agent.request("tools/list");
    const [{ name, ...rest }] = listed.result.tools;
    expect(rest).toEqual({ description: tools[0].description, ...JSON.parse(JSON.stringify(definition)) });
    const request = agent.message("tools/call", { name, arguments: { numbers }, invented: 1 });
    const answer = await agent.send({ ...request, id: exact(NUMBERS[1]) });
    for (const { text } of [listed, upstream.calls[0], answer]) expect(text).toContain(`[${NUMBERS.join()}]`);
    expect(answer.text).toContain(`"id":${NUMBERS[1]}`);
    expect(answer.text).toContain(`"size":${NUMBERS[0]}`);
    expect(upstream.calls[0].params).toMatchObject({ name: "big.numbers", invented: 1 });
    expect(answer.result).toMatchObject({ _meta: { trace: "t" }, invented: { deep: true } });
    expect(Object.keys(answer.result).toSorted()).toEqual(
      [...Object.keys(result), ...(client === "modern" ? ["resultType"] : [])].toSorted(),
    );
  });
});

describe.each(ERA_PAIRS)("a $client client and a $server upstream", ({ client, server }) => {
  test("a request's _meta arrives on every method, and none of the client's headers do", async () => {
    const version = server === "legacy" ? "2025-06-18" : undefined;
    const upstreamOptions = { ...LIBRARY, ...speaking(server), version, token: "upstream-secret" };
    const { agent, upstream } = await supportDesk({ upstream: upstreamOptions, agent: { era: client } });
    const how = { meta: { "example.com/trace": "abc" }, headers: { cookie: "theirs=1", "x-custom": "theirs" } };
    const requests = {
      "tools/call": { name: "desk__echo" },
      "prompts/get": { name: "desk__greet" },
      "resources/read": { uri: "doc://desk__guide" },
      "completion/complete": { ref: { type: "ref/prompt", name: "desk__greet" }, argument: { name: "who", value: "" } },
    };
    for (const [method, params] of Object.entries(requests)) {
      expect(await agent.request(method, params, how)).toSucceed();
      const [{ headers, params: sent }] = upstream.received(method);
      expect(sent._meta["example.com/trace"]).toBe("abc");
      expect(headers).toMatchObject({ "mcp-protocol-version": version ?? "2026-07-28", "user-agent": "Callgate" });
      for (const own of [agent.key, "theirs", agent.sessionId ?? "none"]) {
        expect(JSON.stringify(headers)).not.toContain(own);
      }
    }
    expect(upstream.calls[0].params).not.toHaveProperty("arguments");
    expect(upstream.requests.filter(({ rejected }) => rejected)).toEqual([]);
  });

  test("an upstream's errors and error results are relayed as they are", async () => {
    const error = { code: -32050, message: "Out of paper", data: { tray: 2 } };
    const tools = [
      tool("throws", { run: () => Promise.reject(error) }),
      tool("fails", { run: () => ({ isError: true, content: [], _meta: { "callgate/denial": { reached: "no" } } }) }),
    ];
    const { agent } = await supportDesk({ upstream: { era: server, tools }, agent: { era: client } });
    expect(await agent.call("desk__throws")).toMatchObject({ status: 200, error });
    expect(await agent.call("desk__fails")).toMatchObject({ result: { isError: true }, denial: undefined });
  });
});

test("an event stream gives the same result however it is framed and cut", async () => {
  const { agent, upstream } = await supportDesk();
  const framing = fc.record({
    eol: fc.constantFrom("\n", "\r\n", "\r"),
    space: fc.constantFrom("", " "),
    lead: fc.constantFrom("", "\uFEFF", ": hello\n\n", "id: 1\ndata:\n\n", "event: ping\ndata: x\n\n"),
    indent: fc.constantFrom(0, 2),
    chunk: fc.constantFrom(1, 7, 10_000),
    staysOpen: fc.boolean(),
  });
  const text = "naïve 日本語 🎉";
  await fc.assert(
    fc.asyncProperty(framing, async ({ eol, space, lead, indent, chunk, staysOpen }) => {
      async function answer({ message: { id } }, response) {
        const json = JSON.stringify(
          { jsonrpc: "2.0", id, result: { content: [{ type: "text", text }] } },
          null,
          indent,
        );
        const event = `${lead}${json.replace(/^/gm, `data:${space}`)}\n\n`;
        const bytes = Buffer.from(event.replaceAll("\n", eol));
        response.writeHead(200, { "content-type": "Text/Event-Stream; charset=utf-8" });
        for (let at = 0; at < bytes.length; at += chunk) {
          await new Promise((written) => response.write(bytes.subarray(at, at + chunk), written));
        }
        if (!staysOpen) response.end();
      }
      upstream.intercept("tools/call", answer, { times: 1 });
      const answered = await agent.call("desk__echo", {}, { signal: AbortSignal.timeout(10_000) });
      expect(answered).toSucceed();
      expect(textOf(answered)).toBe(text);
    }),
    { seed: 3, numRuns: 30, endOnFailure: true },
  );
});

test.each([false, true])("an answer over the limit is refused by its name (sse %s)", async (sse) => {
  const tools = [tool("dump", { run: ({ mebibytes }) => "x".repeat(mebibytes << 20) })];
  const { agent } = await supportDesk({ upstream: { sse, tools } });
  expect(textOf(await agent.call("desk__dump", { mebibytes: 3 }))).toHaveLength(3 << 20);
  const answer = await agent.call("desk__dump", { mebibytes: 17 });
  expect(answer).toBeRefused("outcome_unknown");
  expect(textOf(answer)).toContain("16 MiB");
});

describe.each(ERAS)("a 2026-07-28 client and a %s upstream", (era) => {
  test("whatever may be cached is marked private and already stale", async () => {
    const { agent } = await supportDesk({ upstream: { ...LIBRARY, era } });
    const lists = ["tools/list", "prompts/list", "resources/list", "resources/templates/list", "server/discover"];
    const answers = await Promise.all([
      ...lists.map((method) => agent.request(method)),
      agent.request("resources/read", { uri: "doc://desk__guide" }),
    ]);
    for (const { result } of answers) {
      expect(result).toMatchObject({ resultType: "complete", ttlMs: 0, cacheScope: "private" });
    }
  });
});

test("mirrored headers are made from the body, and one that disagrees with it is refused", async () => {
  const inputSchema = { type: "object", properties: { region: { type: "string", "x-mcp-header": "Region" } } };
  const { admin, agent, upstream } = await supportDesk({ upstream: { tools: [tool("query", { inputSchema })] } });
  const call = (headers) => agent.call("desk__query", { region: "eu" }, { headers });
  for (const headers of [
    { "mcp-param-region": "us" },
    {},
    { "mcp-param-region": "eu", "mcp-name": "desk__other" },
    { "mcp-param-region": "eu", "mcp-method": "tools/list" },
  ]) {
    expect(await call(headers)).toMatchObject({ status: 400, error: { code: -32020 } });
  }
  expect(upstream.requests).toEqual([]);

  expect(await call({ "mcp-param-region": "eu" })).toSucceed();
  expect(await (await admin.agent({}, { era: "legacy" })).call("desk__query", { region: "eu" })).toSucceed();
  const mirrored = { headers: { "mcp-name": "query", "mcp-param-region": "eu" } };
  expect(upstream.calls).toMatchObject([mirrored, mirrored]);
});

test("a refusal can be read by a client that checks every result against the output schema", async () => {
  const outputSchema = { type: "object", properties: { total: { type: "number" } }, required: ["total"] };
  const tools = [tool("sum", { outputSchema, run: () => ({ content: [], structuredContent: { total: 1 } }) })];
  const { admin, agent } = await supportDesk({ upstream: { tools } });
  const client = await connectSdk1(admin.mcpUrl(), agent.key);
  await client.listTools();
  expect(await client.call("desk__sum")).toSucceed();
  await admin.revoke({ server: "desk" });
  const refused = await client.call("desk__sum");
  expect(refused).toBeRefused("revoked");
  expect(refused).not.toHaveProperty("structuredContent");
});

test.each(SDKS)("SDK $sdk follows a changing list by itself", async ({ connect }) => {
  const { admin, agent, upstream } = await supportDesk();
  let names: string[] = [];
  const onChanged = (_error, tools) => (names = tools.map(({ name }) => name));
  await connect(admin.mcpUrl({ isolate: 1 }), agent.key, { listChanged: { tools: { debounceMs: 0, onChanged } } });
  await expect.poll(() => upstream.streams.size).toBe(1);
  await admin.revoke({ server: "desk", tool: ["echo", "hang"] });
  await expect.poll(() => names).toEqual(["desk__list_tickets", "desk__close_ticket"]);
});

test("a JSON answer is read as a batch of one, and with a byte order mark and no content type", async () => {
  const { agent, upstream } = await supportDesk();
  const body = ({ message: { id } }) => ({ jsonrpc: "2.0", id, result: { content: [] } });
  upstream.intercept("tools/call", (request, response) => sendJson(response, [body(request)]), { times: 1 });
  upstream.intercept("tools/call", (request, response) => response.end(`\uFEFF${JSON.stringify(body(request))}\n`));
  expect(await agent.call("desk__echo")).toSucceed();
  expect(await agent.call("desk__echo")).toSucceed();
});
