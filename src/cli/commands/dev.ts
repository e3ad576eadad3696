import { resolve } from "node:path";
import { InvalidArgumentError, type Command } from "commander";
import { stateOption } from "../options.ts";

export type DevOptions = { port: number; state: string; demo?: boolean; verbose?: boolean };

export function addDev(program: Command): void {
  program
    .command("dev")
    .description("serve the production bundle on 127.0.0.1, with its state on disk")
    .option("-p, --port <number>", "the port, or 0 for a free one", parsePort, 8787)
    .addOption(stateOption())
    .option("--demo", 'add a "demo" tenant, and start a small upstream for it')
    .option("--verbose", "print all of the Worker's log, not only its errors")
    .addHelpText("after", "\nCALLGATE_ADMIN_TOKEN and CALLGATE_ENCRYPTION_KEY are used if set, and generated if not.")
    .action(async (options: DevOptions) => {
      // Miniflare takes half a second to load, which the other commands should not pay.
      const { serveLocally } = await import("../dev-server.ts");
      await serveLocally({ ...options, state: resolve(options.state) });
    });
}

function parsePort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError("Use a number from 0 to 65535.");
  return Number(text);
}
