import { startGateway, startUpstream, type Answer, type Gateway } from "../support/index.ts";

export const refusalOf = async (call: Promise<Answer>) => (await call).denial?.code;

/** A gateway of its own, since fleet changes reach every tenant on it, and one tenant with an agent for each name. */
export async function startFleet(names: string[]) {
  const [gateway, upstream] = await Promise.all([startGateway({ isolates: 2 }), startUpstream()]);
  const config = { servers: { desk: { url: upstream.url } }, grants: [{ server: "desk" }] };
  const add = async (name: string, document: object = config) => {
    await gateway.tenant(name).configure(document);
    return gateway.tenant(name).agent({ agent: "support-bot" }, { isolate: 1 });
  };
  const agents = await Promise.all(names.map((name) => add(name)));
  return { gateway, upstream, config, add, agents, ...fleetAdmin(gateway) };
}

function fleetAdmin(gateway: Gateway) {
  const api = (method: string, path: string, body?: unknown, token?: string) =>
    gateway.request(method, `/admin${path}`, body, token === undefined ? {} : { token });
  /** The body of an answer that must be a 200. */
  async function ok(method: string, path: string, body?: unknown) {
    const response = await api(method, path, body);
    if (response.status !== 200) throw new Error(`${method} ${path}: ${response.status} ${response.text}`);
    return response.body;
  }
  const tenantNames = async () => (await ok("GET", "/tenants")).tenants.map(({ name }) => name);
  const storedTables = (tenant: string) =>
    gateway.object(tenant).sql("SELECT name FROM sqlite_master WHERE name NOT LIKE '\\_%' ESCAPE '\\'");
  return { api, ok, tenantNames, storedTables };
}
