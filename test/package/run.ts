// Installs Callgate outside the checkout, from a tarball and from git, and uses it as a new user would.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { PACKAGE_ROOT } from "../../src/cli/wrangler.ts";
import { scratchFolder, stopAll } from "../support/cleanup.ts";
import { followReadme } from "../support/readme.ts";

const run = (cwd: string, command: string, ...args: string[]) =>
  execFileSync(command, args, {
    cwd,
    encoding: "utf8",
    env: { ...process.env, WRANGLER_SEND_METRICS: "false", WRANGLER_HIDE_BANNER: "true" },
  });

/** Compiled with neither Node's types nor the Workers runtime's. */
const TYPED = `import { adminClient } from "callgate/client";
const admin = adminClient({ url: "", token: "" });
const receipt = await admin.revoke({ tenant: "acme", body: { server: "desk" } });
const preview = await admin.revoke({ tenant: "acme", body: { server: "desk" }, dryRun: true });
export const counts: number[] = [receipt.inFlight.cut, preview.running];
// @ts-expect-error
await admin.revoke({ tenant: "acme", body: { sever: "desk" } });
// @ts-expect-error
export const text: string = receipt.inFlight.cut;
`;

function pack() {
  const folder = scratchFolder();
  run(PACKAGE_ROOT, "npm", "pack", "--silent", "--pack-destination", folder);
  return join(folder, readdirSync(folder)[0]);
}

async function tryInstalling(source: string) {
  const project = scratchFolder();
  run(project, "npm", "init", "-y");
  run(project, "npm", "install", "--no-audit", "--no-fund", "--no-update-notifier", source);

  const transcript = await followReadme(project, join(project, "node_modules/.bin/callgate"));
  if (process.argv.includes("--verbose")) console.log(transcript);
  const [, schema] = /\$schema=(\S+)/.exec(readFileSync(join(project, "callgate.yaml"), "utf8"))!;
  assert.ok(JSON.parse(readFileSync(join(project, schema), "utf8")).properties.extends);

  writeFileSync(join(project, "typed.mts"), TYPED);
  const strictly = ["--strict", "--noEmit", "--module", "nodenext", "--types", "", "--skipLibCheck", "false"];
  run(project, join(PACKAGE_ROOT, "node_modules/.bin/tsc"), ...strictly, "typed.mts");

  const imported = 'import("callgate/client").then(({ guardClient }) => process.stdout.write(typeof guardClient))';
  assert.equal(run(project, process.execPath, "--eval", imported), "function");

  run(project, "node_modules/.bin/callgate", "deploy", "--dry-run");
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
