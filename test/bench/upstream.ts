import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, Socket, type AddressInfo } from "node:net";
import { onStop } from "../support/cleanup.ts";
import { VERSIONS, type Era } from "../support/protocol.ts";
import { bodyText, FILLER, LARGE, messageReader, writeMessage } from "./wire.ts";

export type Flavour = { era?: Era; sse?: boolean; tools?: number };

export const SLOW_MS = 200;
export const TOOLS = ["echo", "slow", "upload", "download"] as const;
export type Tool = (typeof TOOLS)[number];

/** The text that call number `n` must come back with. */
export const expectedText = (tool: Tool, n: number) => `${tool} ${n}${tool === "download" ? FILLER : ""}`;

const definition = (name: string) => ({
  name,
  description: `Looks up ${name} in the help desk, and returns the matching tickets with their status and owner.`,
  inputSchema: {
    type: "object",
    properties: { n: { type: "integer", description: "Which one." }, text: { type: "string", description: "Words." } },
    required: ["n"],
  },
});

function describe(era: string, method: string, tools: number) {
  const capabilities = { tools: {} };
  if (method === "tools/list") {
    return { tools: Array.from({ length: tools }, (_, index) => definition(TOOLS[index] ?? `lookup_${index}`)) };
  }
  if (era === "modern" && method === "server/discover") return { supportedVersions: [VERSIONS.modern], capabilities };
  if (era === "legacy" && method === "initialize") {
    return { protocolVersion: VERSIONS.legacy, capabilities, serverInfo: { name: "bench", version: "1.0.0" } };
  }
}

/** One upstream for every contender. The path chooses its era, its framing and how many tools it lists. */
export async function startBenchUpstream() {
  const sockets = new Set<Socket>();
  const upstream = {
    origin: "",
    calls: 0,
    path: ({ era = "legacy", sse = false, tools = TOOLS.length }: Flavour = {}) =>
      `/${era}/${sse ? "sse" : "json"}/${tools}`,
  };

  function handle(socket: Socket, head: string, body: Buffer) {
    const [, era, framing, tools] = head.slice(0, head.indexOf(" HTTP/")).split("/");
    if (!head.startsWith("POST")) return writeMessage(socket, "HTTP/1.1 405 Method Not Allowed\r\n", "");
    const { id, method, params } = JSON.parse(bodyText(body, LARGE.argument));
    if (id === undefined) return writeMessage(socket, "HTTP/1.1 202 Accepted\r\n", "");

    function reply(answer: object, filler?: Buffer) {
      const json = JSON.stringify({ jsonrpc: "2.0", id, ...answer });
      const session = method === "initialize" ? `mcp-session-id: ${randomUUID()}\r\n` : "";
      const type = framing === "sse" ? "text/event-stream" : "application/json";
      const framed = framing === "sse" ? `event: message\ndata: ${json}\n\n` : json;
      writeMessage(socket, `HTTP/1.1 200 OK\r\ncontent-type: ${type}\r\n${session}`, framed, filler);
    }

    if (method !== "tools/call") {
      const result = describe(era, method, Number(tools));
      const hints = era === "modern" && { resultType: "complete", ttlMs: 0, cacheScope: "private" };
      return reply(result ? { result: { ...hints, ...result } } : { error: { code: -32601, message: "Not found" } });
    }
    upstream.calls++;
    const { name, arguments: args } = params;
    if (name === "upload" && args.text !== FILLER) return reply({ error: { code: -32602, message: "Damaged text" } });
    const content = [{ type: "text", text: expectedText(name, args.n) }];
    const answer = { result: era === "modern" ? { resultType: "complete", content } : { content } };
    if (name === "slow") setTimeout(reply, SLOW_MS, answer);
    else reply(answer, name === "download" ? LARGE.result : undefined);
  }

  const server = createServer({ pauseOnConnect: true, noDelay: true }, (accepted) => {
    // Node has `onread` only for sockets that the program makes, so one is made around the accepted connection.
    const onread = messageReader((head, body) => handle(socket, head, body));
    const socket: Socket = new Socket({ handle: (accepted as any)._handle, onread } as object);
    sockets.add(socket);
    // A cut call resets its connection.
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
  });
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
  onStop(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  upstream.origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return upstream;
}

export type BenchUpstream = Awaited<ReturnType<typeof startBenchUpstream>>;
