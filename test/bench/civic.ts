// The rival proxy, in a process of its own. Its `start` listens on every interface, so its server is opened here.
import { createHttpPassthroughProxy } from "@civic/passthrough-mcp-server";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const target = new URL(process.argv[2]);
const proxy = await createHttpPassthroughProxy({
  autoStart: false,
  mcpPath: "/mcp",
  target: { transportType: "httpStream", url: target.origin, mcpPath: target.pathname },
  // Faster than its default of an event stream for every answer.
  transportFactory: (options) => new StreamableHTTPServerTransport({ ...options, enableJsonResponse: true }),
});
const { httpServer } = proxy as any;
httpServer.listen(0, "127.0.0.1", () => process.send!(httpServer.address().port));
process.on("disconnect", () => process.exit());
