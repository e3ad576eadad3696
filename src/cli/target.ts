import { type AdminClient, adminClient } from "../client/admin.ts";
import { isLoopback } from "../policy/url-guard.ts";
import type { GatewayOptions } from "./options.ts";
import { Failure, quote } from "./output.ts";
import { deploymentFile, localSecretsFile, servingFile } from "./state-files.ts";

export type Place = { url: string; token: string | undefined };
export type Gateway = { url: string; admin: AdminClient };
export type Tenant = Gateway & { tenant: string };

/** The tenant that `apply` makes when none is named. */
export const DEFAULT_TENANT = "default";

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

function localPlace(state: string): Place | undefined {
  const serving = servingFile.read(state);
  if (!serving || !isRunning(serving.pid)) return undefined;
  return { url: serving.url, token: localSecretsFile.read(state)?.adminToken };
}

function deployedPlace(state: string): Place | undefined {
  const deployment = deploymentFile.read(state);
  return deployment?.url ? { url: deployment.url, token: deployment.secrets.CALLGATE_ADMIN_TOKEN } : undefined;
}

function originOf(text: string): string {
  const url = URL.parse(/^\w+:\/\//.test(text) ? text : `https://${text}`);
  if (url?.protocol === "https:" || (url?.protocol === "http:" && isLoopback(url.hostname))) return url.origin;
  throw new Error("Give the gateway's URL with https://. Plain http would expose the token, and is for loopback only.");
}

function choosePlace({ url, local, remote, state }: GatewayOptions): Place {
  const [running, deployed] = [localPlace(state), deployedPlace(state)];
  const named = local || remote ? undefined : (url ?? process.env.CALLGATE_URL);
  if (named !== undefined) {
    const origin = originOf(named);
    // A stored token goes only to the gateway that it was made for.
    return [running, deployed].find((place) => place?.url === origin) ?? { url: origin, token: undefined };
  }
  const [place, other] = [!remote && running, !local && deployed].filter(
    (each) => each !== false && each !== undefined,
  );
  // A guess could revoke on a laptop while production goes on, or try a config out on production.
  if (place && other) throw new Error(`Say which gateway: --local for ${place.url}, or --remote for ${other.url}.`);
  if (place) return place;
  if (remote) throw new Error("This folder knows no deployed gateway. Run `callgate deploy`, or give --url.");
  throw new Error("No gateway is running here. Start `callgate dev`, or name one with --url or CALLGATE_URL.");
}

export function findPlace(options: GatewayOptions): Place {
  const { url, token } = choosePlace(options);
  return { url, token: process.env.CALLGATE_ADMIN_TOKEN || token };
}

export function openGateway(options: GatewayOptions): Gateway {
  const { url, token } = findPlace(options);
  if (token === undefined) throw new Error(`Set CALLGATE_ADMIN_TOKEN to an admin token of ${url}.`);
  return { url, admin: adminClient({ url, token }) };
}

export function namedTenant(options: GatewayOptions): string | undefined {
  return options.tenant ?? process.env.CALLGATE_TENANT;
}

/** The tenant that is named, or else the only one. A config is written to no unnamed tenant but the default. */
export async function openTenant(options: GatewayOptions, isWritingConfig = false): Promise<Tenant> {
  const gateway = openGateway(options);
  const named = namedTenant(options);
  if (named !== undefined) return { ...gateway, tenant: named };
  const { tenants, total } = await gateway.admin.listTenants({ query: { limit: 10 } });
  const [tenant = DEFAULT_TENANT, ...others] = tenants.map(({ name }) => name);
  if (total === 0 && !isWritingConfig) throw new Error(`${gateway.url} has no tenant yet. Run \`callgate apply\`.`);
  if (total <= 1 && (!isWritingConfig || tenant === DEFAULT_TENANT)) return { ...gateway, tenant };
  const rest = total > tenants.length ? ` and ${total - tenants.length} more` : "";
  throw new Failure([
    "Name the tenant with --tenant or CALLGATE_TENANT.",
    `${gateway.url} has: ${[tenant, ...others].join(", ")}${rest}.`,
  ]);
}

/** The URL that a tenant's agents use. With both of its parts named, it takes no admin token. */
export async function mcpUrl(options: GatewayOptions, server?: string): Promise<string> {
  const tenant = namedTenant(options) ?? (await openTenant(options)).tenant;
  const part = server === undefined ? "" : `/servers/${encodeURIComponent(server)}`;
  return `${findPlace(options).url}/t/${encodeURIComponent(tenant)}${part}/mcp`;
}

/** A command to paste, aimed where this one was. */
export function commandLine({ url, local, remote, state, tenant }: GatewayOptions, ...words: string[]): string {
  const aim = [
    tenant === undefined ? [] : ["--tenant", tenant],
    url === undefined ? [] : ["--url", originOf(url)],
    local ? "--local" : [],
    remote ? "--remote" : [],
    state === ".callgate" ? [] : ["--state", state],
  ];
  const launcher = process.env.CALLGATE_LAUNCHER ?? (process.env.npm_command === "exec" ? "npx" : undefined);
  return [...(launcher ? [launcher] : []), "callgate", ...words, ...aim.flat()].map(quote).join(" ");
}
