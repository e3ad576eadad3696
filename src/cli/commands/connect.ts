import { Argument, type Command } from "commander";
import { type GatewayOptions, tenantCommand } from "../options.ts";
import { indent, jsonLines, note, quote, report } from "../output.ts";
import { commandLine, mcpUrl } from "../target.ts";

type Options = GatewayOptions & { server?: string; signIn?: boolean };
type Client = keyof ReturnType<typeof settingsFor>;

const PLACES = {
  "claude-code": "Claude Code, in .mcp.json",
  cursor: "Cursor, in .cursor/mcp.json",
  vscode: "VS Code, in .vscode/mcp.json",
};

/** Each names the key as that client's own variable, so that the file can be shared. */
function settingsFor(name: string, url: string, signIn: boolean): Record<keyof typeof PLACES, object> {
  const withKey = (variable: string): object =>
    signIn ? { url } : { url, headers: { Authorization: `Bearer \${${variable}}` } };
  const prompt = { type: "promptString", id: "callgate-key", description: "Callgate API key", password: true };
  return {
    "claude-code": { mcpServers: { [name]: { type: "http", ...withKey("CALLGATE_KEY") } } },
    cursor: { mcpServers: { [name]: withKey("env:CALLGATE_KEY") } },
    vscode: {
      ...(!signIn && { inputs: [prompt] }),
      servers: { [name]: { type: "http", ...withKey("input:callgate-key") } },
    },
  };
}

async function connect(client: Client | undefined, options: Options): Promise<void> {
  const { server, signIn = false } = options;
  const url = await mcpUrl(options, server);
  const name = server ?? "callgate";
  const settings = settingsFor(name, url, signIn);
  const add = ["claude", "mcp", "add", "--scope", "project", "--transport", "http", name, url].map(quote).join(" ");
  const all = (Object.keys(PLACES) as Client[]).flatMap((each) => [
    `${PLACES[each]}:`,
    ...indent(jsonLines(settings[each])),
    "",
  ]);
  const header = signIn ? "" : " --header 'Authorization: Bearer ${CALLGATE_KEY}'";
  if (client) report(options, settings[client], jsonLines(settings[client]));
  else report(options, { url, ...settings }, [...all, "Or for Claude Code, in one command:", `  ${add}${header}`]);
  if (signIn || process.env.CALLGATE_KEY) return;
  note(["", "Start the client with a key in its environment:"]);
  note([`  export CALLGATE_KEY=$(${commandLine(options, "keys", "create", "--user", "alice")})`]);
}

export function addConnect(program: Command): void {
  tenantCommand(program, "connect", "print the settings that point an MCP client at the gateway")
    .addArgument(new Argument("[client]", "print this client's file alone").choices(Object.keys(PLACES)))
    .option("--server <name>", "one server, under its own tool names")
    .option("--sign-in", "use no key: the client signs its user in, for a tenant that has an issuer")
    .action(connect);
}
