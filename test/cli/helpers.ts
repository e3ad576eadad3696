import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCommand } from "../support/command.ts";
import { scratchFolder } from "../support/index.ts";

/** A folder to run the command in, aimed by the environment at a gateway and perhaps a tenant. */
export function terminal(gateway?: { url: string; token: string }, tenant?: string) {
  const cwd = scratchFolder();
  const env: Record<string, string> = {
    ...(gateway && { CALLGATE_URL: gateway.url, CALLGATE_ADMIN_TOKEN: gateway.token }),
    ...(tenant && { CALLGATE_TENANT: tenant }),
  };
  const run = (line: string | string[], input?: string) =>
    runCommand(typeof line === "string" ? line.split(" ") : line, { cwd, env, input });
  async function ok(line: string | string[], input?: string) {
    const { code, stdout, stderr } = await run(line, input);
    if (code !== 0) throw new Error(`${String(line)} exited with ${code}: ${stderr}${stdout}`);
    return stdout;
  }
  const json = async (line: string) => JSON.parse(await ok(`${line} --json`));
  const write = (name: string, text: string | Buffer) => writeFileSync(join(cwd, name), text);
  return { cwd, env, run, ok, json, write };
}
