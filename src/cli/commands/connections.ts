import type { Command } from "commander";
import { type GatewayOptions, tenantCommand } from "../options.ts";
import { report, table } from "../output.ts";
import { openTenant } from "../target.ts";
import { receiptLines } from "../views.ts";

type Options = GatewayOptions & { user: string; force?: boolean };

async function list(options: Options): Promise<void> {
  const { admin, tenant } = await openTenant(options);
  const answer = await admin.listConnections({ tenant, user: options.user });
  const rows = answer.connections.map((each) => [each.server, each.ban ? "revoked" : each.status, each.connectedAt]);
  report(options, answer, table(["SERVER", "STATUS", "CONNECTED"], rows));
}

async function link(server: string, options: Options): Promise<void> {
  const { admin, tenant } = await openTenant(options);
  const answer = await admin.createConnectLink({ tenant, user: options.user, server });
  report(options, answer, [answer.url]);
}

async function remove(server: string, options: Options): Promise<void> {
  const { admin, tenant } = await openTenant(options);
  // Remove takes any name, since a platform knows its users before the tenant does. A typed one may be a typo.
  const { connections } = await admin.listConnections({ tenant, user: options.user });
  const isKnown = options.force || connections.some(({ connectedAt }) => connectedAt);
  if (!isKnown) await admin.revoke({ tenant, body: { user: options.user }, dryRun: true });
  const receipt = await admin.removeConnection({ tenant, user: options.user, server });
  report(options, receipt, receiptLines(receipt));
}

export function addConnections(program: Command): void {
  const connections = program.command("connections").description("list, connect and remove a user's servers");
  tenantCommand(connections, "list", "list them", true).action(list);
  tenantCommand(connections, "link <server>", "print a single-use link that connects or restores one").action(link);
  tenantCommand(connections, "remove <server>", "remove one as the user would, with their tokens")
    .option("--force", "accept a user whom the tenant has never seen")
    .action(remove);
  for (const command of connections.commands) command.requiredOption("-u, --user <id>", "the user");
}
