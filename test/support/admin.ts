import { connectAgent, type AgentOptions } from "./agent.ts";
import { parseJson } from "./http.ts";

export type RequestOptions = { token?: string | null; headers?: Record<string, string>; isolate?: number };
export type ApiResponse = Awaited<ReturnType<typeof apiRequest>>;

type Place = { isolate?: number; server?: string };
type Target = {
  urls: string[];
  request(method: string, path: string, body?: unknown, options?: RequestOptions): Promise<ApiResponse>;
};

/** A string body is sent as it is, anything else as JSON. */
export async function apiRequest(origin: string, method: string, path: string, body?, options: RequestOptions = {}) {
  const response = await fetch(origin + path, {
    method,
    redirect: "manual",
    headers: {
      ...(options.token && { authorization: `Bearer ${options.token}` }),
      ...(body !== undefined && { "content-type": "application/json" }),
      ...options.headers,
    },
    body: typeof body === "string" ? body : JSON.stringify(body),
  });
  const text = await response.text();
  return { status: response.status, headers: response.headers, text, body: parseJson(text) };
}

/** Every method but `request` returns the answer's body, and throws unless the status is 2xx. */
export function tenantAdmin(gateway: Target, name: string) {
  /** `path` follows /admin/tenants/{tenant}, so it is "" for the config and "/keys" for keys. */
  const request = (method: string, path: string, body?: unknown, options?: RequestOptions) =>
    gateway.request(method, `/admin/tenants/${name}${path}`, body, options);

  async function ok(method: string, path: string, body?: unknown) {
    const response = await request(method, path, body);
    if (response.status >= 300) throw new Error(`${method} ${name}${path}: ${response.status} ${response.text}`);
    return response.body;
  }

  const mcpUrl = ({ isolate = 0, server }: Place = {}) =>
    `${gateway.urls[isolate]}/t/${name}${server ? `/servers/${server}` : ""}/mcp`;
  const key = (caller = {}): Promise<{ id: string; key: string }> => ok("POST", "/keys", { user: "alice", ...caller });

  return {
    name,
    mcpUrl,
    request,
    ok,
    key,
    configure: (config: object) => ok("PUT", "", config),
    secret: (secret: string, value: string) => ok("PUT", `/secrets/${secret}`, { value }),
    deleteKey: (id: string) => ok("DELETE", `/keys/${id}`),
    revoke: (selector: object) => ok("POST", "/revocations", selector),
    receipt: (id: string) => ok("GET", `/revocations/${id}`),
    lift: (id: string) => ok("DELETE", `/revocations/${id}`),
    status: () => ok("GET", "/status"),
    refresh: (server: string) => ok("POST", `/servers/${server}/refresh`),
    explain: (call: object) => ok("POST", "/explain", call),

    /** Every matching event, newest first, through all pages. */
    async audit(filter = {}) {
      const events: any[] = [];
      const query = new URLSearchParams({ limit: "1000", ...filter });
      for (;;) {
        const page = await ok("GET", `/audit?${query.toString()}`);
        events.push(...page.events);
        if (!page.next) return events;
        query.set("cursor", page.next);
      }
    },

    /** A connected raw agent with a key of its own, for alice unless `caller` says otherwise. */
    async agent(caller = {}, options: Place & AgentOptions = {}) {
      const created = await key(caller);
      return { ...(await connectAgent(mcpUrl(options), created.key, options)), key: created.key, keyId: created.id };
    },
  };
}
