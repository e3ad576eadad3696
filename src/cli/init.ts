import { existsSync, writeFileSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import { stringify } from "yaml";
import { parseConfig } from "../policy/config-check.ts";
import { SCHEMA_FILE, writeSchemaFile } from "./config-file.ts";
import { readDocument } from "./document.ts";
import { type Imported, importServers } from "./import-servers.ts";
import type { GatewayOptions } from "./options.ts";
import { columns, count, indent, report } from "./output.ts";
import { importedFile } from "./state-files.ts";
import { commandLine } from "./target.ts";
import { IS_INSTALLED } from "./wrangler.ts";

export type InitOptions = GatewayOptions & { from?: string; output: string };

const ABOUT_SERVERS = `# The MCP servers behind the gateway. Agents know their tools as server__tool.
#   example:
#     url: https://mcp.example.com/mcp
#     auth: { type: bearer, secret: example-token }   # then: callgate secrets set example-token
# For a server that each user signs in to, write auth: { type: oauth }`;

const ABOUT_GRANTS = `# Nothing is allowed without a grant. One that names only a server gives all of it to every caller.
# Narrow it with user, group, agent, scope, tool or when:
#   - { server: example, tool: [list_*, get_*], group: support }`;

function gather(pairs: string[], from: string | undefined): Imported {
  const imported = importServers(from === undefined ? {} : readDocument(from).value);
  if (from !== undefined && Object.keys(imported.servers).length + imported.notes.length === 0) {
    throw new Error(`${from} lists no servers under "mcpServers" or "servers".`);
  }
  for (const pair of pairs) {
    const [, name, url] = /^([^=:/]+)=(.+)$/.exec(pair) ?? [];
    if (!name || !url) throw new Error("Give each server as name=url, as in docs=https://mcp.example.com/mcp.");
    if (Object.hasOwn(imported.servers, name)) throw new Error(`Two servers are named ${name}. Rename one.`);
    imported.servers = { ...imported.servers, [name]: { url } };
  }
  return imported;
}

function configText(file: string, servers: Imported["servers"]): string {
  const grants = Object.keys(servers).map((server) => ({ server }));
  parseConfig({ servers, grants }, true);
  const schema = relative(dirname(resolve(file)), SCHEMA_FILE).replaceAll("\\", "/");
  if (!/\.ya?ml$/i.test(file)) return `${JSON.stringify({ $schema: schema, servers, grants }, null, 2)}\n`;
  const parts = [`${ABOUT_SERVERS}\n${stringify({ servers })}`, `${ABOUT_GRANTS}\n${stringify({ grants })}`];
  return [`# yaml-language-server: $schema=${schema}\n`, ...parts].join("\n");
}

export function init(pairs: string[], options: InitOptions): void {
  const { from, output, state } = options;
  if (existsSync(output)) throw new Error(`${output} exists already. Edit it, or choose another file with --output.`);
  const { servers, secrets, unset, notes } = gather(pairs, from);
  const text = configText(output, servers);
  const moved = Object.values(secrets).flatMap(Object.keys);
  if (moved.length > 0) importedFile.write(state, { ...importedFile.read(state), ...secrets });
  if (!IS_INSTALLED) writeSchemaFile();
  writeFileSync(output, text, { flag: "wx" });

  const names = Object.keys(servers);
  const apply = output === "callgate.yaml" ? ["apply"] : ["apply", output];
  report(options, { file: output, servers: names, secrets: moved, unset, notes }, [
    names.length === 0
      ? `Wrote ${output}. Add your servers to it.`
      : `Wrote ${output} with ${count(names.length, "server")}:`,
    ...indent(columns(Object.entries(servers).map(([name, { url }]) => [name, url]))),
    moved.length > 0 &&
      `${count(moved.length, "secret")} went to ${importedFile.path(state)}, for apply to send to the gateway. ` +
        `Once agents go through Callgate, delete these servers from ${from}: a token left there goes around it.`,
    ...notes,
    "",
    "Next:",
    `  ${commandLine(options, "dev")}    # leave it running`,
    `  ${commandLine(options, ...apply)}`,
    ...unset.map((name) => `  ${commandLine(options, "secrets", "set", name)}`),
  ]);
}
