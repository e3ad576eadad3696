import type { Config } from "../policy/config.ts";
import { read, send, type Access } from "./admin-request.ts";
import { DEMO_PATH } from "./demo-upstream.ts";
import { loadSecrets, saveSecrets } from "./local-state.ts";

export const DEMO_TENANT = "/admin/tenants/demo";
export const DEMO_MCP = "/t/demo/mcp";
export const DEMO_CONNECTIONS = "/t/demo/me/connections";

/** Creates the demo tenant, or points the existing one at the upstream's new port. Returns the key of alice's agent. */
export async function prepareDemoTenant(gateway: Access, upstreamUrl: string, state: string): Promise<string> {
  const existing = await send(gateway, "GET", DEMO_TENANT);
  const config: Config =
    existing.status === 404
      ? { servers: { desk: { url: upstreamUrl } }, grants: [{ server: "desk" }] }
      : await read<Config>(existing);
  for (const server of Object.values(config.servers ?? {})) {
    for (const endpoint of [server, ...Object.values(server.versions ?? {})]) {
      if (endpoint.url?.endsWith(DEMO_PATH)) endpoint.url = upstreamUrl;
    }
  }
  await read(send(gateway, "PUT", DEMO_TENANT, config));
  return demoKey(gateway, state);
}

/** The same key as last time, unless it was deleted. */
async function demoKey(gateway: Access, state: string): Promise<string> {
  const secrets = loadSecrets(state);
  if (secrets.demoKey !== undefined) {
    const { status } = await send({ url: gateway.url, token: secrets.demoKey }, "GET", DEMO_CONNECTIONS);
    if (status !== 401) return secrets.demoKey;
  }
  const caller = { user: "alice", agent: "support-bot" };
  const { key } = await read<{ key: string }>(send(gateway, "POST", `${DEMO_TENANT}/keys`, caller));
  saveSecrets(state, { ...secrets, demoKey: key });
  return key;
}
