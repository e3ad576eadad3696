import { randomUUID } from "node:crypto";
import type { IncomingHttpHeaders, ServerResponse } from "node:http";
import { parseJson, readText, sendJson, serve } from "./http.ts";
import { META, VERSIONS, type Era } from "./protocol.ts";
import { checkLegacy, checkModern, checkPost, type Rejection } from "./upstream-checks.ts";
import { DESK_TOOLS, standardMethods, type CallContext, type Handler } from "./upstream-methods.ts";

export type UpstreamOptions = {
  era?: Era;
  /** The one protocol version it accepts. */
  version?: string;
  /** Answer with an event stream. It also does whenever a handler notifies or asks. */
  sse?: boolean;
  /** Older era only: issue sessions and insist on them. */
  stateful?: boolean;
  /** The bearer token it demands. */
  token?: string;
  tools?: any[];
  prompts?: any[];
  resources?: any[];
  resourceTemplates?: any[];
  pageSize?: number;
  capabilities?: object;
  /** Further or replacement handlers, by method. */
  methods?: Record<string, Handler>;
};

export type LoggedRequest = {
  httpMethod: string;
  path: string;
  headers: IncomingHttpHeaders;
  /** The body as it arrived. */
  text: string;
  message: any;
  method: string | undefined;
  params: any;
  /** The client closed the connection before the answer ended. */
  aborted: boolean;
  /** Why the strict checks refused it, if they did. */
  rejected?: string;
};

/** Returns false to leave the request to the server. Otherwise the response is the interceptor's to write. */
type Interceptor = (request: LoggedRequest, response: ServerResponse) => unknown;

export type Upstream = Awaited<ReturnType<typeof startUpstream>>;

const SERVER_INFO = { name: "test-upstream", version: "1.0.0" };
const CACHEABLE = /\/list$|^resources\/read$|^server\/discover$/;
const CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { listChanged: true, subscribe: true },
  completions: {},
  logging: {},
};

function openStream(response: ServerResponse) {
  if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
}

function writeEvent(response: ServerResponse, message: object) {
  openStream(response);
  response.write(`event: message\ndata: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`);
}

