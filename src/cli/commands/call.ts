import type { Client } from "@modelcontextprotocol/client";
import type { Command } from "commander";
import { readRefusal } from "../../client/refusal.ts";
import { type GatewayOptions, jsonObject, tenantCommand } from "../options.ts";
import { EXIT, Failure, report, table, working } from "../output.ts";
import { commandLine, mcpUrl } from "../target.ts";

const DESCRIPTION_LENGTH = 80;

async function asAgent<T>(options: GatewayOptions, work: (agent: Client) => Promise<T>): Promise<T> {
  const key = process.env.CALLGATE_KEY?.trim();
  if (!key) {
    const create = commandLine(options, "keys", "create", "--user", "alice");
    throw new Failure(["This acts as an agent, and needs an agent's key:", `  export CALLGATE_KEY=$(${create})`]);
  }
  const [url, { connectAgent }] = await Promise.all([mcpUrl(options), import("../agent.ts")]);
  const agent = await connectAgent(url, key).catch((error: Error) => {
    if (!/\b401\b|unauthorized/i.test(`${error.name} ${error.message}`)) throw error;
    throw new Error(`${url} does not accept CALLGATE_KEY. \`callgate status\` says why.`);
  });
  return working("Waiting for the answer", work(agent)).finally(() => agent.close());
}

async function tools(options: GatewayOptions): Promise<void> {
  const { tools } = await asAgent(options, (agent) => agent.listTools());
  const rows = tools.map(({ name, description }) => [
    name,
    description?.trim().split("\n")[0]?.slice(0, DESCRIPTION_LENGTH),
  ]);
  report(options, { tools }, table(["TOOL", "DESCRIPTION"], rows));
}

async function call(name: string, args: Record<string, unknown> | undefined, options: GatewayOptions): Promise<void> {
  const result = await asAgent(options, (agent) =>
    agent.callTool({ name, arguments: args ?? {} }).catch((error: unknown) => {
      const refused = readRefusal(error, name);
      if (!refused) throw error;
      return { ...refused.result, _meta: { "callgate/denial": refused.denial } };
    }),
  );
  const denial = readRefusal(result, name)?.denial;
  if (result.isError) process.exitCode = EXIT.no;
  report(options, result, [
    ...result.content.flatMap((block) => (block.type === "text" ? block.text.split(/\r?\n/) : [`[${block.type}]`])),
    denial && `Refused: ${denial.code}, retry: ${denial.retry}, reached the server: ${denial.reached}`,
  ]);
}

export function addCall(program: Command): void {
  tenantCommand(program, "tools", "list tools as the agent whose key is in CALLGATE_KEY").action(tools);
  tenantCommand(program, "call", "call a tool as that agent")
    .argument("<tool>", "as server__tool")
    .argument("[arguments]", "a JSON object", jsonObject)
    .action(call);
}
