import { randomUUID } from "node:crypto";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer as OlderServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import * as older from "@modelcontextprotocol/sdk/types.js";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { describe, expect, test } from "vitest";
import { onStop, serve, sharedGateway } from "../support/index.ts";
import { connectSdk1, connectSdk2 } from "../support/sdk.ts";
import { UPDATED } from "./helpers.ts";

const INFO = { name: "notes", version: "1.0.0" };
const OPTIONS = { capabilities: { resources: { subscribe: true } } };
const URI = "note://today";
const read = () => ({ contents: [{ uri: URI, text: "Buy milk" }] });

async function olderUpstream() {
  const sessions = new Map<string, { transport; server: OlderServer; subscribed: Set<string> }>();
  const { origin } = await serve(async (request, response) => {
    const known = sessions.get(String(request.headers["mcp-session-id"]));
    if (known) return known.transport.handleRequest(request, response);
    const server = new OlderServer(INFO, OPTIONS);
    const subscribed = new Set<string>();
    server.registerResource("today", URI, {}, read);
    server.server.setRequestHandler(older.SubscribeRequestSchema, ({ params }) => (subscribed.add(params.uri), {}));
    // Asked outside the call, so that it goes out on the session's GET stream.
    server.registerTool("roots", {}, async () => ({
      content: [{ type: "text", text: (await server.server.listRoots()).roots[0].uri }],
    }));
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, { transport, server, subscribed }),
      onsessionclosed: (id) => void sessions.delete(id),
    });
    await server.connect(transport);
    return transport.handleRequest(request, response);
  });
  const subscribers = () => [...sessions.values()].filter(({ subscribed }) => subscribed.has(URI));
  const update = () => Promise.all(subscribers().map(({ server }) => server.server.sendResourceUpdated({ uri: URI })));
  return { url: origin, update };
}

async function modernUpstream() {
  const handler = createMcpHandler(() => {
    const server = new McpServer(INFO, OPTIONS);
    server.registerResource("today", URI, {}, read);
    return server;
  });
  onStop(() => handler.close());
  const { origin } = await serve(toNodeHandler(handler));
  return { url: origin, update: async () => handler.notify.resourceUpdated(URI) };
}

async function behindGateway(url: string) {
  const admin = (await sharedGateway()).tenant();
  await admin.configure({ servers: { notes: { url } }, grants: [{ server: "notes" }] });
  return { admin, url: admin.mcpUrl(), key: (await admin.key()).key };
}

/** The 1.x client opens its stream in the background. The lookout's record shows that it has. */
const streamOpened = (admin) =>
  expect.poll(async () => (await admin.audit({ kind: "change" })).map(({ action }) => action)).toContain("feed.open");

describe.each([
  { sdk: "1.x", start: olderUpstream },
  { sdk: "2.x", start: modernUpstream },
])("a server on SDK $sdk", ({ start }) => {
  const uri = "note://notes__today";

  test("updates a subscriber on SDK 1.x as soon as it has subscribed", async () => {
    const upstream = await start();
    const { admin, url, key } = await behindGateway(upstream.url);
    const client = await connectSdk1(url, key);
    const heard: string[] = [];
    client.setNotificationHandler(older.ResourceUpdatedNotificationSchema, ({ params }) => void heard.push(params.uri));
    await streamOpened(admin);
    await client.subscribeResource({ uri });
    await upstream.update();
    await expect.poll(() => heard).toEqual([uri]);
  });

  test("updates a listener on SDK 2.x as soon as it is acknowledged", async () => {
    const upstream = await start();
    const { url, key } = await behindGateway(upstream.url);
    const client = await connectSdk2(url, key);
    const heard: string[] = [];
    client.setNotificationHandler(UPDATED, ({ params }) => void heard.push(params.uri));
    await client.listen({ resourceSubscriptions: [uri] });
    await upstream.update();
    await expect.poll(() => heard).toEqual([uri]);
  });
});

test("a server's request on the GET stream reaches the client, even during its first call", async () => {
  const { admin, url, key } = await behindGateway((await olderUpstream()).url);
  const client = await connectSdk1(url, key, { capabilities: { roots: {} } });
  client.setRequestHandler(older.ListRootsRequestSchema, () => ({ roots: [{ uri: "file:///work" }] }));
  await streamOpened(admin);
  expect((await client.call("notes__roots")).content).toEqual([{ type: "text", text: "file:///work" }]);
});
