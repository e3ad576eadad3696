#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { addDemo } from "./commands/demo.ts";
import { addDev } from "./commands/dev.ts";
import { PACKAGE_ROOT } from "./wrangler.ts";

const { version, description } = JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8")) as {
  version: string;
  description: string;
};

const program = new Command("callgate")
  .description(description)
  .version(version)
  .showHelpAfterError("Add --help for usage.");

for (const add of [addDev, addDemo]) add(program);

try {
  await program.parseAsync();
} catch (error) {
  console.error(`error: ${error instanceof Error ? error.message : String(error)}`);
  // A failed command may have left a server listening, which would keep the process alive.
  process.exit(1);
}
