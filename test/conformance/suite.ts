import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parse } from "yaml";

const SUITE = fileURLToPath(new URL(".", import.meta.resolve("@modelcontextprotocol/conformance/package.json")));

type Check = { id: string; status: string; errorMessage?: string; details?: unknown };
export type Scenario = { name: string; required: boolean; checks: Check[] };

/** Runs the official suite for one revision. A scenario that left no results has no checks. */
export async function runSuite(url: string, revision: string): Promise<Scenario[]> {
  const requirements = parse(await readFile(join(SUITE, "requirements", `${revision}.yaml`), "utf8"));
  const others = requirements.not_scored.filter(({ leg }) => leg === "server").map(({ scenario }) => scenario);
  const output = await mkdtemp(join(tmpdir(), "callgate-conformance-"));
  try {
    const args = [join(SUITE, "dist/index.js"), "server", "--url", url, "--requirements", revision, "-o", output];
    await once(spawn(process.execPath, args, { stdio: "ignore", timeout: 300_000 }), "exit");
    const folders = await readdir(output);
    return await Promise.all(
      [...requirements.server, ...others].map(async (name: string) => {
        const folder = folders.find((each) => new RegExp(`^server-${name}-\\d{4}-`).test(each));
        const checks = folder ? await readFile(join(output, folder, "checks.json"), "utf8") : "[]";
        return { name, required: !others.includes(name), checks: JSON.parse(checks) };
      }),
    );
  } finally {
    await rm(output, { recursive: true });
  }
}
