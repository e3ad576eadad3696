import { type Command, Option } from "commander";
import type { AdminInput } from "../../client/admin.ts";
import { futureTime, gatewayCommand, type GatewayOptions } from "../options.ts";
import { count, EXIT, jsonLines, note, print, report, table, working } from "../output.ts";
import { everyItem } from "../pages.ts";
import { namedTenant, openGateway } from "../target.ts";
import { confirmation } from "../views.ts";

type TokenOptions = GatewayOptions & Pick<AdminInput<"createToken">["body"], "role"> & { expires?: string };

async function listTenants(options: GatewayOptions): Promise<void> {
  const { admin } = openGateway(options);
  const pages = everyItem(
    (cursor) => admin.listTenants({ query: { cursor } }),
    (page) => page.tenants,
  );
  const tenants = await Array.fromAsync(pages);
  const rows = tenants.map(({ name, status, template, createdAt }) => [name, status, template, createdAt]);
  report(options, { tenants }, table(["NAME", "STATUS", "TEMPLATE", "MADE"], rows));
}

async function deleteTenant(tenant: string, options: GatewayOptions & { yes?: boolean }): Promise<void> {
  if (!options.yes)
    throw new Error(`This erases ${tenant} with its keys, secrets and audit. Add --yes if that is meant.`);
  const answer = await working("Deleting", openGateway(options).admin.deleteTenant({ tenant }));
  const isPending = answer.revision === null;
  if (isPending) process.exitCode = EXIT.unconfirmed;
  const outcome = isPending
    ? `NOT CONFIRMED: ${tenant} has not answered. The gateway keeps trying.`
    : `Deleted ${tenant}.`;
  report(options, answer, [outcome, ...confirmation(answer)]);
}

function addTenants(tenants: Command): void {
  gatewayCommand(tenants, "list", "list them", true).action(listTenants);
  gatewayCommand(tenants, "show <name>", "print a tenant's config").action(
    async (tenant: string, options: GatewayOptions) =>
      print(jsonLines(await openGateway(options).admin.getTenant({ tenant }))),
  );
  gatewayCommand(tenants, "delete <name>", "cut a tenant's calls, and erase its data and its audit")
    .option("--yes", "confirm it")
    .action(deleteTenant);
}

function addTemplates(templates: Command): void {
  gatewayCommand(templates, "list", "list them", true).action(async (options: GatewayOptions) => {
    const answer = await openGateway(options).admin.listTemplates();
    const rows = answer.templates.map(({ name, at, by, tenants }) => [
      name,
      `${tenants.confirmed} of ${tenants.total}`,
      at,
      by,
    ]);
    report(options, answer, table(["NAME", "TENANTS CONFIRMED", "CHANGED", "BY"], rows));
  });
  gatewayCommand(templates, "show <name>", "print a template").action(async (name: string, options: GatewayOptions) =>
    print(jsonLines(await openGateway(options).admin.getTemplate({ name }))),
  );
  gatewayCommand(templates, "status <name>", "show which tenants have its last change").action(
    async (name: string, options: GatewayOptions) => {
      const answer = await openGateway(options).admin.templateStatus({ name });
      report(options, answer, confirmation(answer));
    },
  );
  gatewayCommand(templates, "delete <name>", "delete one that no tenant extends").action(
    async (name: string, options: GatewayOptions) =>
      report(options, await openGateway(options).admin.deleteTemplate({ name }), [`Deleted ${name}.`]),
  );
}

function addTokens(tokens: Command): void {
  gatewayCommand(tokens, "list", "list them", true).action(async (options: GatewayOptions) => {
    const answer = await openGateway(options).admin.listTokens();
    const rows = answer.tokens.map(({ id, name, role, tenant, expiresAt }) => [id, name, role, tenant, expiresAt]);
    report(options, answer, table(["ID", "NAME", "ROLE", "TENANT", "EXPIRES"], rows));
  });
  gatewayCommand(tokens, "create <name>", "make one, and print it alone, for $(...) to capture")
    .addOption(new Option("--role <role>", "what it may do").choices(["read", "revoke", "admin"]).makeOptionMandatory())
    .option("-t, --tenant <name>", "the one tenant that it works for (default: CALLGATE_TENANT, else all)")
    .option("--expires <time>", "as in 90d or 2030-01-31T12:00:00Z", futureTime)
    .action(async (name: string, options: TokenOptions) => {
      const { role, expires: expiresAt } = options;
      const tenant = namedTenant(options);
      const created = await openGateway(options).admin.createToken({ body: { name, role, tenant, expiresAt } });
      note([
        `Made ${created.id} with the role ${role} for ${tenant ?? "every tenant"}. The token is given only this once.`,
      ]);
      report(options, created, [created.token]);
    });
  gatewayCommand(tokens, "delete <id-or-name>", "delete one").action(async (id: string, options: GatewayOptions) =>
    report(options, await openGateway(options).admin.deleteToken({ id }), [`Deleted ${id}.`]),
  );
}

async function reencrypt(options: GatewayOptions): Promise<void> {
  const answer = await working("Waiting for the tenants", openGateway(options).admin.reencrypt());
  if (answer.unreadable > 0) process.exitCode = EXIT.no;
  report(options, answer, [
    `Encrypted ${count(answer.resealed, "value")} again.`,
    ...confirmation(answer),
    answer.unreadable > 0 &&
      `${count(answer.unreadable, "value")} could be read under none of the keys. Check their spelling.`,
    answer.oldKeysNeeded ? "Keep the older keys, and run this again." : "The older keys are no longer needed.",
  ]);
}

export function addFleet(program: Command): void {
  addTenants(program.command("tenants").description("list, show and delete tenants"));
  addTemplates(
    program.command("templates").description("list, show and delete templates; `apply --template` writes one"),
  );
  addTokens(program.command("tokens").description("make, list and delete named admin tokens"));
  gatewayCommand(program, "reencrypt", "encrypt all that is stored under the first encryption key").action(reencrypt);
}
