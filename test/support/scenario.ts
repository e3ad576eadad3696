import type { AgentOptions } from "./agent.ts";
import { sharedGateway, type Gateway } from "./gateway.ts";
import { startUpstream, type UpstreamOptions } from "./upstream.ts";

type Options = {
  gateway?: Gateway;
  upstream?: UpstreamOptions;
  agent?: AgentOptions & { isolate?: number; server?: string };
  /** Laid over the key's `{ user: "alice", agent: "support-bot" }`. */
  caller?: object;
  /** Laid over the desk server's settings. */
  server?: object;
  /** Laid over the tenant's config, except that its `servers` are added to the desk. */
  config?: { servers?: object; [key: string]: unknown };
};

/**
 * A fresh tenant with one server, "desk", granted to everyone, and alice's agent connected to it.
 * The upstream's log starts empty, without the gateway's reading of the catalogue.
 */
export async function supportDesk(options: Options = {}) {
  const gateway = options.gateway ?? (await sharedGateway());
  const upstream = await startUpstream(options.upstream);
  const admin = gateway.tenant();
  const auth = upstream.token && { auth: { type: "bearer", secret: "desk-token" } };
  const config = {
    grants: [{ server: "desk" }],
    ...options.config,
    servers: { desk: { url: upstream.url, ...auth, ...options.server }, ...options.config?.servers },
  };
  if (upstream.token) {
    await admin.configure({});
    await admin.secret("desk-token", upstream.token);
  }
  await admin.configure(config);
  const agent = await admin.agent({ agent: "support-bot", ...options.caller }, options.agent);
  upstream.requests.length = 0;
  return { gateway, admin, agent, upstream, config };
}
