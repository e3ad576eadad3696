// Installs Callgate outside the checkout, from a tarball and from git, and uses it as a new user would.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { PACKAGE_ROOT } from "../../src/cli/wrangler.ts";
import { scratchFolder, stopAll } from "../support/cleanup.ts";
import { startCommand } from "../support/command.ts";
import { connectAgent } from "../support/agent.ts";

const run = (cwd: string, command: string, ...args: string[]) =>
  execFileSync(command, args, {
    cwd,
    encoding: "utf8",
    env: { ...process.env, WRANGLER_SEND_METRICS: "false", WRANGLER_HIDE_BANNER: "true" },
  });

function pack() {
  const folder = scratchFolder();
  run(PACKAGE_ROOT, "npm", "pack", "--silent", "--pack-destination", folder);
  return join(folder, readdirSync(folder)[0]);
}

async function tryInstalling(source: string) {
  const project = scratchFolder();
  writeFileSync(join(project, "package.json"), "{}");
  run(project, "npm", "install", "--no-audit", "--no-fund", "--no-update-notifier", source);

  const dev = startCommand(["dev", "--demo", "--port", "0"], {
    cwd: project,
    program: join(project, "node_modules/.bin/callgate"),
  });
  const [, url, key] = /MCP URL +(\S+)\s+API key +(\S+)/.exec(await dev.printed("Ctrl-C"))!;
  const answer = await (await connectAgent(url, key)).call("desk__list_tickets");
  assert.match(answer.result.content[0].text, /printer/);
  assert.equal((await dev.stop()).code, 0);

  const imported = 'import("callgate/client").then(({ guardClient }) => process.stdout.write(typeof guardClient))';
  assert.equal(run(project, process.execPath, "--eval", imported), "function");

  const deploy = ["deploy", "--dry-run", "--cwd", "node_modules/callgate"];
  run(project, "node_modules/.bin/wrangler", ...deploy, "--outdir", join(project, "out"));
  assert.doesNotMatch(readFileSync(join(project, "out/index.js"), "utf8"), /React\.createElement/);
}

try {
  await tryInstalling(pack());
  console.log("ok  installed from npm pack");
  await tryInstalling(
    `git+${pathToFileURL(PACKAGE_ROOT).href}#${run(PACKAGE_ROOT, "git", "rev-parse", "HEAD").trim()}`,
  );
  console.log("ok  installed from git");
} finally {
  await stopAll();
}
