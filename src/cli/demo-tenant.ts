import { AdminError } from "../client/admin.ts";
import type { Config } from "../policy/config.ts";
import { DEMO_PATH } from "./demo-upstream.ts";
import { loadSecrets } from "./local-state.ts";
import { localSecretsFile } from "./state-files.ts";
import type { Gateway } from "./target.ts";

export const DEMO_TENANT = "demo";
export const DEMO_MCP = "/t/demo/mcp";
export const DEMO_CONNECTIONS = "/t/demo/me/connections";

/** Creates the demo tenant, or points the existing one at the upstream's new port. Returns the key of alice's agent. */
export async function prepareDemoTenant(gateway: Gateway, upstreamUrl: string, state: string): Promise<string> {
  const config = (await gateway.admin.getTenant({ tenant: DEMO_TENANT }).catch((error: unknown) => {
    if (!(error instanceof AdminError) || error.status !== 404) throw error;
    return { servers: { desk: { url: upstreamUrl } }, grants: [{ server: "desk" }] };
  })) as Config;
  for (const server of Object.values(config.servers ?? {})) {
    for (const endpoint of [server, ...Object.values(server.versions ?? {})]) {
      if (endpoint.url?.endsWith(DEMO_PATH)) endpoint.url = upstreamUrl;
    }
  }
  await gateway.admin.putTenant({ tenant: DEMO_TENANT, body: config });
  return demoKey(gateway, state);
}

/** The same key as last time, unless it was deleted. */
async function demoKey(gateway: Gateway, state: string): Promise<string> {
  const secrets = loadSecrets(state);
  if (secrets.demoKey !== undefined) {
    const headers = { authorization: `Bearer ${secrets.demoKey}` };
    const { status } = await fetch(gateway.url + DEMO_CONNECTIONS, { headers });
    if (status !== 401) return secrets.demoKey;
  }
  const caller = { user: "alice", agent: "support-bot" };
  const { key } = await gateway.admin.createKey({ tenant: DEMO_TENANT, body: caller });
  localSecretsFile.write(state, { ...secrets, demoKey: key });
  return key;
}
