import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { CallToolResult, Client } from "@modelcontextprotocol/client";
import { readRefusal } from "../client/refusal.ts";
import { connectAgent } from "./agent.ts";
import { DEMO_CONNECTIONS, DEMO_MCP, DEMO_TENANT, prepareDemoTenant } from "./demo-tenant.ts";
import { startDemoUpstream } from "./demo-upstream.ts";
import { openLocalGateway } from "./local-gateway.ts";

const TOOL = "desk__close_ticket";

function show(text: string): void {
  console.log(text.replaceAll(/^/gm, "   "));
}

async function closeTicket(agent: Client, id: number): Promise<CallToolResult> {
  const result = await agent.callTool({ name: TOOL, arguments: { id } });
  show(`> ${TOOL} ${JSON.stringify({ id })}`);
  for (const block of result.content) if (block.type === "text") show(`< ${block.text}`);
  return result;
}

/** Everything shown is read from a real gateway, and the story fails if a step does not go as it says. */
export async function tellStory(): Promise<void> {
  const state = mkdtempSync(join(tmpdir(), "callgate-demo-"));
  process.once("exit", () => rmSync(state, { recursive: true, force: true, maxRetries: 3 }));
  console.error("Starting a gateway and a help desk behind it...");
  const gateway = await openLocalGateway(state)(0);
  const upstream = await startDemoUpstream();
  const key = await prepareDemoTenant(gateway, upstream.url, state);

  console.log("\n1. Alice's agent connects with the official MCP client, and lists its tools once.");
  const agent = await connectAgent(gateway.url + DEMO_MCP, key);
  show((await agent.listTools()).tools.map(({ name }) => name).join(", "));

  console.log("\n2. A call works.");
  await closeTicket(agent, 1);
  if (upstream.callsSeen() !== 1) throw new Error("The first call did not reach the help desk.");

  console.log("\n3. Alice removes the help desk connector.");
  const asAlice = { method: "DELETE", headers: { authorization: `Bearer ${key}` } };
  const answer = await fetch(`${gateway.url}${DEMO_CONNECTIONS}/desk`, asAlice);
  if (!answer.ok) throw new Error(`The removal failed: ${await answer.text()}`);
  const removal = (await answer.json()) as { id: string; revision: number };
  show(`DELETE ${DEMO_CONNECTIONS}/desk, acknowledged at revision ${removal.revision}`);

  console.log("\n4. The agent still has the tool in its list, and calls it on the same connection.");
  const denial = readRefusal(await closeTicket(agent, 2), TOOL)?.denial;
  if (denial?.retry !== "never" || upstream.callsSeen() !== 1) throw new Error("The stale call was not refused.");
  show(`The refusal says code "${denial.code}" and retry "${denial.retry}", so the agent does not retry.`);
  show(`Calls that reached the help desk: ${upstream.callsSeen()}, from before the removal.`);

  console.log("\n5. The receipt.");
  show(JSON.stringify(await gateway.admin.getReceipt({ tenant: DEMO_TENANT, id: removal.id }), null, 2));

  console.log("\n6. The audit has both calls.");
  const { events } = await gateway.admin.audit({ tenant: DEMO_TENANT, query: { kind: "call" } });
  for (const { at, user, agent, server, tool, decision } of events
    .filter((event) => event.kind === "call")
    .toReversed()) {
    show([at, user, agent, server, tool, decision].join("  "));
  }

  await agent.close();
  await gateway.stop();
}
