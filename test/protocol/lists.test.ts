import { describe, expect, test } from "vitest";
import { connectAgent, sendJson, serve, startGateway, startUpstream, supportDesk, tool } from "../support/index.ts";
import { connectSdk1, SDKS } from "../support/sdk.ts";
import { ERA_PAIRS, LIBRARY, speaking, textOf } from "./helpers.ts";

const numbered = (count: number, fields = {}) => Array.from({ length: count }, (_, n) => tool(`t${n}`, fields));

async function twoServers(options = {}) {
  const crm = await startUpstream({ ...LIBRARY, ...options });
  const config = { servers: { crm: { url: crm.url } }, grants: [{ server: "desk" }, { server: "crm" }] };
  return { crm, config };
}

describe.each(ERA_PAIRS)("a $client client and $server upstreams on the shared URL", ({ client, server }) => {
  test("prompts, resources, templates and completions lead to the right server, and are recorded", async () => {
    const { crm, config } = await twoServers(speaking(server));
    const { admin, agent, upstream } = await supportDesk({ upstream: LIBRARY, config, agent: { era: client } });
    const listed = async (method: string, kind: string, key: string) =>
      (await agent.request(method)).result[kind].map((item) => item[key]);
    expect(await listed("prompts/list", "prompts", "name")).toEqual(["crm__greet", "desk__greet"]);
    const [uri] = await listed("resources/list", "resources", "uri");
    const [template] = await listed("resources/templates/list", "resourceTemplates", "uriTemplate");
    const filled = template.replace("{id}", "7");
    const argument = { name: "id", value: "4" };

    const prompt = await agent.request("prompts/get", { name: "crm__greet", arguments: { who: "bob" } });
    expect(prompt.result.messages[0].content.text).toBe('greet {"who":"bob"}');
    expect((await agent.request("resources/read", { uri })).result.contents).toEqual([
      { uri, text: "Contents of doc://guide" },
    ]);
    expect((await agent.request("resources/read", { uri: filled })).result.contents).toEqual([
      { uri: filled, text: "Contents of ticket://open/7" },
    ]);
    for (const ref of [
      { type: "ref/resource", uri: template },
      { type: "ref/prompt", name: "crm__greet" },
    ]) {
      const { result } = await agent.request("completion/complete", { ref, argument });
      expect(result.completion.values).toEqual(["41", "42"]);
    }
    const names = ["greet", "doc://guide", "ticket://open/7", "ticket://open/{id}", "greet"];
    expect(crm.received("completion/complete").map(({ params: { ref } }) => ref.uri ?? ref.name)).toEqual(
      names.slice(3),
    );
    expect(upstream.requests).toEqual([]);
    expect((await admin.audit({ kind: "call", server: "crm" })).map(({ name }) => name).toReversed()).toEqual(names);
  });
});

test("URIs in results, and the pages of apps, keep their scheme and can be read back", async () => {
  const uris = ["ui://chart/view.html", "https://example.com/a?b=1#c", "file:///etc/motd", "urn:isbn:1", "plain"];
  const content = [
    ...uris.map((uri) => ({ type: "resource_link", uri, name: "link" })),
    { type: "resource", resource: { uri: uris[2], text: "embedded" } },
  ];
  const tools = [tool("chart", { _meta: { ui: { resourceUri: uris[0] } }, run: () => ({ content }) })];
  const resources = uris.map((uri) => ({ uri, name: uri }));
  const { config } = await twoServers({ resources });
  const { admin, agent, upstream, config: whole } = await supportDesk({ upstream: { tools, resources }, config });

  const shown = (await agent.call("desk__chart")).result.content.map((block) => (block.resource ?? block).uri);
  const page = (await agent.request("tools/list")).result.tools.at(-1)._meta.ui.resourceUri;
  expect(page).toMatch(/^ui:\/\//);
  for (const uri of [...shown, page]) expect(await agent.request("resources/read", { uri })).toSucceed();
  expect(upstream.received("resources/read").map(({ params }) => params.uri)).toEqual([...uris, uris[2], uris[0]]);

  await admin.configure({ ...whole, grants: [{ server: "desk", tool: "chart" }] });
  expect(await agent.request("resources/read", { uri: page })).toSucceed();
  expect(await agent.request("resources/read", { uri: shown[2] })).toBeRefused("unknown_tool");
});

test("?servers= narrows what is listed and what can be reached", async () => {
  const { crm, config } = await twoServers({ tools: [tool("find")] });
  const { admin, agent, upstream } = await supportDesk({ upstream: LIBRARY, config });
  const at = (query: string) => connectAgent(`${admin.mcpUrl()}?${query}`, agent.key);
  const narrowed = await at("servers=crm");
  expect(await narrowed.toolNames()).toEqual(["crm__find"]);
  expect(await narrowed.call("crm__find")).toSucceed();
  expect(await narrowed.request("resources/read", { uri: "doc://guide" })).toSucceed();
  expect(await narrowed.call("desk__echo")).toBeRefused("unknown_tool");
  expect(await narrowed.request("resources/read", { uri: "doc://desk__guide" })).toBeRefused("unknown_tool");
  expect([crm.calls.length, upstream.requests.length]).toEqual([1, 0]);
  for (const query of ["servers=desk,crm", "servers=desk,%20crm,", "servers=desk&servers=crm", "servers="]) {
    expect(await (await at(query)).toolNames(), query).toEqual(await agent.toolNames());
  }
});

test.each(SDKS)(
  "definitions that would make SDK $sdk drop a list are withheld, with the reason",
  async ({ connect }) => {
    const broken = [
      tool("stringly", { inputSchema: { type: "string" } }),
      tool("schemaless", { inputSchema: undefined }),
      tool("loud", { annotations: { readOnlyHint: "yes" } }),
      tool("good", { description: "A second tool of the same name." }),
    ];
    const prompts = [{ name: "fine" }, { name: "odd", arguments: "who" }];
    const { admin, agent } = await supportDesk({
      upstream: { tools: [tool("good"), ...broken, tool("also")], prompts },
    });
    const client = await connect(admin.mcpUrl(), agent.key);
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["desk__good", "desk__also"]);
    expect((await client.listPrompts()).prompts).toEqual([{ name: "desk__fine" }]);
    const { withheld } = (await admin.status()).servers.desk.versions.v1;
    expect(withheld.map(({ name }) => name)).toEqual([...broken.map(({ name }) => name), "odd"]);
    expect(withheld[0].reason).toContain("inputSchema");
  },
);

