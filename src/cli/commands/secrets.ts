import type { Command } from "commander";
import { type GatewayOptions, templateOption, tenantCommand } from "../options.ts";
import { report, table, working } from "../output.ts";
import { readSecret } from "../secret-input.ts";
import { openGateway, openTenant } from "../target.ts";
import { confirmation } from "../views.ts";

type Options = GatewayOptions & { template?: string };

async function list(options: Options): Promise<void> {
  const { admin } = openGateway(options);
  const { secrets } = await (options.template === undefined
    ? admin.listSecrets({ tenant: (await openTenant(options)).tenant })
    : admin.templateStatus({ name: options.template }));
  const rows = secrets.map(({ name, updatedAt }) => [name, updatedAt]);
  report(options, { secrets }, table(["NAME", "SET"], rows));
}

async function set(name: string, options: Options, command: Command): Promise<void> {
  // The parser's own complaint would repeat the value.
  if (command.args.length > 1 || name.includes("=")) {
    throw new Error(
      "A value is not taken as an argument, where others could read it. Pipe it in, or type it when asked.",
    );
  }
  const { admin } = openGateway(options);
  const owner = options.template ?? (await openTenant(options)).tenant;
  const body = { value: await readSecret(name) };
  const putting =
    options.template === undefined
      ? admin.putSecret({ tenant: owner, name, body })
      : admin.putTemplateSecret({ name: owner, secret: name, body });
  const answer = await working("Trying it on its servers", putting);
  report(options, answer, [`Set ${name}.`, ...confirmation(answer)]);
}

async function remove(name: string, options: Options): Promise<void> {
  const { admin } = openGateway(options);
  const answer = await (options.template === undefined
    ? admin.deleteSecret({ tenant: (await openTenant(options)).tenant, name })
    : admin.deleteTemplateSecret({ name: options.template, secret: name }));
  report(options, answer, [`Deleted ${name}.`, ...confirmation(answer)]);
}

export function addSecrets(program: Command): void {
  const secrets = program.command("secrets").description("set, list and delete the credentials that a config names");
  tenantCommand(secrets, "list", "list the names; values cannot be read", true).action(list);
  tenantCommand(secrets, "set <name>", "set one from standard input, or at a hidden prompt")
    .allowExcessArguments()
    .action(set);
  tenantCommand(secrets, "delete <name>", "delete one").action(remove);
  for (const command of secrets.commands) command.addOption(templateOption("a template's, which its tenants share"));
}
