import { type Command, Option } from "commander";
import { AdminError, type AdminInput, type AdminPreview } from "../../client/admin.ts";
import { type FleetOptions, fleetOption, futureTime, pastTime, tenantCommand } from "../options.ts";
import { count, Failure, indent, type Line, report, table, who, working } from "../output.ts";
import { everyItem } from "../pages.ts";
import { commandLine, openGateway, openTenant } from "../target.ts";
import { confirmation, type Receipt, receiptLines, selectorText } from "../views.ts";

type Revocation = AdminInput<"revoke">["body"];
type RevokeOptions = FleetOptions & Omit<Revocation, "tool" | "expiresAt"> & { expires?: string; dryRun?: boolean };
type Status = NonNullable<AdminInput<"listRevocations">["query"]>["status"];

function revocationOf(names: string[], options: RevokeOptions): Revocation {
  const { url: _, local: _l, remote: _r, state: _s, json: _j, tenant: _t, fleet: _f, dryRun: _d, ...terms } = options;
  const { expires, ...rest } = terms;
  const revocation = { ...rest, expiresAt: expires };
  const [first] = names;
  if (first === undefined) return revocation;
  if (options.server !== undefined || names.every((name) => name.includes("__"))) {
    return { ...revocation, tool: names.length === 1 ? first : names };
  }
  if (names.length > 1) throw new Error("Name one server, or any number of tools as server__tool.");
  return { ...revocation, server: first };
}

function previewLines(preview: AdminPreview<"revoke"> | AdminPreview<"revokeFleet">): Line[] {
  const { target, tools, callers, running } = preview;
  const tenants = "tenants" in preview ? preview.tenants : undefined;
  return [
    `This would revoke: ${selectorText(target)}`,
    ...indent([
      `Tools: ${[...new Set(tools.map(({ server, tool }) => `${server}__${tool}`))].join(", ") || "none known"}`,
      `Callers: ${typeof callers === "number" ? callers : callers.map(who).join(", ") || "none known"}`,
      `Running calls: ${running}`,
    ]),
    tenants && `  Tenants: ${tenants.affected} of ${tenants.total} (${tenants.names.join(", ") || "none"})`,
    tenants && tenants.unasked > 0 && `${count(tenants.unasked, "tenant")} did not answer.`,
    "Nothing was changed.",
  ];
}

/** The API's advice, in the command's words. */
function inFlags(error: unknown): never {
  if (!(error instanceof AdminError)) throw error;
  if (error.status === 0) throw new Failure([error.message, "The revocation is NOT CONFIRMED. It is safe to repeat."]);
  const errors = error.errors.map((fault) => ({
    ...fault,
    message: fault.message.replace(/"(force|all)": true/, "--$1"),
  }));
  throw new AdminError(error.status, error.message, errors);
}

async function revoke(names: string[], options: RevokeOptions): Promise<void> {
  const body = revocationOf(names, options);
  const { admin, url, tenant } = options.fleet
    ? { ...openGateway(options), tenant: undefined }
    : await openTenant(options);
  if (options.dryRun) {
    const dryRun = true;
    const preview = await (tenant === undefined
      ? admin.revokeFleet({ body, dryRun })
      : admin.revoke({ tenant, body, dryRun }));
    return report(options, preview, previewLines(preview));
  }
  const revoking = tenant === undefined ? admin.revokeFleet({ body }) : admin.revoke({ tenant, body });
  const receipt = await working<Receipt>("Waiting for confirmation", revoking);
  const fleet = options.fleet ? ["--fleet"] : [];
  report(options, receipt, [
    `Revoked in ${tenant === undefined ? "the fleet" : `the tenant ${tenant}`} at ${url}.`,
    "",
    ...receiptLines(receipt),
    "",
    `To check: ${commandLine(options, "receipt", receipt.id, ...fleet)}`,
    `To undo:  ${commandLine(options, "restore", receipt.id, ...fleet)}`,
  ]);
}

