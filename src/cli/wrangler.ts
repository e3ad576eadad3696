import { execFile, spawnSync } from "node:child_process";
import { findPackageJSON } from "node:module";
import { dirname, join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { Failure } from "./output.ts";

function packageFolder(specifier: string): string {
  const manifest = findPackageJSON(specifier, import.meta.url);
  if (manifest === undefined) throw new Error(`Cannot find the package of ${specifier}. Reinstall Callgate.`);
  return dirname(manifest);
}

/** The folder that holds wrangler.toml and the Worker's source: a checkout or an installed package. */
export const PACKAGE_ROOT: string = packageFolder(import.meta.url);

/** An installed package comes with all that is built, and its folder may be read-only. */
export const IS_INSTALLED: boolean = !import.meta.filename.endsWith(".ts");

export class WranglerError extends Failure {}

export type WranglerOptions = {
  cwd?: string;
  env?: Record<string, string>;
  /** Gives wrangler the terminal. Without one, it answers its own questions, some with a yes. */
  mayAsk?: boolean;
};

/** Runs the wrangler that Callgate depends on, or the script in CALLGATE_WRANGLER, and returns what it printed. */
export function wrangler(args: string[], { cwd = PACKAGE_ROOT, env, mayAsk }: WranglerOptions = {}): Promise<string> {
  const script = process.env.CALLGATE_WRANGLER || join(packageFolder("wrangler"), "bin", "wrangler.js");
  // The banner is what checks for updates.
  const quiet = { WRANGLER_SEND_METRICS: "false", WRANGLER_HIDE_BANNER: "true", WRANGLER_LOG: "log" };
  const options = { cwd, env: { ...process.env, ...quiet, ...env } };
  return new Promise((resolve, reject) => {
    if (mayAsk) {
      const { status } = spawnSync(process.execPath, [script, ...args], { ...options, stdio: "inherit" });
      return status === 0 ? resolve("") : reject(new WranglerError([`wrangler ${args[0]} failed.`]));
    }
    execFile(process.execPath, [script, ...args], options, (error, stdout, stderr) => {
      if (!error) return resolve(stripVTControlCharacters(stdout));
      const said = stripVTControlCharacters(stderr || stdout || error.message);
      reject(new WranglerError([`wrangler ${args[0]} failed:`, ...said.trim().split("\n")]));
    }).stdin?.end();
  });
}
