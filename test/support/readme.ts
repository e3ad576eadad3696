import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { PACKAGE_ROOT } from "../../src/cli/wrangler.ts";
import { connectAgent } from "./agent.ts";
import { startCommand, userEnvironment } from "./command.ts";
import { startUpstream } from "./upstream.ts";

export const readPage = (page: string) => readFileSync(join(PACKAGE_ROOT, page), "utf8");

export function fenced(text: string, ...languages: string[]) {
  const blocks = [...text.matchAll(/^```(\w+)\n(.*?)^```/gms)];
  return blocks.filter(([, language]) => languages.includes(language)).map(([, , code]) => code);
}

export async function shell(script: string, cwd: string, env = {}) {
  return (await promisify(execFile)("sh", ["-ec", script], { cwd, env: { ...userEnvironment(), ...env } })).stdout;
}

/**
 * Follows the README's "Your own servers" in a folder, with two upstreams on loopback in place of the public ones,
 * and an agent that connects with the printed settings before the revocation. `program` is the installed command.
 */
export async function followReadme(cwd: string, program?: string) {
  const [setUp, use] = fenced(readPage("README.md").split("## Your own servers")[1], "sh");
  const npx = program ? "" : `npx() { shift; "${process.execPath}" "${PACKAGE_ROOT}/src/cli/main.ts" "$@"; }\n`;
  const upstreams = [await startUpstream(), await startUpstream({ stateful: true })];
  const urls = upstreams.map(({ url }) => url);
  const [install, init, dev] = setUp.trim().split("\n");
  assert.match(`${install}\n${dev}`, /^npm init -y && npm install \S+\nnpx callgate dev$/);

  const printed = [await shell(npx + init.replaceAll(/https:\S+/g, () => urls.shift()!), cwd)];
  const gateway = startCommand(["dev", "--port", "0"], { cwd, program });
  printed.push(await gateway.printed("Ctrl-C"));
  const [before, after] = use.split(/^(?=npx callgate revoke)/m);
  const [connecting, key] = (await shell(`${npx}${before}printf '\\0%s' "$CALLGATE_KEY"`, cwd)).split("\0");
  const agent = await connectAgent(/"url": "(.*)"/.exec(connecting)![1], key);
  assert.ok(!(await agent.call("wiki__list_tickets")).result.isError);

  printed.push(connecting, await shell(npx + after, cwd));

  assert.equal((await agent.call("wiki__list_tickets")).result._meta["callgate/denial"].code, "revoked");
  assert.ok(!(await agent.call("docs__list_tickets")).result.isError);
  assert.deepEqual(
    upstreams.map(({ calls }) => calls.length),
    [1, 1],
  );
  printed.push(await shell(`${npx}npx callgate receipt`, cwd));
  assert.match(printed.at(-1)!, /server wiki.*Allowed since +0\nRefused since +1\n.*alice \(laptop\)/s);
  assert.equal((await gateway.stop()).code, 0);
  return printed.join("\n");
}
