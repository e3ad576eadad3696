import type { AdminPreview } from "../client/admin.ts";
import type { Config } from "../policy/config.ts";
import { checkOffline, type ConfigFile, located, readConfig } from "./config-file.ts";
import type { GatewayOptions } from "./options.ts";
import { count, EXIT, indent, type Line, report, who, working } from "./output.ts";
import { importedFile, sentFile } from "./state-files.ts";
import { commandLine, openGateway, openTenant, type Tenant } from "./target.ts";
import { confirmation, serverLines } from "./views.ts";

export type ApplyOptions = GatewayOptions & { dryRun?: boolean; template?: string };

/** Callers that are named for one and the same change. */
const NAMES_SHOWN = 5;

function signed({ gains, loses }: { gains: string[]; loses: string[] }): string[] {
  return indent([...gains.map((tool) => `+ ${tool}`), ...loses.map((tool) => `- ${tool}`)]);
}

function previewLines({ changes, unread }: AdminPreview<"putTenant">): Line[] {
  const alike = Map.groupBy(changes, ({ gains, loses }) => JSON.stringify([gains, loses]));
  return [
    changes.length === 0 && "No known caller gains or loses a tool.",
    ...[...alike.values()].flatMap((callers) => {
      const more = callers.length > NAMES_SHOWN ? ` and ${callers.length - NAMES_SHOWN} more` : "";
      const names = callers.slice(0, NAMES_SHOWN).map(who).join(", ");
      return [`${names}${more}:`, ...callers.slice(0, 1).flatMap(signed)];
    }),
    changes.length > 0 && unread.length > 0 && `Not read yet, so shown as server__*: ${unread.join(", ")}.`,
  ];
}

function secretsNamedIn(value: unknown): string[] {
  const names = new Set<string>();
  JSON.stringify(value, (key, inner: unknown) => {
    if (key === "secret" && typeof inner === "string") names.add(inner);
    return inner;
  });
  return [...names];
}

/** Sends the imported tokens that the tenant lacks, each only for the server that it came with. */
async function sendImported(
  { admin, tenant, url: gateway }: Tenant,
  config: Config,
  state: string,
): Promise<Record<"sent" | "missing", string[]>> {
  const held = new Set((await admin.listSecrets({ tenant })).secrets.map(({ name }) => name));
  const imported = importedFile.read(state) ?? {};
  const sent: string[] = [];
  for (const { url = "", auth } of Object.values(config.servers ?? {})) {
    for (const [name, value] of Object.entries(imported[url] ?? {})) {
      const [place, before] = [`${gateway} ${tenant} ${name}`, sentFile.read(state) ?? []];
      if (held.has(name) || before.includes(place) || !secretsNamedIn(auth).includes(name)) continue;
      await admin.putSecret({ tenant, name, body: { value } });
      sentFile.write(state, [...before, place]);
      held.add(name);
      sent.push(name);
    }
  }
  return { sent, missing: secretsNamedIn(config).filter((name) => !held.has(name)) };
}

async function applyTenant(config: ConfigFile, options: ApplyOptions): Promise<void> {
  const target = await openTenant(options, true);
  const { admin, tenant, url } = target;
  const request = { tenant, body: config.value };
  const preview = await located(config, () => admin.putTenant({ ...request, dryRun: true }));
  if (options.dryRun) return report(options, preview, [...previewLines(preview), "Nothing was changed."]);

  const receipt = await located(config, () => working("Reading the servers' tools", admin.putTenant(request)));
  const { sent, missing } = await working("Sending secrets", sendImported(target, config.value, options.state));
  const { servers } = sent.length > 0 ? await admin.status({ tenant }) : receipt;
  report(options, { ...receipt, servers, changes: preview.changes, secretsSent: sent, secretsMissing: missing }, [
    `Applied ${config.file} to ${tenant} at ${url}, revision ${receipt.revision}.`,
    ...previewLines(preview),
    ...confirmation(receipt),
    sent.length > 0 && `Imported secrets: ${sent.join(", ")}.`,
    "",
    ...serverLines(servers),
    ...missing.map((name) => `The secret ${name} is not set. Run: ${commandLine(options, "secrets", "set", name)}`),
  ]);
}

async function applyTemplate(config: ConfigFile, name: string, options: ApplyOptions): Promise<void> {
  const { admin, url } = openGateway(options);
  const request = { name, body: config.value };
  const asking = (): Promise<AdminPreview<"putTemplate">> => admin.putTemplate({ ...request, dryRun: true });
  const preview = await working("Asking the tenants", located(config, asking));
  const { affected, total, unasked, refusing, reasons } = preview.tenants;
  const effect = [`Tools change in ${affected} of ${count(total, "tenant")}.`, ...signed(preview)];
  if (options.dryRun) {
    if (refusing > 0) process.exitCode = EXIT.no;
    return report(options, preview, [
      ...effect,
      unasked > 0 && `${count(unasked, "tenant")} did not answer.`,
      ...reasons.map(({ tenant, reason }) => `${tenant} would refuse it: ${reason}`),
      "Nothing was changed.",
    ]);
  }
  const receipt = await located(config, () => working("Waiting for the tenants", admin.putTemplate(request)));
  report(options, { ...receipt, gains: preview.gains, loses: preview.loses }, [
    `Applied ${config.file} to the template ${name} at ${url}.`,
    ...effect,
    ...confirmation(receipt),
  ]);
}

export async function apply(file: string | undefined, options: ApplyOptions): Promise<void> {
  const config = readConfig(file);
  await located(config, () => checkOffline(config, options.template !== undefined));
  await (options.template === undefined
    ? applyTenant(config, options)
    : applyTemplate(config, options.template, options));
}
