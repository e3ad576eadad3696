import { createParser } from "eventsource-parser";
import { onStop } from "./cleanup.ts";
import { parseJson } from "./http.ts";
import { denialOf } from "./outcome.ts";
import { encodeHeader, META, nameOf, POST_HEADERS, VERSIONS, type Era } from "./protocol.ts";

export { ERAS, type Era } from "./protocol.ts";

export type AgentOptions = {
  era?: Era;
  version?: string;
  capabilities?: object;
  /** False skips the older era's handshake, so the agent has no session. */
  initialize?: boolean;
};

type SendOptions = {
  /** Added to the agent's own. An undefined value removes a header. */
  headers?: Record<string, string | undefined>;
  signal?: AbortSignal;
  /** Another isolate, say, with the same session. */
  url?: string;
  httpMethod?: string;
  id?: string | number;
  meta?: object;
};

export type Agent = Awaited<ReturnType<typeof connectAgent>>;
export type Answer = Awaited<ReturnType<typeof follow>["done"]>;

/** An MCP client in plain HTTP: it never lists, retries or reconnects by itself, and keeps the bytes it is sent. */
export async function connectAgent(url: string, credential: string | undefined, options: AgentOptions = {}) {
  const { era = "modern", version = VERSIONS[era], capabilities = {} } = options;
  const clientInfo = { name: "raw-agent", version: "1.0.0" };
  const open = new Set<AbortController>();
  let sessionId: string | undefined;
  let nextId = 1;
  onStop(() => open.forEach((controller) => controller.abort()));

  function headersFor(message, extra = {}) {
    const name = era === "modern" ? nameOf(message) : undefined;
    const headers = {
      ...POST_HEADERS,
      authorization: credential && `Bearer ${credential}`,
      "mcp-protocol-version": message.method === "initialize" ? undefined : version,
      "mcp-session-id": sessionId,
      "mcp-method": era === "modern" ? message.method : undefined,
      "mcp-name": typeof name === "string" ? encodeHeader(name) : undefined,
      ...extra,
    };
    return Object.fromEntries(Object.entries(headers).filter(([, value]) => value !== undefined));
  }

  /** A request as this agent would send it. `JSON.rawJSON` in `params` writes any number exactly. */
  function message(method: string, params: any = {}, { id = nextId++, meta }: SendOptions = {}) {
    const envelope = { [META.version]: version, [META.capabilities]: capabilities, [META.clientInfo]: clientInfo };
    const _meta = { ...(era === "modern" && envelope), ...params._meta, ...meta };
    return { jsonrpc: "2.0", id, method, params: Object.keys(_meta).length > 0 ? { ...params, _meta } : params };
  }

  /** Resolves once the headers arrive; `messages` and `text` then grow until `done`. A string is sent as it is. */
  async function stream(body, { headers, signal, httpMethod = "POST", ...target }: SendOptions = {}) {
    const controller = new AbortController();
    open.add(controller);
    const response = await fetch(target.url ?? url, {
      method: httpMethod,
      headers: headersFor((typeof body === "string" ? parseJson(body) : body) ?? {}, headers),
      body: typeof body === "string" ? body : JSON.stringify(body),
      signal: signal ? AbortSignal.any([signal, controller.signal]) : controller.signal,
    });
    const following = follow(response, controller);
    void following.done.then(() => open.delete(controller));
    return following;
  }

  const send = async (body, how?: SendOptions) => (await stream(body, how)).done;
  const request = (method: string, params?: object, how?: SendOptions) => send(message(method, params, how), how);
  const notify = (method: string, params?: object, how?: SendOptions) => send({ jsonrpc: "2.0", method, params }, how);

  let handshake: Answer | undefined;
  if (era === "legacy" && options.initialize !== false) {
    handshake = await request("initialize", { protocolVersion: version, capabilities, clientInfo });
    if (!handshake.result) throw new Error(`initialize failed: ${handshake.status} ${handshake.text}`);
    sessionId = handshake.headers.get("mcp-session-id") ?? undefined;
    await notify("notifications/initialized");
  }

  return {
    era,
    url,
    sessionId,
    handshake,
    headersFor,
    message,
    stream,
    send,
    request,
    notify,
    call: (name: string, args = {}, how?: SendOptions) => request("tools/call", { name, arguments: args }, how),
    /** Answers a request that the server made. */
    respond: (id, result: object, how?: SendOptions) => send({ jsonrpc: "2.0", id, result }, how),

    async toolNames(how?: SendOptions): Promise<string[]> {
      const answer = await request("tools/list", {}, how);
      if (!answer.result) throw new Error(`tools/list failed: ${answer.status} ${answer.text}`);
      return answer.result.tools.map(({ name }) => name);
    },

    /** The era's notification stream. `filter` is for 2026-07-28, and by default asks for all three lists. */
    listen(filter?: object, how?: SendOptions) {
      if (era === "legacy") return stream(undefined, { httpMethod: "GET", ...how });
      const notifications = filter ?? { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true };
      return stream(message("subscriptions/listen", { notifications }, how), how);
    },
  };
}

function follow(response: Response, controller: AbortController) {
  const { status, headers } = response;
  const sse = headers.get("content-type")?.startsWith("text/event-stream") ?? false;
  const live = { status, headers, sse, text: "", messages: [] as any[], ended: false };
  const parser = createParser({ onEvent: ({ data }) => data && live.messages.push(JSON.parse(data)) });

  async function read() {
    /** Why the body broke off, if it did. */
    let broken: unknown;
    try {
      for await (const chunk of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
        live.text += chunk;
        if (sse) parser.feed(chunk);
      }
    } catch (error) {
      broken = error;
    }
    const whole = sse ? undefined : parseJson(live.text);
    if (whole) live.messages.push(whole);
    live.ended = true;
    const { id, result, error } = live.messages.findLast((each) => each.method === undefined) ?? {};
    const answer = { status, headers, sse, text: live.text, messages: live.messages, id, result, error, broken };
    return { ...answer, denial: denialOf(answer) };
  }

  return Object.assign(live, {
    done: read(),
    /** The messages so far that have this method. */
    received: (method: string) => live.messages.filter((each) => each.method === method),
    close: () => controller.abort(),
  });
}
