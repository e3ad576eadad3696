import { fork } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { loadBundle } from "../../src/cli/bundle.ts";
import { connectAgent, onStop, startGateway, startIssuer, type Era, type Gateway } from "../support/index.ts";
import { withWorkerd } from "../support/workerd.ts";
import type { Caller } from "./load.ts";
import { settings } from "./settings.ts";
import type { BenchUpstream, Flavour, Tool } from "./upstream.ts";

export type Workload = Flavour & { tool?: Tool; connections?: number; isolates?: number };

export type Contender = {
  name: string;
  pid: number;
  callers: Caller[];
  gateway?: Gateway;
  /** Waits for work that outlasts the answers, so that it is not done in another contender's turn. */
  settle?: () => Promise<unknown>;
};

/** `make(0)` to `make(count - 1)`, a few at a time. */
export async function times<T>(count: number, make: (index: number) => Promise<T>): Promise<T[]> {
  const made: T[] = [];
  let next = 0;
  const work = async () => {
    for (let index = next++; index < count; index = next++) made[index] = await make(index);
  };
  await Promise.all(Array.from({ length: 16 }, work));
  return made;
}

function callers(workload: Workload, prefix: string, connect: (index: number, era: Era) => Promise<Caller["agent"]>) {
  const { connections = 64, tool = "echo", era = "legacy" } = workload;
  return times(connections, async (index): Promise<Caller> => ({ agent: await connect(index, era), tool, prefix }));
}

/** The least that a Worker can do: hand the request on, and the response back. */
export const bare = plainWorker("bare", "export default { fetch: (request, env) => fetch(env.UPSTREAM, request) };");
export const reader = plainWorker("reader", readFileSync(new URL("reader.js", import.meta.url), "utf8"));

function plainWorker(name: string, script: string) {
  return (upstream: BenchUpstream, workload: Workload = {}) => startWorker(name, script, upstream, workload);
}

async function startWorker(
  name: string,
  script: string,
  upstream: BenchUpstream,
  workload: Workload,
): Promise<Contender> {
  const { compatibilityDate, compatibilityFlags } = await loadBundle();
  const workers = Array.from({ length: workload.isolates ?? 1 }, (_, index) => ({
    name: `${name}-${index}`,
    modules: true,
    script,
    bindings: { UPSTREAM: upstream.origin + upstream.path(workload) },
    compatibilityDate,
    compatibilityFlags,
    unsafeDirectSockets: [{ host: "127.0.0.1", port: 0 }],
    stripCfConnectingIp: false,
  }));
  const [urls, workerd] = await withWorkerd(() => {
    const options = { host: "127.0.0.1", port: 0, cf: false, telemetry: { enabled: false }, workers };
    const miniflare = new Miniflare(convertV4MiniflareOptions(options));
    onStop(() => miniflare.dispose());
    return Promise.all(workers.map(({ name }) => miniflare.unsafeGetDirectURL(name)));
  });
  const connect = (index: number, era: Era) => connectAgent(urls[index % urls.length].href, undefined, { era });
  return { name, pid: workerd.pid!, callers: await callers(workload, "", connect) };
}

export async function civic(upstream: BenchUpstream, workload: Workload = {}): Promise<Contender> {
  const target = upstream.origin + upstream.path(workload);
  const child = fork(new URL("civic.ts", import.meta.url), [target], { stdio: ["ignore", "ignore", "inherit", "ipc"] });
  onStop(() => child.kill());
  const [port] = await once(child, "message", { signal: AbortSignal.timeout(60_000) });
  const connect = () => connectAgent(`http://127.0.0.1:${port}/mcp`, undefined, { era: "legacy" });
  return { name: "civic", pid: child.pid!, callers: await callers(workload, "", connect) };
}

/** The production bundle with nothing around it, unless the case needs `instrumented` counts. */
export function benchGateway({ isolates = 1, instrumented = false, inspect = settings.profile } = {}) {
  return startGateway({ isolates, instrumented, inspectorPort: inspect ? 0 : undefined });
}

export const deskConfig = (upstream: BenchUpstream, flavour?: Flavour) => ({
  servers: { desk: { url: upstream.origin + upstream.path(flavour) } },
  grants: [{ server: "desk" }] as object[],
});

type Tenancy = { gateway?: Gateway; name?: string; jwt?: boolean; grants?: object[] };

/** A fresh tenant in which every connection is another user: user-0, user-1 and so on. */
export async function callgate(upstream: BenchUpstream, workload: Workload = {}, tenancy: Tenancy = {}) {
  const { name = "callgate", grants = [] } = tenancy;
  const gateway = tenancy.gateway ?? (await benchGateway({ isolates: workload.isolates }));
  const issuer = tenancy.jwt ? await startIssuer({ alg: "RS256" }) : undefined;
  const admin = gateway.tenant();
  const config = deskConfig(upstream, workload);
  config.grants.unshift(...grants);
  await admin.configure({ ...config, issuers: issuer && [{ issuer: issuer.issuer }] });

  async function connect(index: number, era: Era) {
    const user = `user-${index}`;
    const url = admin.mcpUrl({ isolate: index % gateway.urls.length });
    const token = await issuer?.mint({ sub: user, aud: url, client_id: "bench" });
    return connectAgent(url, token ?? (await admin.key({ user, agent: "bench" })).key, { era });
  }
  // A read of the audit waits for the journal to reach D1, and answers 503 if that is taking long.
  async function settle() {
    for (let tries = 0; tries < 20; tries++) if ((await admin.request("GET", "/audit?limit=1")).status === 200) return;
    await admin.ok("GET", "/audit?limit=1");
  }
  return { name, pid: gateway.pid, gateway, admin, settle, callers: await callers(workload, "desk__", connect) };
}
