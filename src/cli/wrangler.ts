import { execFile } from "node:child_process";
import { findPackageJSON } from "node:module";
import { dirname, join } from "node:path";
import { promisify } from "node:util";

function packageFolder(specifier: string): string {
  const manifest = findPackageJSON(specifier, import.meta.url);
  if (manifest === undefined) throw new Error(`Cannot find the package of ${specifier}. Reinstall Callgate.`);
  return dirname(manifest);
}

/** The folder that holds wrangler.toml and the Worker's source: a checkout or an installed package. */
export const PACKAGE_ROOT: string = packageFolder(import.meta.url);

/** Runs the wrangler that Callgate depends on, and returns what it printed. A failure's message carries its stderr. */
export async function wrangler(args: string[]): Promise<string> {
  const command = join(packageFolder("wrangler"), "bin", "wrangler.js");
  const { stdout } = await promisify(execFile)(process.execPath, [command, ...args], {
    cwd: PACKAGE_ROOT,
    // The banner is what checks for updates.
    env: { ...process.env, WRANGLER_SEND_METRICS: "false", WRANGLER_HIDE_BANNER: "true" },
  });
  return stdout;
}
