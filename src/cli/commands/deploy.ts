import type { Command } from "commander";
import type { DeployOptions } from "../deploy.ts";
import { stateOption } from "../options.ts";

export function addDeploy(program: Command): void {
  program
    .command("deploy")
    .description("deploy or upgrade the gateway on Cloudflare, with wrangler")
    .option("--name <name>", "the Worker's name, remembered for later runs (default: callgate)")
    .option("--domain <host>", "a custom domain in one of the account's zones, remembered too")
    .option("--take-domain", "use a new --domain without being asked, even if something else serves it")
    .option("--dry-run", "build the Worker, and contact nobody")
    .addOption(stateOption())
    .option("--json", "print the result as JSON")
    .addHelpText("after", "\nFirst run `npx wrangler login`, or set CLOUDFLARE_API_TOKEN.")
    .action(async (options: DeployOptions) => (await import("../deploy.ts")).deploy(options));
}
