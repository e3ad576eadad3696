import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../src/cli/wrangler.ts";
import { onStop } from "./cleanup.ts";

type Options = { cwd?: string; env?: Record<string, string>; input?: string; program?: string };

const MAIN = join(PACKAGE_ROOT, "src/cli/main.ts");

/** Without the developer's own CALLGATE_ variables, which could aim a test at a real gateway. */
export const userEnvironment = () =>
  Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("CALLGATE_")));

/** Starts the `callgate` command. `output` grows as it prints. */
export function startCommand(args: string[], { cwd, env, input = "", program = MAIN }: Options = {}) {
  const child = spawn(process.execPath, [program, ...args], {
    cwd,
    env: { ...userEnvironment(), ...env },
  });
  const output = { stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text));
  child.stdin.end(input);
  const exited = once(child, "close").then(([code]) => ({ code, ...output }));

  function stop(signal: NodeJS.Signals = "SIGTERM") {
    child.kill(signal);
    return exited;
  }
  onStop(stop);

  /** Resolves with stdout once it holds `text`, and rejects if the command ends first. */
  const printed = (text: string) =>
    new Promise<string>((resolve, reject) => {
      const look = () => output.stdout.includes(text) && resolve(output.stdout);
      look();
      child.stdout.on("data", look);
      void exited.then(({ stderr }) => reject(new Error(`The command ended without printing "${text}": ${stderr}`)));
    });

  return { output, exited, stop, printed };
}

export const runCommand = (args: string[], options?: Options) => startCommand(args, options).exited;
