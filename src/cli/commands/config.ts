import type { Command } from "commander";
import type { ApplyOptions } from "../apply.ts";
import type { InitOptions } from "../init.ts";
import { stateOption, templateOption, tenantCommand } from "../options.ts";
import { jsonLines, print, report } from "../output.ts";

// The readers and the config's checks are loaded when they are needed, so that a revocation does not wait for them.

export function addConfig(program: Command): void {
  program
    .command("init [name=url...]")
    .description("write a config file, with the servers that are named or imported")
    .option("--from <file>", "import the remote servers of an mcp.json, or of Claude's or VS Code's settings")
    .option("-o, --output <file>", "the file to write, as YAML or JSON", "callgate.yaml")
    .addOption(stateOption())
    .option("--json", "print the result as JSON")
    .action(async (pairs: string[], options: InitOptions) => (await import("../init.ts")).init(pairs, options));

  tenantCommand(program, "apply [file]", "make a config file the tenant's config, and show who gains and loses what")
    .option("--dry-run", "show the effect, and change nothing")
    .addOption(templateOption("apply it as this template, to all the tenants that extend it"))
    .action(async (file: string | undefined, options: ApplyOptions) =>
      (await import("../apply.ts")).apply(file, options),
    );

  program
    .command("check [file]")
    .description("check a config file without a gateway")
    .option("--template", "check it as a template")
    .option("--json", "print the result as JSON")
    .action(async (file: string | undefined, { template = false, json }: { template?: boolean; json?: boolean }) => {
      const { checkOffline, located, readConfig } = await import("../config-file.ts");
      const config = readConfig(file);
      const isWhole = await located(config, () => checkOffline(config, template));
      report({ json }, { file: config.file, valid: true, needsTemplate: !isWhole }, [
        `${config.file} is valid.`,
        !isWhole && "To check it against its template, run `callgate apply --dry-run`.",
      ]);
    });

  program
    .command("schema")
    .description("print the JSON Schema of a config file")
    .action(async () => print(jsonLines((await import("../config-file.ts")).configJsonSchema())));
}
