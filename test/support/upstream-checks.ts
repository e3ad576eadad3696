import { decodeHeader, META, nameOf } from "./protocol.ts";
import type { LoggedRequest } from "./upstream.ts";

// What a strict server refuses before it runs anything. The spec is the source, never the gateway's behaviour.

export type Rejection = { status: number; code: number; message: string; data?: object };

const reject = (status: number, code: number, message: string, data?: object) => ({ status, code, message, data });

export function checkPost({ headers, message }: LoggedRequest): Rejection | undefined {
  if (!headers["content-type"]?.startsWith("application/json")) return reject(415, -32000, "Send application/json");
  if (!headers.accept?.includes("application/json") || !headers.accept.includes("text/event-stream")) {
    return reject(406, -32000, "Accept both application/json and text/event-stream");
  }
  if (message === undefined) return reject(400, -32700, "Parse error");
  if (message?.jsonrpc !== "2.0") return reject(400, -32600, "Not one JSON-RPC message");
}

export function checkModern({ httpMethod, headers, message }: LoggedRequest, version: string): Rejection | undefined {
  if (httpMethod !== "POST") return reject(405, -32000, "Method not allowed");
  if (message.id === undefined) return;
  const meta = message.params?._meta ?? {};
  const requested = message.method === "initialize" ? message.params?.protocolVersion : meta[META.version];
  if (requested !== undefined && requested !== version) {
    return reject(400, -32022, "Unsupported protocol version", { supported: [version], requested });
  }
  if (!requested || !meta[META.capabilities]) return reject(400, -32602, "_meta lacks the version or capabilities");
  const expected = { "mcp-protocol-version": version, "mcp-method": message.method, "mcp-name": nameOf(message) };
  for (const [name, value] of Object.entries(expected)) {
    if (value !== undefined && decodeHeader(headers[name]) !== value) {
      return reject(400, -32020, `Header ${name} does not match the body`);
    }
  }
}

/** `sessions` is undefined for a server that keeps none. */
export function checkLegacy({ httpMethod, headers, message }: LoggedRequest, version: string, sessions?) {
  const sessionId = headers["mcp-session-id"];
  if (message?.method === "initialize") {
    const { protocolVersion, capabilities, clientInfo } = message.params ?? {};
    if (!protocolVersion || !capabilities || !clientInfo) return reject(400, -32602, "Invalid initialize request");
    return sessionId ? reject(400, -32600, "Already initialized") : undefined;
  }
  if (sessions && !sessionId) return reject(400, -32000, "Bad Request: Server not initialized");
  if (sessionId && !sessions?.has(sessionId)) return reject(404, -32001, "Session not found");
  // The header was introduced by 2025-06-18.
  if ((headers["mcp-protocol-version"] ?? "2025-03-26") !== version) {
    return reject(400, -32000, `Bad Request: Unsupported protocol version (supported versions: ${version})`);
  }
  if (message?.params?._meta?.[META.version]) return reject(400, -32000, "Bad Request: a 2026-07-28 envelope");
  if (!sessions && httpMethod !== "POST") return reject(405, -32000, "Method not allowed");
  if (sessions && message?.method && message.id !== undefined && !sessions.get(sessionId).initialized) {
    return reject(400, -32600, "Request before notifications/initialized");
  }
}
