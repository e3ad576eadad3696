import { existsSync, globSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { Ajv } from "ajv";
import type { Command } from "commander";
import { parse as parseJsonc } from "jsonc-parser";
import { expect, test } from "vitest";
import { parse as parseYaml } from "yaml";
import { configJsonSchema } from "../src/cli/config-file.ts";
import { makeProgram } from "../src/cli/program.ts";
import { PACKAGE_ROOT } from "../src/cli/wrangler.ts";
import { adminClient } from "../src/client/index.ts";
import * as limits from "../src/policy/limits.ts";
import { checkTemplate, resolveConfig, tenantDocumentSchema } from "../src/policy/template.ts";
import { startCommand } from "./support/command.ts";
import { connectAgent, scratchFolder, sharedGateway, startUpstream } from "./support/index.ts";
import { fenced, followReadme, readPage, shell } from "./support/readme.ts";

const PAGES = ["README.md", ...globSync("docs/*.md", { cwd: PACKAGE_ROOT })];

test("the README's first revocation gets the refusal that it shows", async () => {
  const cwd = scratchFolder();
  const readme = readPage("README.md");
  const [, url, key] = /MCP URL +(\S+)\s+API key +(\S+)/.exec(
    await startCommand(["dev", "--demo", "--port", "0"], { cwd }).printed("Ctrl-C"),
  )!;
  const agent = await connectAgent(url, key);
  expect(await agent.call("desk__close_ticket", { id: 1 })).toSucceed();

  await shell(`"${PACKAGE_ROOT}"${/^\.(\/run callgate revoke .*)/m.exec(readme)![1]}`, cwd);

  const { result } = await agent.call("desk__close_ticket", { id: 2 });
  expect(fenced(readme, "text")).toContain(`${result.content[0].text}\n`);
}, 120_000);

test("the README's steps put two servers behind the gateway, and revoke one", async () => {
  expect(await followReadme(scratchFolder())).toMatch(/docs +ok.*wiki +ok.*wiki__close_ticket.*Revoked in/s);
}, 120_000);

test("every config in the docs is valid, also by the JSON Schema", () => {
  const fits = new Ajv({ validateFormats: false, strict: false }).compile(configJsonSchema());
  const configs = PAGES.flatMap((page) => [
    ...fenced(readPage(page), "yaml").map((code) => parseYaml(code)),
    ...fenced(readPage(page), "json", "jsonc").map((code) => parseJsonc(code)),
  ]).filter((value) => Object.keys(value ?? {}).some((key) => key in tenantDocumentSchema.shape));
  const template = configs.find((config) => config.vars && !config.extends);

  expect(configs.length).toBeGreaterThan(5);
  for (const config of configs) {
    if (config === template) checkTemplate({ document: config, secrets: [] }, false);
    else resolveConfig(config, config.extends && { document: template, secrets: [] }, false);
    expect(fits(config), JSON.stringify([config, fits.errors])).toBe(true);
  }
  expect(fits({ grants: [{ server: "desk", tools: "a" }] })).toBe(false);
});

test("every callgate command in the docs' examples is understood", async () => {
  const lines = PAGES.flatMap((page) => fenced(readPage(page), "sh")).flatMap((code) =>
    Array.from(code.matchAll(/(?:^|npx |run |\()callgate ([^<>|)#\n]*)/gm), ([, line]) => line),
  );
  expect(lines.length).toBeGreaterThan(10);
  const understood: string[] = [];
  for (const line of lines) {
    const disarm = (command: Command) => {
      command.exitOverride();
      if (command.commands.length > 0) command.commands.forEach(disarm);
      else command.action(() => void understood.push(line));
    };
    const program = makeProgram();
    disarm(program);
    const words = line.match(/'[^']*'|"[^"]*"|\S+/g)!.map((word) => word.replace(/^(['"])(.*)\1$/, "$2"));
    await program.parseAsync(words, { from: "user" });
  }
  expect(understood).toEqual(lines);
});

test("the API's page has every request with its role, and its examples run", async () => {
  const [gateway, upstream] = await Promise.all([sharedGateway(), startUpstream()]);
  const page = readPage("docs/api.md");
  const { paths }: any = await adminClient(gateway).openApi();
  const described = Object.entries<any>(paths).flatMap(([path, methods]) =>
    Object.entries<any>(methods).map(([method, { operationId, security }]) => {
      const short = path.replace("/admin/tenants/{tenant}", "T").replace("/admin/templates/{name}", "P");
      return `${method.toUpperCase()} ${short} ${operationId} ${security[0].adminToken[0]}`;
    }),
  );
  const rows = Array.from(page.matchAll(/^\| `([A-Z]+ \S+)` +\| `(\w+)` +\| (\w+)/gm), (row) => row.slice(1).join(" "));
  expect(rows.toSorted()).toEqual(described.toSorted());

  const acme = gateway.tenant("acme");
  await acme.configure({ servers: { stripe: { url: upstream.url } }, grants: [{ server: "stripe" }] });
  await acme.key();
  const env = { CALLGATE_URL: gateway.url, CALLGATE_ADMIN_TOKEN: gateway.token };
  const client = pathToFileURL(join(PACKAGE_ROOT, "src/client/index.ts")).href;
  const EXAMPLE = fenced(page, "js")[0].replace("callgate/client", client);
  const { id } = JSON.parse(await shell(fenced(page, "sh")[0], scratchFolder(), env));
  const node = `"${process.execPath}" --input-type=module --eval "$EXAMPLE"`;
  expect(await shell(node, scratchFolder(), { ...env, EXAMPLE, FORCE_COLOR: "0" })).toBe(`${id} 0\n`);
});

test("every link in the docs leads to a file and a heading", () => {
  const anchorsOf = (page: string) =>
    Array.from(readPage(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
      title
        .toLowerCase()
        .replaceAll(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = PAGES.flatMap((page) =>
    [...readPage(page).matchAll(/\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)/g)].flatMap(([link, file, anchor]) => {
      const target = file ? join(dirname(page), file) : page;
      const leads = existsSync(join(PACKAGE_ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor));
      return leads ? [] : [`${page}: ${link}`];
    }),
  );
  expect(broken).toEqual([]);
});

test("the page of limits has each limit, with its value", () => {
  // These size a cache or a step of work, and nothing is refused past them.
  const inner = /^(charactersPerStep|cached\w+|scanRows|tenantsPerStep|lanes|purgesPerStep)$/;
  const units = { KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, GB: 1e9 };
  const rows = readPage("docs/limits.md").matchAll(/\| `(\w+)` \| ([\d,]+) ?(\w*) \|/g);
  const documented = rows.map(([, name, digits, unit]) => [
    name,
    Number(digits.replaceAll(",", "")) * (units[unit] ?? 1),
  ]);
  const named = Object.entries(limits).flatMap(([group, values]) =>
    group.endsWith("LIMITS") ? Object.entries(values) : [],
  );
  expect(Object.fromEntries(documented)).toEqual(Object.fromEntries(named.filter(([name]) => !inner.test(name))));
});
