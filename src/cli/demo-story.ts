import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client, StreamableHTTPClientTransport, type CallToolResult } from "@modelcontextprotocol/client";
import { readRefusal } from "../client/refusal.ts";
import type { CallEvent } from "../policy/events.ts";
import { read, send } from "./admin-request.ts";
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
  const agent = new Client({ name: "support-bot", version: "1.0.0" }, { versionNegotiation: { mode: "auto" } });
  const requestInit = { headers: { authorization: `Bearer ${key}` } };
  await agent.connect(new StreamableHTTPClientTransport(new URL(DEMO_MCP, gateway.url), { requestInit }));
  show((await agent.listTools()).tools.map(({ name }) => name).join(", "));

  console.log("\n2. A call works.");
  await closeTicket(agent, 1);
  if (upstream.callsSeen() !== 1) throw new Error("The first call did not reach the help desk.");

  console.log("\n3. Alice removes the help desk connector.");
  const alice = { url: gateway.url, token: key };
  const removal = await read<{ id: string; revision: number }>(send(alice, "DELETE", `${DEMO_CONNECTIONS}/desk`));
  show(`DELETE ${DEMO_CONNECTIONS}/desk, acknowledged at revision ${removal.revision}`);

  console.log("\n4. The agent still has the tool in its list, and calls it on the same connection.");
  const denial = readRefusal(await closeTicket(agent, 2), TOOL)?.denial;
  if (denial?.retry !== "never" || upstream.callsSeen() !== 1) throw new Error("The stale call was not refused.");
  show(`The refusal says code "${denial.code}" and retry "${denial.retry}", so the agent does not retry.`);
  show(`Calls that reached the help desk: ${upstream.callsSeen()}, from before the removal.`);

  console.log("\n5. The receipt.");
  show(JSON.stringify(await read(send(gateway, "GET", `${DEMO_TENANT}/revocations/${removal.id}`)), null, 2));

  console.log("\n6. The audit has both calls.");
  const { events } = await read<{ events: CallEvent[] }>(send(gateway, "GET", `${DEMO_TENANT}/audit?kind=call`));
  for (const { at, user, agent, server, tool, decision } of events.toReversed()) {
    show([at, user, agent, server, tool, decision].join("  "));
  }

  await agent.close();
  await gateway.stop();
}
