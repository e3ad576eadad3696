import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { checkOffline, located, readConfig } from "../../src/cli/config-file.ts";
import { importServers } from "../../src/cli/import-servers.ts";
import { scratchFolder } from "../support/index.ts";

async function read(name: string, text: string | Buffer) {
  const file = join(scratchFolder(), name);
  writeFileSync(file, text);
  const config = readConfig(file);
  await located(config, () => checkOffline(config, false));
  return config.value;
}

const url = "https://mcp.example.com/mcp";
const SERVERS = `servers:\n  desk:\n    url: ${url}\n`;
const CONFIG = { servers: { desk: { url } }, grants: [{ server: "desk", user: "no" }] };

test.each([
  ["a.yaml", `\ufeff---\n${SERVERS}grants:\n- server: desk # all of it\n  user: no`.replaceAll("\n", "\r\n")],
  ["a.YML", JSON.stringify(CONFIG)],
  ["a.json", `\ufeff// Ours\n${JSON.stringify(CONFIG, null, "\t").replace('"no"', '"no", /* yes */')}`],
])("%s reads the same however it was saved", async (name, text) => {
  expect(await read(name, text)).toEqual(CONFIG);
});

test.each([
  [
    "a.yaml",
    `${SERVERS}grants:\n  - server: desk\n    tools: [a]`,
    'a.yaml:6:5: grants[0].tools: This key is not known here. Did you mean "tool"?',
  ],
  [
    "a.yaml",
    `${SERVERS}grants:\n  - server: dsek`,
    'a.yaml:5:5: grants[0].server: "dsek" matches nothing known here. Nearest: "desk"',
  ],
  ["a.yaml", `${SERVERS}grants:\n  - user: alice`, "a.yaml:5:5: grants[0].server: This is missing"],
  ["a.yaml", `${SERVERS}grants:\n  - server: desk\n    user:`, "a.yaml:6:5: grants[0].user: This has no value"],
  ["a.yaml", `${SERVERS}grants:\n  - { server: desk, user: 007 }`, "Put it in quotes"],
  [
    "a.yaml",
    `${SERVERS}grants:\n  - server: desk\n    tool: *_ticket`,
    "a.yaml:6:11: Put a value that starts with * in quotes",
  ],
  ["a.yaml", `${SERVERS}grants:\n  - server: desk\n    when: !has(args.x) || true`, "starts with ! in quotes"],
  ["a.yaml", `${SERVERS}approvals:\n  - user: “alice”`, "a.yaml:5:11: These quotes are curly"],
  ["a.yaml", `${SERVERS}servers: {}`, "a.yaml:4:1: This key is given twice"],
  ["a.yaml", "servers:\n\tdesk: {}", "a.yaml:2:1: Indent with spaces"],
  ["a.yaml", SERVERS.replace("  desk", "\u00a0 desk"), "a.yaml:2:1: This is a no-break space"],
  ["a.yaml", "extends: base\nvars:\n  org: 12345678901234567890", "a.yaml:3:8: YAML reads 12345678901234567890 as"],
  ["a.json", '{ "extends": "base",\n"vars": { "org": 12345678901234567890 } }', "a.json:2:18: This number"],
  ["a.yaml", SERVERS.replace("url: ", "url:\u00a0"), "a.yaml:3:9: This is a no-break space"],
  ["a.json", "```json\n{}\n```", "a.json:1:1: This is a Markdown fence"],
  ["a.yaml", "# nothing yet\n", "a.yaml is empty"],
  ["a.yaml", Buffer.from(`\ufeff${SERVERS}`, "utf16le"), "is not UTF-8"],
  ["a.json", '{\n"grants": [],\n"grants": []}', "a.json:3:1: This key is given twice"],
  ["a.json", '{\n"grants": []\n"servers": {}}', "a.json:3:1: A comma is missing"],
  ["a.json", '{\n"servers": {\n"a": {"url": "http://example.com"}}}', "a.json:3:7: servers.a.url: Use https"],
  ["a.json", '{"grants": [{"server": "a", "__proto__": {}}]}', "This name is reserved"],
])("a mistake is named with its place and its fix: %#", async (name, text, message) => {
  await expect(read(name, text)).rejects.toThrow(message);
});

test("the clients' formats are imported, with every header's value kept out of the servers", () => {
  const bridge = ["-y", "mcp-remote@latest", `${url}/b`, "--header", "Authorization:${AUTH}"];
  const { servers, secrets, unset, notes } = importServers({
    mcpServers: {
      "My Desk": { url, headers: { "X-Api-Key": "one", Accept: "application/json" } },
      bridged: { command: "npx", args: bridge, env: { AUTH: "Bearer two" } },
      inUrl: { url: `${url}?api_key=three` },
      old: { type: "sse", url },
      off: { url, disabled: true },
    },
    projects: { "/home/alice": { mcpServers: { bridged: { type: "http", url: `${url}/c` } } } },
    mcp: { servers: { code: { url: `${url}/d`, headers: { Authorization: "Bearer ${input:token}" } } } },
  });

  expect(servers).toEqual({
    "My-Desk": { url, auth: { type: "headers", headers: { "X-Api-Key": { secret: "My-Desk-x-api-key" } } } },
    bridged: { url: `${url}/b`, auth: { type: "bearer", secret: "bridged-token" } },
    "bridged-2": { url: `${url}/c` },
    code: { url: `${url}/d`, auth: { type: "bearer", secret: "code-token" } },
  });
  expect(secrets).toEqual({ [url]: { "My-Desk-x-api-key": "one" }, [`${url}/b`]: { "bridged-token": "two" } });
  expect(unset).toEqual(["code-token"]);
  expect(notes.join("\n")).toMatch(/"inUrl" .*token in its URL.*"old" .*SSE.*"off" .*switched off/s);
  expect(notes.join("\n")).not.toContain("three");
});
