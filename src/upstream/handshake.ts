import { SERVER_INFO_META_KEY } from "@modelcontextprotocol/server";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { isObject } from "../policy/json.ts";
import { LIMITS } from "../policy/limits.ts";
import { type Capabilities, GATEWAY_INFO, LEGACY_VERSIONS, MODERN_VERSION } from "../policy/protocol.ts";
import { notification, type Peer, request, send, tell, withDeadline } from "./peer.ts";
import { asUpstreamError, UpstreamError } from "./upstream-error.ts";

/** An upstream that is ready for requests, and what it said about itself. */
export interface Greeting {
  peer: Peer & { protocolVersion: string };
  capabilities: Capabilities;
  serverInfo?: Record<string, unknown>;
  instructions?: string;
}

/** Servers that have moved to Streamable HTTP sometimes still name 2024-11-05, whose messages are the same. */
const SPOKEN_VERSIONS: readonly unknown[] = [...LEGACY_VERSIONS, "2024-11-05"];

function greeting(peer: Greeting["peer"], result: Record<string, unknown>, serverInfo: unknown): Greeting {
  const { capabilities, instructions } = result;
  return {
    peer,
    capabilities: isObject(capabilities) ? capabilities : {},
    serverInfo: isObject(serverInfo) ? serverInfo : undefined,
    instructions: typeof instructions === "string" ? instructions : undefined,
  };
}

/** The older era's handshake, proposing `peer.protocolVersion` or else the newest version. */
export async function initialize(peer: Peer, capabilities: Capabilities, signal: AbortSignal): Promise<Greeting> {
  const { auth, protocolVersion: proposed = LEGACY_VERSIONS[0] } = peer;
  const params = { protocolVersion: proposed, capabilities, clientInfo: GATEWAY_INFO };
  const { result, headers, url } = await request({ url: peer.url, auth }, { method: "initialize", params, signal });
  const sessionId = headers.get("mcp-session-id") ?? undefined;
  const opened = { url, auth, protocolVersion: String(result.protocolVersion), sessionId };
  if (!SPOKEN_VERSIONS.includes(result.protocolVersion)) {
    await closeSession({ ...opened, protocolVersion: proposed }, signal);
    throw new UpstreamError("upstream_unavailable", "The server speaks no MCP version that Callgate knows.");
  }
  await tell(opened, { body: notification("notifications/initialized"), signal });
  signal.throwIfAborted();
  return greeting(opened, result, result.serverInfo);
}

export async function closeSession(peer: Peer, signal?: AbortSignal): Promise<void> {
  if (peer.sessionId !== undefined) await tell(peer, { method: "DELETE", signal });
}

/** Undefined if the upstream does not speak 2026-07-28. */
async function discover(peer: Peer, signal: AbortSignal): Promise<Greeting | undefined> {
  const modern = { ...peer, protocolVersion: MODERN_VERSION };
  try {
    const { result, url } = await request(modern, { method: "server/discover", signal });
    const { supportedVersions, _meta: meta } = result;
    if (!Array.isArray(supportedVersions) || !supportedVersions.includes(MODERN_VERSION)) return undefined;
    return greeting({ ...modern, url }, result, isObject(meta) ? meta[SERVER_INFO_META_KEY] : undefined);
  } catch (thrown) {
    // Older servers turn down a method that they do not know in every way there is, a 500 included.
    const { details } = asUpstreamError(thrown);
    if (details.down || details.status === 401 || details.status === 429) throw thrown;
    return undefined;
  }
}

async function speaksHttpSse(peer: Peer, signal: AbortSignal): Promise<boolean> {
  const response = await send(peer, { method: "GET" }, signal);
  const events = response.body
    ?.pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream({ maxBufferSize: LIMITS.nameLength }));
  for await (const { event } of events ?? []) return event === "endpoint";
  return false;
}

/** Finds out which era an upstream speaks, preferring the newer. An older one's session is the caller's to close. */
export async function greet(peer: Peer, signal: AbortSignal): Promise<Greeting> {
  const modern = await discover(peer, signal);
  if (modern) return modern;
  try {
    return await initialize(peer, {}, signal);
  } catch (thrown) {
    const error = asUpstreamError(thrown);
    if (!error.details.unreadable && ![400, 404, 405].includes(error.details.status ?? 0)) throw error;
    const message = (await withDeadline(signal, (until) => speaksHttpSse(peer, until)).catch(() => false))
      ? "The server speaks only the 2024 HTTP+SSE transport, which Callgate does not. Use its Streamable HTTP URL, often /mcp in place of /sse, or upgrade it."
      : `${error.message} Check that the URL is its MCP endpoint, which often ends in /mcp.`;
    throw new UpstreamError("upstream_unavailable", message, { status: error.details.status });
  }
}
