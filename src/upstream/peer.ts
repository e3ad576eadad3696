import {
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  INVALID_PARAMS,
  PROTOCOL_VERSION_META_KEY,
} from "@modelcontextprotocol/server";
import { isObject } from "../policy/json.ts";
import { LIMITS, TIMES } from "../policy/limits.ts";
import { type Capabilities, GATEWAY_INFO, MODERN_VERSION, USER_AGENT } from "../policy/protocol.ts";
import { readText } from "./body.ts";
import { encodeHeader, NAME_FIELDS } from "./headers.ts";
import { isAnswerTo, type Message, messagesOf, parseMessages } from "./messages.ts";
import { asUpstreamError, type Stale, UpstreamError } from "./upstream-error.ts";

/** One upstream, and all that a request to it needs. Nothing of the client's own request is in here. */
export interface Peer {
  url: string;
  /** The gateway's credential. */
  auth: Record<string, string>;
  /** Absent only for `initialize`. */
  protocolVersion?: string;
  sessionId?: string;
}

export interface Outgoing {
  method?: "POST" | "GET" | "DELETE";
  body?: string;
  headers?: Record<string, string>;
}

/** Cloudflare's own answers when it could not open a connection to the origin, so that nothing was sent. */
const CONNECT_FAILURES = new Set([521, 523, 525, 526, 530]);
const GATEWAY_FAILURES = new Set([502, 503, 504, 520, 522, 524]);
/** What servers made from the official examples say to a session that they do not know, even under the request's id. */
const LOST_SESSION = /^bad request: (no valid|invalid( or missing)?) session id/i;
const ACCEPT = "application/json, text/event-stream";
export const HEADER_MISMATCH = -32020;
export const UNSUPPORTED_VERSION = -32022;

export function isModern(peer: Peer): boolean {
  return peer.protocolVersion === MODERN_VERSION;
}

/** Sends one HTTP request. Redirects are not followed, since the credential would go along. */
export function send(peer: Peer, { method = "POST", body, headers }: Outgoing, signal: AbortSignal): Promise<Response> {
  const all: Record<string, string> = { "user-agent": USER_AGENT, accept: ACCEPT };
  Object.assign(all, headers, peer.auth);
  if (body !== undefined) all["content-type"] = "application/json";
  if (peer.protocolVersion !== undefined) all["mcp-protocol-version"] = peer.protocolVersion;
  if (peer.sessionId !== undefined) all["mcp-session-id"] = peer.sessionId;
  return fetch(peer.url, { method, body, headers: all, signal, redirect: "manual" });
}

/** The headers that 2026-07-28 mirrors from a request's body. */
export function mirrorHeaders(peer: Peer, method: string, name: unknown): Record<string, string> {
  if (!isModern(peer)) return {};
  const isNamed = NAME_FIELDS.has(method) && typeof name === "string";
  return isNamed ? { "mcp-method": method, "mcp-name": encodeHeader(name) } : { "mcp-method": method };
}

function statusError(peer: Peer, { status, headers }: Response): UpstreamError {
  const said = `The server answered HTTP ${status}`;
  if (status === 401 || status === 403) {
    const stale = status === 401 ? "credential" : undefined;
    return new UpstreamError("upstream_rejected", `${said} to the gateway's credential.`, { status, stale });
  }
  if (status === 429) {
    const after = headers.get("retry-after") ?? "";
    const wait = /^\d+$/.test(after) ? Number(after) * 1000 : Date.parse(after) - Date.now();
    const retryAfterMs = wait > 0 ? wait : undefined;
    return new UpstreamError("upstream_unavailable", `${said}: too many requests.`, { status, retryAfterMs });
  }
  if (status >= 300 && status < 400) {
    const to = URL.parse(headers.get("location") ?? "", peer.url);
    const location = to?.origin === new URL(peer.url).origin ? to.href : undefined;
    const message = `${said}, a redirect that Callgate does not follow. Configure the address that it points to.`;
    // Any other redirect may be the "see the result there" that follows a request which has run.
    if (status !== 307 && status !== 308) return new UpstreamError("outcome_unknown", message, { status });
    return new UpstreamError("upstream_unavailable", message, { status, location });
  }
  if (status === 404 && peer.sessionId !== undefined) {
    return new UpstreamError("upstream_unavailable", `${said} for its own session.`, { status, stale: "session" });
  }
  if (CONNECT_FAILURES.has(status)) {
    return new UpstreamError("upstream_unavailable", `The server cannot be reached (${status}).`, {
      status,
      down: true,
    });
  }
  return new UpstreamError("outcome_unknown", `${said}.`, { status, down: GATEWAY_FAILURES.has(status) });
}

function lostSession(status: number, stale: Stale): UpstreamError {
  return new UpstreamError("upstream_unavailable", "The server rejects its session.", { status, stale });
}

/**
 * What to believe of an answer to request `id` whose status is not 2xx: a JSON-RPC error to relay,
 * or else it throws what the status proves.
 */