async function listReceipts(options: FleetOptions, status: Status, limit?: number): Promise<AsyncGenerator<Receipt>> {
  const { admin } = openGateway(options);
  const tenant = options.fleet ? undefined : (await openTenant(options)).tenant;
  const read = (cursor: string | undefined): Promise<{ revocations: Receipt[]; next: string | null }> => {
    const query = { status, limit, cursor };
    return tenant === undefined ? admin.listFleetRevocations({ query }) : admin.listRevocations({ tenant, query });
  };
  return everyItem(read, (page) => page.revocations);
}

async function newestId(options: FleetOptions): Promise<string> {
  for await (const { id } of await listReceipts(options, "all", 1)) return id;
  throw new Error("There has been no revocation.");
}

async function readReceipt(id: string, options: FleetOptions): Promise<Receipt> {
  if (options.fleet) return working("Asking the tenants", openGateway(options).admin.getFleetReceipt({ id }));
  const { admin, tenant } = await openTenant(options);
  return admin.getReceipt({ tenant, id });
}

async function restore(id: string, options: FleetOptions): Promise<void> {
  const { admin } = openGateway(options);
  const lifted = options.fleet
    ? await working("Waiting for the tenants", admin.liftFleet({ id }))
    : await admin.lift({ tenant: (await openTenant(options)).tenant, id });
  report(options, lifted, [`Lifted ${id}, at revision ${lifted.revision}.`, ...confirmation(lifted)]);
}

const EXAMPLES = `
Examples:
  callgate revoke stripe__refund --user alice     one tool, for one user
  callgate revoke stripe --expires 1h             a server, for everyone, for an hour
  callgate revoke --user alice --reason "left"    everything, for one user
  callgate revoke --host mcp.example.com --fleet  a vendor, in every tenant

It exits with 0 only if every running call and every tenant has confirmed. It is safe to repeat.`;

export function addRevoke(program: Command): void {
  tenantCommand(program, "revoke [server-or-tools...]", "take access away at once, and print the receipt")
    .addOption(fleetOption("in every tenant, present and future"))
    .option("--reason <text>", "for operators only")
    .option("--message <text>", "for the user and the agent")
    .option("--expires <time>", "end by itself, as in 1h or 2030-01-31T12:00:00Z", futureTime)
    .option("--keep-listed", "refuse the tool, but go on listing it")
    .option("--force", "accept values that the gateway has never seen")
    .option("--dry-run", "show what it would cover, and change nothing")
    .optionsGroup("What it covers (all that are given must match):")
    .option("-u, --user <id>", "a user's id or verified email")
    .option("--group <name>", "a group's members")
    .option("--agent <id>", "one agent")
    .option("--key <id>", "an API key, by its id")
    .option("--server <name>", "a server; the arguments are then its tools")
    .option("--host <name>", "every server at this host")
    .option("--version <name>", "one version of a server")
    .option("--scope <name>", "a scope, which stops counting")
    .option("--when <condition>", "calls that meet a condition, as in 'args.amount > 100'")
    .option("--issued-before <time>", "only credentials older than this, as in now", pastTime)
    .option("--all", "everything, for everyone")
    .addHelpText("after", EXAMPLES)
    .action((names: string[], options: RevokeOptions) => revoke(names, options).catch(inFlags));

  tenantCommand(program, "receipt [id]", "show what has happened since a revocation, by default the newest")
    .addOption(fleetOption("of a fleet revocation"))
    .action(async (id: string | undefined, options: FleetOptions) => {
      const receipt = await readReceipt(id ?? (await newestId(options)), options);
      report(options, receipt, receiptLines(receipt));
    });

  tenantCommand(program, "restore <id>", "lift a revocation")
    .addOption(fleetOption("a fleet revocation"))
    .action(restore);

  tenantCommand(program, "revocations", "list the revocations")
    .addOption(fleetOption("the fleet's"))
    .addOption(
      new Option("--status <status>", "which").choices(["active", "lifted", "expired", "all"]).default("active"),
    )
    .action(async (options: FleetOptions & { status: Status }) => {
      const revocations = await Array.fromAsync(await listReceipts(options, options.status));
      const rows = revocations.map(({ id, status, owner, at, target }) => [
        id,
        status,
        owner,
        at,
        selectorText(target),
      ]);
      report(options, { revocations }, table(["ID", "STATUS", "OWNER", "MADE", "COVERS"], rows));
    });
}