/** A strict MCP server on loopback that logs every request. It answers on any path. */
export async function startUpstream(options: UpstreamOptions = {}) {
  const { stateful = false, era = stateful ? "legacy" : "modern", version = VERSIONS[era], token } = options;
  const { tools = DESK_TOOLS, prompts = [], resources = [], resourceTemplates = [] } = options;
  const { capabilities = CAPABILITIES } = options;
  const requests: LoggedRequest[] = [];
  const sessions = new Map<string, { initialized: boolean; capabilities: object; state: object }>();
  const streams = new Map<ServerResponse, LoggedRequest>();
  const asked = new Map<unknown, (response: object) => void>();
  const interceptors = new Set<{ method: string; run: Interceptor; times: number }>();
  let released = Promise.withResolvers<void>();

  const server = await serve(async (incoming, response) => {
    const text = await readText(incoming);
    const message = parseJson(text);
    const { method: httpMethod = "", url: path = "", headers } = incoming;
    const { method, params } = message ?? {};
    const request: LoggedRequest = { httpMethod, path, headers, text, message, method, params, aborted: false };
    requests.push(request);
    response.on("close", () => {
      request.aborted = !response.writableEnded;
      streams.delete(response);
    });
    if (await intercepted(request, response)) return;
    const rejection = check(request);
    if (!rejection) return route(request, response);
    const { status, ...error } = rejection;
    request.rejected = error.message;
    if (status === 401) response.setHeader("www-authenticate", 'Bearer error="invalid_token"');
    sendJson(response, { jsonrpc: "2.0", id: era === "modern" ? (message?.id ?? null) : null, error }, status);
  });

  const upstream = {
    ...server,
    url: `${server.origin}/mcp`,
    era,
    token,
    // A test may change or replace these lists, and the token, at any time.
    tools: [...tools],
    prompts: [...prompts],
    resources: [...resources],
    resourceTemplates: [...resourceTemplates],
    requests,
    sessions,
    /** The notification streams that are open. */
    streams,
    received: (method: string) => requests.filter((request) => request.method === method),
    /** Every `tools/call` that arrived, whatever became of it. */
    get calls() {
      return upstream.received("tools/call");
    },
    forgetSessions: () => sessions.clear(),
    /** Lets every call that is being held, such as `hang`, finish. */
    release() {
      released.resolve();
      released = Promise.withResolvers();
    },
    /** Sends a notification on every open notification stream. */
    notify(method: string, params = {}) {
      for (const [stream, { message }] of streams) {
        const tagged = era === "modern" ? { ...params, _meta: { [META.subscription]: message.id } } : params;
        writeEvent(stream, { method, params: tagged });
      }
    },
    /** Takes over requests with this JSON-RPC or HTTP method, or "*". Returns a function that ends it. */
    intercept(method: string, run: Interceptor, { times = Infinity } = {}) {
      const interceptor = { method, run, times };
      interceptors.add(interceptor);
      return () => void interceptors.delete(interceptor);
    },
  };

  const empty = () => ({});
  const eraMethods: Record<string, Handler> =
    era === "modern"
      ? { "server/discover": () => ({ supportedVersions: [version], capabilities }) }
      : {
          initialize: () => ({ protocolVersion: version, capabilities, serverInfo: SERVER_INFO }),
          ping: empty,
          "logging/setLevel": empty,
          "resources/subscribe": empty,
          "resources/unsubscribe": empty,
        };
  const methods = { ...standardMethods(upstream, options.pageSize), ...eraMethods, ...options.methods };

  async function intercepted(request: LoggedRequest, response: ServerResponse) {
    for (const interceptor of interceptors) {
      if (interceptor.times <= 0 || !["*", request.method, request.httpMethod].includes(interceptor.method)) continue;
      interceptor.times--;
      if ((await interceptor.run(request, response)) !== false) return true;
      interceptor.times++;
    }
    return false;
  }

  function check(request: LoggedRequest): Rejection | undefined {
    if (upstream.token && request.headers.authorization !== `Bearer ${upstream.token}`) {
      return { status: 401, code: -32000, message: "Unauthorized" };
    }
    const malformed = request.httpMethod === "POST" ? checkPost(request) : undefined;
    if (malformed) return malformed;
    if (era === "modern") return checkModern(request, version);
    return checkLegacy(request, version, stateful ? sessions : undefined);
  }

  function route(request: LoggedRequest, response: ServerResponse) {
    const { httpMethod, method, params, message } = request;
    const sessionId = String(request.headers["mcp-session-id"]);
    const session = sessions.get(sessionId);
    if (httpMethod === "DELETE") {
      sessions.delete(sessionId);
      return response.end();
    }
    if (httpMethod === "GET" || (era === "modern" && method === "subscriptions/listen")) {
      streams.set(response, request);
      if (httpMethod === "GET") return openStream(response);
      const acknowledged = { notifications: params.notifications, _meta: { [META.subscription]: message.id } };
      return writeEvent(response, { method: "notifications/subscriptions/acknowledged", params: acknowledged });
    }
    if (method === undefined || message.id === undefined) {
      if (method === undefined) asked.get(message.id)?.(message);
      if (method === "notifications/initialized" && session) session.initialized = true;
      return response.writeHead(202).end();
    }
    if (method === "initialize" && stateful) {
      const id = randomUUID();
      sessions.set(id, { initialized: false, capabilities: params.capabilities, state: {} });
      response.setHeader("mcp-session-id", id);
    }
    return answer(request, response, session?.state ?? {});
  }

  async function answer(request: LoggedRequest, response: ServerResponse, state: object) {
    const { method = "", params = {}, message } = request;
    const context: CallContext = {
      request,
      state,
      held: () => Promise.race([released.promise, new Promise<void>((resolve) => response.once("close", resolve))]),
      notify: (method, params) => writeEvent(response, { method, params }),
      ask(method, params) {
        const id = asked.size;
        writeEvent(response, { id, method, params });
        return new Promise((resolve) => asked.set(id, resolve));
      },
    };
    if (!Object.hasOwn(methods, method)) {
      const error = { code: -32601, message: "Method not found" };
      return sendJson(response, { jsonrpc: "2.0", id: message.id, error }, era === "modern" ? 404 : 200);
    }
    if (options.sse) openStream(response);
    const reply: Record<string, unknown> = { jsonrpc: "2.0", id: message.id };
    try {
      // Hints that a gateway must not pass on, since its lists differ by caller.
      const hints = CACHEABLE.test(method) && { ttlMs: 60_000, cacheScope: "public" };
      const result = (await methods[method](params, context)) as object;
      reply.result = era === "modern" ? { resultType: "complete", ...hints, ...result } : result;
    } catch (error) {
      if (error instanceof Error) throw error;
      reply.error = error;
    }
    if (!response.headersSent) return sendJson(response, reply);
    writeEvent(response, reply);
    response.end();
  }

  return upstream;
}