export async function errorAnswer(peer: Peer, response: Response, id: string | number): Promise<Message> {
  const { status } = response;
  const failure = statusError(peer, response);
  if (failure.code !== "outcome_unknown" || status < 400 || status >= 500) {
    await response.body?.cancel();
    throw failure;
  }
  const text = (await readText(response, LIMITS.resultBytes).catch(() => "")) ?? "";
  const [message] = await Promise.try(parseMessages, text).catch(() => []);
  const error = message?.value.error;
  const words = isObject(error) ? String(error.message) : text;
  const isLost = LOST_SESSION.test(words) || /^invalid or missing session id$/i.test(text);
  if (status === 400 && peer.sessionId !== undefined && isLost) throw lostSession(status, "session");
  if (!message || !isObject(error)) throw failure;
  // A transport's rejection comes before any handler has seen the request, so it carries no id.
  const complaint = status === 400 && message.value.id !== id ? String(error.message) : "";
  // An upstream that now speaks only 2026-07-28 misses that era's headers, or its `_meta`.
  const missesEnvelope =
    error.code === HEADER_MISMATCH || (error.code === INVALID_PARAMS && /_meta|envelope/.test(String(error.message)));
  const isOtherEra = error.code === UNSUPPORTED_VERSION || (!isModern(peer) && missesEnvelope);
  if ((status === 400 && isOtherEra) || /protocol.version/i.test(complaint)) {
    throw new UpstreamError("upstream_unavailable", "The server rejects the protocol version.", {
      status,
      stale: "protocol",
    });
  }
  if (/session|not initialized/i.test(complaint)) throw lostSession(status, isModern(peer) ? "protocol" : "session");
  return message;
}

export function modernMeta(capabilities: Capabilities): Record<string, unknown> {
  return {
    [PROTOCOL_VERSION_META_KEY]: MODERN_VERSION,
    [CLIENT_INFO_META_KEY]: GATEWAY_INFO,
    [CLIENT_CAPABILITIES_META_KEY]: capabilities,
  };
}

export interface OwnRequest {
  method: string;
  params?: Record<string, unknown>;
  /** What to declare to a 2026-07-28 upstream. */
  capabilities?: Capabilities;
  signal: AbortSignal;
}

export interface OwnAnswer {
  /** As JSON text. */
  json: string;
  result: Record<string, unknown>;
  headers: Headers;
  /** Where it was answered. */
  url: string;
}

/** Unlike `AbortSignal.timeout`, it leaves no timer behind to keep a Durable Object awake. */
export async function withDeadline<T>(
  signal: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(new DOMException("Timed out.", "TimeoutError")), TIMES.handshake);
  try {
    return await work(signal ? AbortSignal.any([signal, deadline.signal]) : deadline.signal);
  } finally {
    clearTimeout(timer);
  }
}

async function answerOf(peer: Peer, response: Response, id: string): Promise<Message> {
  if (!response.ok) return errorAnswer(peer, response, id);
  for await (const message of messagesOf(response)) if (isAnswerTo(message, id)) return message;
  throw new UpstreamError("outcome_unknown", "The server's stream ended before its answer.");
}

/** A request of the gateway's own, such as a handshake or a list. An agent's calls never come through here. */
export async function request(peer: Peer, own: OwnRequest, redirects: number = 0): Promise<OwnAnswer> {
  const { method, params = {}, capabilities = {}, signal } = own;
  const id = crypto.randomUUID();
  const whole = isModern(peer) ? { ...params, _meta: modernMeta(capabilities) } : params;
  const body = JSON.stringify({ jsonrpc: "2.0", id, method, params: whole });
  const headers = mirrorHeaders(peer, method, params[NAME_FIELDS.get(method) ?? ""]);
  try {
    const [response, { fields, value }] = await withDeadline(signal, async (until) => {
      const answered = await send(peer, { body, headers }, until);
      return [answered, await answerOf(peer, answered, id)] as const;
    });
    if (isObject(value.result)) {
      const json = fields.get("result") ?? "{}";
      return { json, result: JSON.parse(json) as OwnAnswer["result"], headers: response.headers, url: peer.url };
    }
    const rpcCode = Number(isObject(value.error) && value.error.code);
    const details = { rpcCode, status: response.status };
    throw new UpstreamError("outcome_unknown", `The server answered ${method} with error ${rpcCode}.`, details);
  } catch (thrown) {
    const error = asUpstreamError(thrown);
    const { location } = error.details;
    if (location === undefined || redirects >= LIMITS.redirects) throw error;
    return request({ ...peer, url: location }, own, redirects + 1);
  }
}

/** Sends something that has no answer worth reading: a notification, a response, the end of a session. */
export async function tell(peer: Peer, outgoing: Outgoing & { signal?: AbortSignal }): Promise<boolean> {
  try {
    const response = await withDeadline(outgoing.signal, (signal) => send(peer, outgoing, signal));
    await response.body?.cancel();
    return response.ok;
  } catch {
    return false;
  }
}

export function notification(method: string, params?: Record<string, unknown>): string {
  return JSON.stringify({ jsonrpc: "2.0", method, params });
}
