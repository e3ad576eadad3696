import type { Command } from "commander";
import { collect, futureTime, type GatewayOptions, tenantCommand } from "../options.ts";
import { note, report, table, who } from "../output.ts";
import { openTenant } from "../target.ts";
import { confirmation } from "../views.ts";

type CreateOptions = GatewayOptions & {
  user: string;
  agent?: string;
  group?: string[];
  scope?: string[];
  expires?: string;
};

async function list(options: GatewayOptions): Promise<void> {
  const { admin, tenant } = await openTenant(options);
  const answer = await admin.listKeys({ tenant });
  const rows = answer.keys.map((key) => [
    key.id,
    who(key),
    key.groups.join(",") || null,
    key.scopes.join(",") || null,
    key.expiresAt,
  ]);
  report(options, answer, table(["ID", "CALLER", "GROUPS", "SCOPES", "EXPIRES"], rows));
}

async function create(options: CreateOptions): Promise<void> {
  const { user, agent, group: groups, scope: scopes, expires: expiresAt } = options;
  const { admin, tenant } = await openTenant(options);
  const created = await admin.createKey({ tenant, body: { user, agent, groups, scopes, expiresAt } });
  note([`Made ${created.id} for ${who(created)}. The key is given only this once.`]);
  report(options, created, [created.key]);
}

async function remove(id: string, options: GatewayOptions): Promise<void> {
  const { admin, tenant } = await openTenant(options);
  const answer = await admin.deleteKey({ tenant, id });
  report(options, answer, [`Deleted ${id}.`, ...confirmation(answer)]);
}

export function addKeys(program: Command): void {
  const keys = program.command("keys").description("make, list and delete agents' API keys");
  tenantCommand(keys, "list", "list the keys", true).action(list);
  tenantCommand(keys, "create", "make a key, and print it alone, for $(...) to capture")
    .requiredOption("-u, --user <id>", "the user that it acts for")
    .option("--agent <id>", "the agent that holds it")
    .option("--group <name>", "a group of the user's; repeat for more", collect)
    .option("--scope <name>", "a scope; repeat for more", collect)
    .option("--expires <time>", "as in 90d or 2030-01-31T12:00:00Z", futureTime)
    .action(create);
  tenantCommand(keys, "delete <id>", "delete a key, and cut its running calls").action(remove);
}
