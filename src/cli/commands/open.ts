import { spawn } from "node:child_process";
import type { Command } from "commander";
import { type GatewayOptions, tenantCommand } from "../options.ts";
import { note, report } from "../output.ts";
import { namedTenant, openGateway, openTenant } from "../target.ts";

type Options = GatewayOptions & { user?: string; print?: boolean };

/** None goes through a shell. */
const OPENERS: Partial<Record<NodeJS.Platform, string>> = { darwin: "open", win32: "explorer" };

async function open(options: Options): Promise<void> {
  const { admin, url } = openGateway(options);
  const { user } = options;
  const link = await (user === undefined
    ? admin.consoleLink({ body: { tenant: namedTenant(options) } })
    : admin.createUserLink({ tenant: (await openTenant(options)).tenant, user }));
  note([`This link signs in whoever opens it, once, until ${link.expiresAt}.`]);
  report(options, link, [link.url]);
  if (options.print || options.json || !process.stdout.isTTY || !link.url.startsWith(`${url}/`)) return;
  spawn(OPENERS[process.platform] ?? "xdg-open", [link.url], { detached: true, stdio: "ignore" })
    .on("error", () => note(["No browser could be started. Open the link yourself."]))
    .unref();
}

export function addOpen(program: Command): void {
  tenantCommand(program, "open", "open the console in a browser, signed in")
    .option("-u, --user <id>", "open this user's own page instead")
    .option("--print", "only print the link")
    .action(open);
}
