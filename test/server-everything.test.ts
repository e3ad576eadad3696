import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { beforeAll, describe, expect, test } from "vitest";
import { onStop, sharedGateway } from "./support/index.ts";
import { connectSdk1, SDKS } from "./support/sdk.ts";

const ENTRY = import.meta.resolve("@modelcontextprotocol/server-everything/dist/transports/streamableHttp.js");

/** The server listens on every interface and prints a port that it was merely asked for, so `listen` is pinned down. */
const LAUNCHER = `
  import { Server } from "node:net";
  const { listen } = Server.prototype;
  Server.prototype.listen = function () {
    return listen.call(this, 0, "127.0.0.1", () => process.send(this.address().port));
  };
  await import(${JSON.stringify(ENTRY)});`;

let admin;

beforeAll(async () => {
  const options = { stdio: ["ignore", "ignore", "ignore", "ipc"], env: {}, cwd: fileURLToPath(new URL(".", ENTRY)) };
  const server = spawn(process.execPath, ["--input-type=module", "--eval", LAUNCHER], options as object);
  onStop(() => server.kill());
  const [port] = await once(server, "message");
  admin = (await sharedGateway()).tenant();
  await admin.configure({ servers: { all: { url: `http://127.0.0.1:${port}/mcp` } }, grants: [{ server: "all" }] });
  expect((await admin.refresh("all")).health).toBe("ok");
});

describe.each(SDKS)("the reference server through the $sdk client", ({ connect }) => {
  test.each([
    { server: undefined, prefix: "all__" },
    { server: "all", prefix: "" },
  ])("has its tools, prompts and resources at the URL for $server", async ({ server, prefix }) => {
    const client: any = await connect(admin.mcpUrl({ server }), (await admin.key()).key);
    expect((await client.listTools()).tools.length).toBeGreaterThan(10);
    expect((await client.call(`${prefix}get-sum`, { a: 2, b: 3 })).content[0].text).toContain("5");
    expect(
      (await client.call(`${prefix}get-structured-content`, { location: "Chicago" })).structuredContent,
    ).toBeDefined();
    expect((await client.getPrompt({ name: `${prefix}simple-prompt` })).messages).toHaveLength(1);

    const { content } = await client.call(`${prefix}get-resource-links`, { count: 2 });
    const [listed] = (await client.listResources()).resources;
    for (const { uri } of [listed, content.find(({ type }) => type === "resource_link")]) {
      expect((await client.readResource({ uri })).contents).toMatchObject([{ uri }]);
    }
  });
});

test("its tools that need sampling are listed for a client that can sample, and work", async () => {
  const { key } = await admin.key();
  const plain = await connectSdk1(admin.mcpUrl(), key);
  const able = await connectSdk1(admin.mcpUrl(), key, { capabilities: { sampling: {} } });
  able.fallbackRequestHandler = async () => ({
    role: "assistant",
    model: "m",
    content: { type: "text", text: "sampled!" },
  });
  const names = async (client) => (await client.listTools()).tools.map(({ name }) => name);

  expect(await names(plain)).not.toContain("all__trigger-sampling-request");
  expect(await names(able)).toContain("all__trigger-sampling-request");
  expect((await able.call("all__trigger-sampling-request", { prompt: "hi" })).content[0].text).toContain("sampled!");
});
