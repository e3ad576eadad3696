import { randomUUID } from "node:crypto";
import { toNodeHandler } from "@modelcontextprotocol/node";
import {
  createMcpHandler,
  hostHeaderValidationResponse,
  isLegacyRequest,
  localhostAllowedHostnames,
  McpServer,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { onStop } from "../support/cleanup.ts";
import { serve } from "../support/http.ts";
import { addPrompts, addResources, addTools, fromUser, say, text, tool } from "./content.ts";
import { addInput, states } from "./input.ts";
import { createTasks } from "./tasks.ts";

/**
 * The upstream that the conformance suite describes. `both` serves either era, and `older` knows
 * only the era of `initialize`, so that the gateway has to speak it.
 */
export async function startFixture() {
  const tasks = createTasks();
  const changes = { tools: 0, prompts: 0 };
  const sessions = new Map<string, WebStandardStreamableHTTPServerTransport>();

  function build(extensions = []) {
    const server = new McpServer(
      { name: "conformance-fixture", version: "1.0.0" },
      {
        capabilities: { logging: {}, resources: { subscribe: true } },
        requestState: { verify: (state, context) => states.verify(state, context) },
        extensions,
      },
    );
    for (const add of [addTools, addResources, addPrompts, addInput]) add(server);
    return server;
  }

  function buildModern() {
    const server = build([tasks.extension]);
    tasks.addTo(server);
    // The gateway tells its agents only of real changes, so each trigger renames an entry.
    tool(server, `tool_${changes.tools}`, () => say("Here for now."));
    server.registerPrompt(`prompt_${changes.prompts}`, { description: "Here for now" }, () => fromUser(text("Hello")));
    tool(server, "test_trigger_tool_change", () => {
      changes.tools++;
      modern.notify.toolsChanged();
      return say("The tools changed.");
    });
    tool(server, "test_trigger_prompt_change", () => {
      changes.prompts++;
      modern.notify.promptsChanged();
      return say("The prompts changed.");
    });
    return server;
  }
  const modern = createMcpHandler(buildModern, { legacy: "reject" });

  async function serveSession(request: Request) {
    const id = request.headers.get("mcp-session-id");
    if (id) return sessions.get(id)?.handleRequest(request) ?? new Response(null, { status: 404 });
    const transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (opened) => void sessions.set(opened, transport),
      onsessionclosed: (closed) => void sessions.delete(closed),
    });
    const server = build();
    // No resource here ever changes, so a subscription has nothing to remember.
    server.server.setRequestHandler("resources/subscribe", () => ({}));
    server.server.setRequestHandler("resources/unsubscribe", () => ({}));
    await server.connect(transport);
    return transport.handleRequest(request);
  }

  async function route(request: Request) {
    const foreign = hostHeaderValidationResponse(request, localhostAllowedHostnames());
    if (foreign) return foreign;
    const older = request.url.endsWith("/older") || (await isLegacyRequest(request));
    return older ? serveSession(request) : modern.fetch(request);
  }

  onStop(() => Promise.all([modern, ...sessions.values()].map((each) => each.close())));
  const { origin } = await serve(toNodeHandler({ fetch: route }));
  return { both: `${origin}/both`, older: `${origin}/older` };
}
