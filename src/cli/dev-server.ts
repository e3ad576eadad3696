import { rmSync } from "node:fs";
import type { DevOptions } from "./commands/dev.ts";
import { DEMO_MCP, DEMO_TENANT, prepareDemoTenant } from "./demo-tenant.ts";
import { startDemoUpstream } from "./demo-upstream.ts";
import { openLocalGateway } from "./local-gateway.ts";
import { localSecretsFile, servingFile } from "./state-files.ts";
import type { Gateway } from "./target.ts";

/** Returns once the gateway serves, which it then does until the process is told to stop. */
export async function serveLocally({ port, state, demo, verbose }: DevOptions): Promise<void> {
  const serve = openLocalGateway(state, verbose);
  console.error("Starting Callgate...");
  const upstream = demo ? await startDemoUpstream() : undefined;

  // Migrated and prepared on another port first, so that whoever waits for the real one finds everything ready.
  const preparing = await serve(0);
  if (upstream) await prepareDemoTenant(preparing, upstream.url, state);
  await preparing.stop();
  const gateway = await serve(port);
  const { url, token } = gateway;
  // Once more, because a tenant takes the origin for its links from the request that saves its config.
  const key = upstream && (await prepareDemoTenant(gateway, upstream.url, state));

  servingFile.write(state, { url, pid: process.pid });
  process.once("exit", () => rmSync(servingFile.path(state), { force: true }));

  // A token from the environment may be a real one, and this output may be a log.
  const generated = demo ? token : `in ${localSecretsFile.path(state)}`;
  const shownToken = process.env.CALLGATE_ADMIN_TOKEN ? "$CALLGATE_ADMIN_TOKEN" : generated;
  const consoleLine = await linkLine("Console", gateway.admin.consoleLink());
  console.log(`
Callgate is serving at ${url}

  State        ${state}
  Admin token  ${shownToken}${consoleLine}${key === undefined ? "" : await demoGuide(gateway, shownToken, key)}

Other callgate commands in this folder find it by themselves. Press Ctrl-C to stop.`);
}

/** A link is a convenience, so one that is refused, as for a revoked user, is left out. */
async function linkLine(label: string, asking: Promise<{ url: string }>): Promise<string> {
  const link = await asking.catch(() => undefined);
  return link ? `\n  ${label.padEnd(12)} ${link.url} (opens once, within 10 minutes)` : "";
}

async function demoGuide(gateway: Gateway, token: string, key: string): Promise<string> {
  const { url } = gateway;
  const page = await linkLine("Her page", gateway.admin.createUserLink({ tenant: DEMO_TENANT, user: "alice" }));
  const tenantPath = `/admin/tenants/${DEMO_TENANT}`;
  const call = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "desk__list_tickets", arguments: {} } };
  const revocation = { server: "desk", user: "alice", reason: "trying it out" };
  const json = "-H 'Content-Type: application/json'";
  const asAdmin = `-H "Authorization: Bearer ${token}"`;
  return `
  MCP URL      ${url}${DEMO_MCP}
  API key      ${key} (for alice's agent)${page}

Call a tool as alice's agent:
  curl ${url}${DEMO_MCP} -H 'Authorization: Bearer ${key}' ${json} -H 'Accept: application/json, text/event-stream' -d '${JSON.stringify(call)}'

Revoke her access, then make the same call again:
  curl ${url}${tenantPath}/revocations ${asAdmin} ${json} -d '${JSON.stringify(revocation)}'

Read the audit:
  curl '${url}${tenantPath}/audit?user=alice' ${asAdmin}

A revocation outlasts a restart. \`callgate restore <id>\` lifts it.`;
}
