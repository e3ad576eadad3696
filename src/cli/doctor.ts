import { type AdminClient, adminClient } from "../client/admin.ts";
import type { GatewayOptions } from "./options.ts";
import { count } from "./output.ts";
import { findPlace, namedTenant } from "./target.ts";

export type Finding = { check: string; result: "ok" | "warn" | "fail"; detail: string };

type Outcome = Omit<Finding, "check">;

const DEADLINE_MS = 15_000;
/** Past this, tokens' times and typed expiries go wrong. */
const CLOCK_SKEW_MS = 60_000;
const TENANTS_CHECKED = 10;

/** What hosted agents and common SDKs send. A zone's bot rules refuse some of them before the Worker runs. */
const USER_AGENTS = ["Claude-User", "ChatGPT-User/1.0", "python-httpx/0.28.1", "Python-urllib/3.13", "node"];

const ok = (detail: string): Outcome => ({ result: "ok", detail });
const warn = (detail: string): Outcome => ({ result: "warn", detail });
const fail = (detail: string): Outcome => ({ result: "fail", detail });

function probe(url: string, init: RequestInit = {}): Promise<Response> {
  return fetch(url, { ...init, redirect: "manual", signal: AbortSignal.timeout(DEADLINE_MS) });
}

function knock(url: string, userAgent: string): Promise<Response> {
  const headers = {
    "user-agent": userAgent,
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
  };
  return probe(url, { method: "POST", headers, body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list" }) });
}

async function checkHealth(url: string): Promise<Outcome> {
  const response = await probe(`${url}/healthz`);
  const body = (await response.json().catch(() => ({}))) as { ok?: boolean; detail?: string };
  if (body.ok !== true) {
    return fail(
      body.detail ??
        `It answers ${response.status}, but not as Callgate does. Check the URL, and any Access or WAF rule.`,
    );
  }
  const skew = Math.abs(Date.parse(response.headers.get("date") ?? "") - Date.now());
  return skew > CLOCK_SKEW_MS
    ? warn(`It serves, but this machine's clock is ${Math.round(skew / 1000)} s off.`)
    : ok(`${url} serves.`);
}

async function checkEdge(endpoint: string): Promise<Outcome> {
  const answers = await Promise.all(USER_AGENTS.map(async (name) => ({ name, response: await knock(endpoint, name) })));
  if (
    answers.some(({ response }) => response.ok && /json|event-stream/.test(response.headers.get("content-type") ?? ""))
  ) {
    return fail(
      "A request with no credential was answered. Something in front of the gateway adds one, or answers for it.",
    );
  }
  const blocked = answers.filter(
    ({ response }) => response.status !== 401 || !response.headers.get("www-authenticate")?.startsWith("Bearer"),
  );
  if (blocked.length === 0) return ok("Agents reach the gateway, and are asked for a credential.");
  return fail(
    `Something in front of the gateway stops ${blocked.map(({ name, response }) => `${name} (${response.status})`).join(", ")}. ` +
      'Exempt this host from "Block AI bots", Bot Fight Mode, Browser Integrity Check, Access and WAF rules.',
  );
}

/** A tenant with no issuer takes keys only, and names no metadata. */
async function checkDiscovery(endpoint: string): Promise<Outcome> {
  const challenge = (await knock(endpoint, "node")).headers.get("www-authenticate") ?? "";
  if (!challenge.includes("resource_metadata=")) return ok("API keys only: the tenant has no issuer.");
  const { origin, pathname } = new URL(endpoint);
  const response = await probe(`${origin}/.well-known/oauth-protected-resource${pathname}`);
  const { resource } = (await response.json().catch(() => ({}))) as { resource?: string };
  if (resource === endpoint) return ok("Clients can find where to sign in.");
  return fail(
    `The sign-in metadata does not name ${endpoint}. Route /.well-known/ to the Worker, with its Host unchanged.`,
  );
}

async function checkServers(admin: AdminClient, tenant: string): Promise<Outcome> {
  const servers = Object.entries((await admin.status({ tenant })).servers);
  const problems = servers.flatMap(([name, { versions }]) =>
    Object.values(versions).flatMap(({ problem }) => (problem ? [`${name}: ${problem}`] : [])),
  );
  if (problems.length > 0) return fail(problems.join(" "));
  const changed = servers.filter(([, server]) => server.changed.length > 0).map(([name]) => name);
  if (changed.length > 0) return warn(`Changed tools of ${changed.join(", ")} await \`callgate servers review\`.`);
  return servers.length > 0 ? ok(`${count(servers.length, "server")}, none failing.`) : warn("There are no servers.");
}

async function checkAudit(admin: AdminClient, tenant: string): Promise<Outcome> {
  await admin.audit({ tenant, query: { limit: 1 } }).catch((error: Error) => {
    throw new Error(`${error.message} If D1 has no tables yet, run \`callgate deploy\`, which migrates it.`);
  });
  const { events, sinks } = await admin.auditStatus({ tenant });
  const failing = Object.entries(sinks).flatMap(([name, { problem }]) => (problem ? [`${name}: ${problem}`] : []));
  return failing.length > 0 ? warn(failing.join(" ")) : ok(`D1 holds ${count(events, "event")}.`);
}

async function finding(check: string, run: () => Promise<Outcome>): Promise<Finding> {
  const outcome = await run().catch((error: Error) =>
    fail(error.cause instanceof Error ? error.cause.message || error.message : error.message),
  );
  return { check, ...outcome };
}

/** Checks a gateway as agents and operators meet it. It changes nothing, and calls no tool. */
export async function* examine(options: GatewayOptions): AsyncGenerator<Finding> {
  const { url, token } = findPlace(options);
  const named = namedTenant(options);
  const endpointOf = (tenant: string): string => `${url}/t/${encodeURIComponent(tenant)}/mcp`;
  const health = await finding("gateway", () => checkHealth(url));
  yield health;
  if (health.result === "fail") return;
  yield finding("edge", () => checkEdge(endpointOf(named ?? "default")));
  if (token === undefined)
    return yield { check: "admin", ...warn("Set CALLGATE_ADMIN_TOKEN to check the tenants too.") };

  const admin = adminClient({ url, token, fetch: probe });
  let tenants: string[] = [];
  yield await finding("admin", async () => {
    const page = await admin.listTenants({ query: { limit: TENANTS_CHECKED } });
    tenants = named === undefined ? page.tenants.map(({ name }) => name) : [named];
    if (page.total === 0) return warn("The token works, but there is no tenant yet. Run `callgate apply`.");
    return ok(`The token works. Checking ${tenants.length} of ${count(page.total, "tenant")}.`);
  });
  for (const tenant of tenants) {
    yield finding(`${tenant}: servers`, () => checkServers(admin, tenant));
    yield finding(`${tenant}: sign-in`, () => checkDiscovery(endpointOf(tenant)));
    yield finding(`${tenant}: audit`, () => checkAudit(admin, tenant));
  }
}
