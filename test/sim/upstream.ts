// Three MCP servers that log what they are sent. Each call says in its arguments how long it takes.
import type { Faults } from "./network.ts";
import { type Actor, type Moment, NEVER, OUTSIDE, type World } from "./world.ts";

/** One HTTP request, from the side of whoever sent it. */
export type Sending = {
  server: string;
  method: string;
  id?: string;
  params: any;
  from: Actor;
  sent: Moment;
  /** When its answer or failure came back, or it was aborted. */
  closed: Moment;
  aborted?: boolean;
  ran?: boolean;
};

export const TOOLS = ["search", "refund"];
/** "desk" speaks 2026-07-28. The others are of the older era, and keep sessions. */
export const SERVERS = ["desk", "legacy", "vault"];

const MISHAPS = ["unreachable", "429", "forgets sessions", "500", "drops", "garbage", "ends early"];
const encoder = new TextEncoder();
const event = (message: object) => encoder.encode(`data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`);

function ownResult({ server, method }: Sending) {
  const capabilities = { tools: {} };
  if (method === "server/discover") return server === "desk" && { supportedVersions: ["2026-07-28"], capabilities };
  if (method === "initialize") return { protocolVersion: "2025-11-25", capabilities };
  return method === "tools/list" && { tools: TOOLS.map((name) => ({ name, inputSchema: { type: "object" } })) };
}

export function hostUpstreams(world: World, faults: Faults, onSend: (sending: Sending) => void) {
  const sessions = new Set<string>();

  world.fetch = (url, { body = "{}", headers, signal, method: httpMethod }) => {
    const { actor } = world;
    const { promise, resolve, reject } = Promise.withResolvers<Response>();
    if (signal.aborted) return Promise.reject(signal.reason);
    const { id, method = httpMethod, params } = JSON.parse(body);
    const server = /\/\/(\w+)/.exec(url)![1];
    const sending: Sending = { server, method, id, params, from: actor, sent: NEVER, closed: NEVER };
    let stream: ReadableByteStreamController | undefined;

    const later = (delay: number, run: () => void) =>
      world.after(delay, actor, () => sending.closed === NEVER && run());
    function close(error?: unknown) {
      sending.closed = world.moment();
      if (!error) return;
      stream?.error(error);
      reject(error);
    }
    const drop = (delay: number) => later(delay, () => close(new Error("Network connection lost.")));
    const respond = (delay: number, status: number, message?: object | string, more = {}) =>
      later(delay, () => {
        close();
        const text = typeof message === "object" ? JSON.stringify({ jsonrpc: "2.0", id, ...message }) : (message ?? "");
        const described = { "content-type": "application/json", "content-length": String(text.length), ...more };
        resolve(new Response(text || null, { status, headers: described }));
      });

    function runCall(mishap?: string) {
      const { takes, streams } = params.arguments;
      const result = { content: [{ type: "text", text: "done" }] };
      sending.ran = true;
      if (mishap === "500") return respond(takes, 500);
      if (mishap === "garbage") return respond(takes, 200, "<html>");
      if (mishap === "drops") drop(takes);
      if (!streams) return respond(takes, 200, { result });
      later(1, () => {
        const events = new ReadableStream({
          type: "bytes",
          start: (controller) => void (stream = controller),
          cancel: () => close(),
        });
        resolve(new Response(events, { headers: { "content-type": "text/event-stream" } }));
      });
      const progress = { method: "notifications/progress", params: { progressToken: 1, progress: 1 } };
      later(1 + takes / 2, () => stream!.enqueue(event(progress)));
      later(1 + takes, () => {
        close();
        if (mishap !== "ends early") stream!.enqueue(event({ id, result }));
        stream!.close();
        stream!.byobRequest?.respond(0);
      });
    }

    function arrive() {
      const mishap = world.chance(faults.upstream) ? world.pick(MISHAPS) : undefined;
      world.note(`${server} gets ${method} ${id ?? ""} from ${actor.name}${mishap ? `, mishap: ${mishap}` : ""}`);
      if (mishap) world.count("upstream mishaps");
      if (mishap === "unreachable") return drop(1);
      if (mishap === "429") return respond(1, 429);
      if (mishap === "forgets sessions") sessions.clear();
      const session = headers["mcp-session-id"];
      if (session !== undefined && !sessions.has(session)) return respond(1, 404);
      if (method === "tools/call") return runCall(mishap);
      if (id === undefined) return respond(1, 202);
      const result = ownResult(sending);
      const opened = method === "initialize" ? { "mcp-session-id": `session-${world.moment().step}` } : undefined;
      if (opened) sessions.add(opened["mcp-session-id"]);
      const delay = world.upTo(world.chance(faults.late) ? 2500 : 5);
      respond(delay, 200, result ? { result } : { error: { code: -32601, message: "Method not found" } }, opened);
    }

    signal.addEventListener("abort", () => {
      if (sending.closed !== NEVER) return;
      world.note(`aborts ${method} ${id}`);
      sending.aborted = true;
      close(signal.reason);
    });
    world.emit(() => {
      if (sending.aborted || actor.dead) return;
      sending.sent = world.moment();
      onSend(sending);
      world.after(world.upTo(3), OUTSIDE, arrive);
    });
    return promise;
  };
}