test("an upstream's pages become one, and a refresh that fails part of the way removes nothing", async () => {
  const { admin, agent, upstream } = await supportDesk({ upstream: { tools: numbered(5), pageSize: 2 } });
  const { result } = await agent.request("tools/list");
  expect(result.tools.map(({ name }) => name)).toEqual(numbered(5).map(({ name }) => `desk__${name}`));
  expect(result).not.toHaveProperty("nextCursor");

  const failures = [
    (_id, response) => response.writeHead(500).end(),
    (_id, response) => response.destroy(),
    (id, response) => sendJson(response, { jsonrpc: "2.0", id, error: { code: -32601, message: "No" } }),
    (id, response) => sendJson(response, { jsonrpc: "2.0", id, result: { tools: [], nextCursor: "2" } }),
  ];
  for (const fail of failures) {
    const stop = upstream.intercept("tools/list", ({ params, message }, response) =>
      params.cursor ? fail(message.id, response) : false,
    );
    expect((await admin.refresh("desk")).health).toBe("failing");
    expect((await agent.request("tools/list")).result).toEqual(result);
    stop();
  }
});

test("1,000 tools in one 3 MB event are listed, and a list past the limit is reported by its name", async () => {
  const tools = numbered(1000, { description: "x".repeat(3000) });
  const { admin, agent, upstream } = await supportDesk({ upstream: { era: "legacy", sse: true, tools } });
  expect(await agent.toolNames()).toHaveLength(1000);
  upstream.tools = numbered(5001);
  expect((await admin.refresh("desk")).problem).toContain("limit of 5000 tools");
  expect(await agent.toolNames()).toHaveLength(1000);
});

test("awkward names become safe, short and stable, and the upstream gets its own", async () => {
  const own = ["a.b", "a b", "a_b", "a/b", "天気", "x".repeat(70), `${"x".repeat(70)}y`, "with__two"];
  const tools = own.map((name) => tool(name, { run: () => name }));
  const { admin, agent, upstream, config } = await supportDesk({ upstream: { tools } });
  const names = await agent.toolNames();
  for (const [index, name] of names.entries()) {
    expect(name).toMatch(/^[\w-]{1,48}$/);
    expect(textOf(await agent.call(name))).toBe(own[index]);
  }
  upstream.tools = tools.slice(1).toReversed();
  await admin.refresh("desk");
  expect((await agent.toolNames()).toSorted()).toEqual(names.slice(1).toSorted());
  expect(await agent.call(names[0])).toBeRefused("unknown_tool");

  await admin.configure({ ...config, servers: { desk: { url: upstream.url, aliases: { 天気: "weather" } } } });
  expect(textOf(await agent.call("desk__weather"))).toBe("天気");
});

test("a tool that an upstream lists only for abler clients is shown only to those", async () => {
  const { admin, agent, upstream } = await supportDesk({
    upstream: {
      methods: {
        "tools/list": ({ _meta }) => {
          const { sampling } = _meta["io.modelcontextprotocol/clientCapabilities"];
          return { tools: [tool("echo"), ...(sampling ? [tool("summarise")] : [])] };
        },
      },
    },
  });
  expect(await agent.toolNames()).toEqual(["desk__echo"]);
  const able = await admin.agent({}, { era: "legacy", capabilities: { sampling: {}, experimental: { x: {} } } });
  expect(await able.toolNames()).toEqual(["desk__echo", "desk__summarise"]);
  await able.call("desk__echo");
  expect(upstream.calls[0].params._meta["io.modelcontextprotocol/clientCapabilities"]).toEqual({ sampling: {} });
});

test("lists, session ids and upstream sessions outlast a restart, with the upstream down for it", async () => {
  const gateway = await startGateway();
  const { agent, upstream } = await supportDesk({ gateway, upstream: { stateful: true }, agent: { era: "legacy" } });
  const before = await agent.toolNames();
  await agent.call("desk__echo");
  await upstream.stop();
  await gateway.restart();
  expect(await agent.toolNames()).toEqual(before);
  await upstream.start();
  expect(await agent.call("desk__echo")).toSucceed();
  expect(upstream.received("initialize")).toHaveLength(1);
});

test("the status says what is wrong with a server in words that can be acted on", async () => {
  const httpSse = await serve(({ method }, response) => {
    if (method !== "GET") return void response.writeHead(405).end();
    response.writeHead(200, { "content-type": "text/event-stream" }).write(": hello\n\n");
    setTimeout(() => response.write("event: endpoint\ndata: /messages?session=1\n\n"), 20);
  });
  const website = await serve(
    (_, response) => void response.writeHead(200, { "content-type": "text/html" }).end("<p>"),
  );
  const missing = await serve((_, response) => void response.writeHead(404).end());
  const [locked, gone] = [await startUpstream({ token: "secret" }), await startUpstream()];
  await gone.stop();
  const urls = Object.entries({ httpSse, website, missing, locked, gone });
  const servers = Object.fromEntries(urls.map(([name, { origin }]) => [name.toLowerCase(), { url: `${origin}/sse` }]));
  const { admin } = await supportDesk({ config: { servers } });
  expect((await admin.status()).servers).toMatchObject({
    desk: { health: "ok", problem: null },
    httpsse: { health: "down", problem: expect.stringMatching(/2024 HTTP\+SSE.*Streamable HTTP URL/) },
    website: { problem: expect.stringContaining("Check that the URL is its MCP endpoint") },
    missing: { problem: expect.stringContaining("Check that the URL is its MCP endpoint") },
    locked: { problem: expect.stringMatching(/401.*auth/) },
    gone: { problem: expect.stringContaining("Check that it is running") },
  });
});

test("schemas that SDK 1.x cannot take cost it no tool, and reach a 2026-07-28 client as they are", async () => {
  const output = (fields) => ({ outputSchema: { type: "object", ...fields } });
  const sound = output({
    properties: { type: { $ref: "#/$defs/a~1b" } },
    $defs: { "a/b": { const: { type: 1 }, example: { type: "x" } } },
  });
  const tools = [
    tool("sound", sound),
    tool("bare", { inputSchema: { type: "object", properties: { any: true, none: false } } }),
    tool("bare_output", output({ properties: { any: true } })),
    tool("required", output({ required: null })),
    tool("dangling", output({ properties: { a: { $ref: "#/$defs/gone" } } })),
    tool("remote", output({ properties: { a: { $ref: "other.json" } } })),
    tool("float", output({ properties: { a: { type: "float" } } })),
    tool("nullable", output({ properties: { a: { nullable: true, allOf: [{ type: "string" }] } } })),
    tool("draft4", output({ properties: { a: { type: "number", minimum: 0, exclusiveMinimum: true } } })),
    tool("named", output({ id: "ticket" })),
    tool("no_choice", output({ properties: { a: { items: { enum: [] } } } })),
    tool("pattern", output({ properties: { a: { type: "string", pattern: "(?P<name>a)" } } })),
  ];
  const { admin, agent } = await supportDesk({ upstream: { tools } });

  const listed = (await (await connectSdk1(admin.mcpUrl(), agent.key)).listTools()).tools;

  expect(listed).toHaveLength(tools.length);
  expect(listed[1].inputSchema.properties).toEqual({ any: {}, none: { not: {} } });
  expect(listed.flatMap(({ outputSchema }) => outputSchema ?? [])).toEqual([
    sound.outputSchema,
    output({ properties: { any: {} } }).outputSchema,
  ]);
  const schemas = ({ inputSchema, outputSchema }: any) => ({ inputSchema, outputSchema });
  expect((await agent.request("tools/list")).result.tools.map(schemas)).toEqual(tools.map(schemas));
});

test("a server whose resources cannot be listed keeps them, and its tools stay current", async () => {
  const { admin, agent, upstream } = await supportDesk({ upstream: LIBRARY });
  const { resources } = (await agent.request("resources/list")).result;
  upstream.intercept("resources/list", (_, response) => response.writeHead(403).end());
  upstream.tools.push(tool("new"));

  await admin.refresh("desk");

  expect(await agent.call("desk__new")).toSucceed();
  expect((await agent.request("resources/list")).result.resources).toEqual(resources);
  expect((await admin.status()).servers.desk.versions.v1.withheld).toMatchObject([
    { kind: "resources", name: "*", reason: expect.stringContaining("403") },
  ]);
});
