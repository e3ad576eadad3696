import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { type DeployConfig, writeDeployConfig } from "./deploy-config.ts";
import type { GatewayOptions } from "./options.ts";
import { Failure, note, report, working } from "./output.ts";
import { deploymentFile, randomSecret } from "./state-files.ts";
import { commandLine } from "./target.ts";
import { wrangler, WranglerError, type WranglerOptions } from "./wrangler.ts";

export type DeployOptions = GatewayOptions & { name?: string; domain?: string; takeDomain?: boolean; dryRun?: boolean };

type Run = (label: string, args: string[], options?: WranglerOptions) => Promise<string>;

/** The gateway refuses to serve with a shorter secret. */
const SECRET_LENGTH = 32;

/** Wrangler may print a notice before its JSON. */
function namesIn(output: string): string[] {
  const start = output.search(/^\[\s*[{\]]/m);
  if (start < 0) throw new Error("Wrangler did not print the list that it was asked for. Nothing was deployed.");
  return (JSON.parse(output.slice(start, output.lastIndexOf("]") + 1)) as { name: string }[]).map(({ name }) => name);
}

/** Only wrangler's word that there is no such Worker counts as none: after any other failure, a new key could replace one in use. */
async function secretsOnWorker(run: Run): Promise<string[]> {
  try {
    return namesIn(await run("Looking for the Worker", ["secret", "list", "--format", "json"]));
  } catch (error) {
    if (!(error instanceof WranglerError)) throw error;
    if (/Worker "[^"]+" not found/.test(error.message)) return [];
    throw new Failure([
      ...error.lines,
      "Nothing was deployed. Run `npx wrangler login`, or set CLOUDFLARE_API_TOKEN. With several accounts, set CLOUDFLARE_ACCOUNT_ID.",
    ]);
  }
}

function fromEnvironment(name: string): string | undefined {
  const value = process.env[name]?.trim() || undefined;
  if (value === undefined || value.length >= SECRET_LENGTH) return value;
  throw new Error(`${name} in the environment has under ${SECRET_LENGTH} characters. Unset it to have one generated.`);
}

/** The tables come before the code that needs them, and wrangler cannot migrate a database that does not exist. */
async function prepareDatabase(run: Run, { database }: DeployConfig): Promise<void> {
  if (!namesIn(await run("Looking for the database", ["d1", "list", "--json"])).includes(database)) {
    await run(`Creating the database ${database}`, ["d1", "create", database, "--update-config=false"]);
  }
  await run("Migrating the database", ["d1", "migrations", "apply", database, "--remote"]);
}

/** Returns the Worker's URL, if wrangler reports one. */
async function upload(
  run: Run,
  state: string,
  secrets: Record<string, string>,
  mayAsk: boolean,
): Promise<string | undefined> {
  const scratch = mkdtempSync(resolve(state, "upload-"));
  const clean = (): void => rmSync(scratch, { recursive: true, force: true });
  process.once("exit", clean).once("SIGINT", () => process.exit(130));
  const [secretsFile, outputFile] = [join(scratch, "secrets.json"), join(scratch, "output.jsonl")];
  writeFileSync(secretsFile, JSON.stringify(secrets), { mode: 0o600 });
  const args = Object.keys(secrets).length > 0 ? ["deploy", "--secrets-file", secretsFile] : ["deploy"];
  note(
    (await run("Uploading the Worker", args, { env: { WRANGLER_OUTPUT_FILE_PATH: outputFile }, mayAsk }))
      .trimEnd()
      .split("\n"),
  );
  const lines = existsSync(outputFile) ? readFileSync(outputFile, "utf8").trim().split("\n") : [];
  const targets = lines.flatMap((line) => (JSON.parse(line) as { targets?: string[] }).targets ?? []);
  return targets.find((target) => target.startsWith("https://"));
}

function checkChoices({ name, domain, state }: DeployOptions, deployed: string | undefined): void {
  if (name !== undefined && !/^[a-z0-9][a-z0-9-]{0,53}$/.test(name)) {
    throw new Error("For --name, use up to 54 lower-case letters, digits and dashes.");
  }
  if (domain !== undefined && !/^([a-z0-9-]+\.)+[a-z0-9-]+$/.test(domain)) {
    throw new Error("For --domain, give the host name alone and in lower case, as in mcp.example.com.");
  }
  if (name !== undefined && deployed !== undefined && name !== deployed) {
    throw new Error(`${state} holds the secrets of the Worker ${deployed}. Give ${name} a --state folder of its own.`);
  }
}

export async function deploy(options: DeployOptions): Promise<void> {
  const { state } = options;
  const before = deploymentFile.read(state);
  checkChoices(options, before?.name);
  const domain = options.domain ?? before?.domain;
  const config = await writeDeployConfig(state, { name: options.name ?? before?.name, domain });
  const { name } = config;
  const run: Run = (label, args, more) => {
    note([`${label}...`]);
    return working(label, wrangler([...args, "--config", config.file], { cwd: state, ...more }));
  };
  if (options.dryRun) {
    note((await run("Building the Worker", ["deploy", "--dry-run"])).trimEnd().split("\n"));
    return report(options, { dryRun: true, name }, [`The Worker ${name} builds. Nothing was deployed.`]);
  }

  // Wrangler asks before it takes a host from another Worker or a DNS record, but only at a terminal.
  const mayAsk = domain !== before?.domain && !options.takeDomain;
  if (mayAsk && (options.json || !process.stdin.isTTY || !process.stdout.isTTY)) {
    throw new Error(
      `Whatever serves ${domain} now would lose it unasked. Run this at a terminal, or add --take-domain.`,
    );
  }

  const held = await secretsOnWorker(run);
  const secrets = { ...before?.secrets };
  const uploaded: Record<string, string> = {};
  for (const secret of config.secrets.filter((each) => !held.includes(each))) {
    const given = fromEnvironment(secret);
    // One of the two may have been retired after a leak.
    if (given !== undefined && given !== (secrets[secret] ?? given)) {
      throw new Error(`${secret} differs between the environment and ${deploymentFile.path(state)}. Make them agree.`);
    }
    uploaded[secret] = given ?? (secrets[secret] ??= randomSecret());
  }
  // Saved before they are uploaded, since Cloudflare never gives a secret back.
  deploymentFile.write(state, { ...before, name, secrets });
  await prepareDatabase(run, config);
  const reported = await upload(run, state, uploaded, mayAsk);
  const url = domain ? `https://${domain}` : (reported ?? before?.url);
  deploymentFile.write(state, { name, domain, url, secrets });

  const secretsSet = Object.keys(uploaded);
  const next = (command: string): string => `  ${commandLine({ ...options, remote: true }, command)}`;
  report(options, { name, url: url ?? null, secretsSet }, [
    url ? `Deployed ${name} at ${url}.` : `Deployed ${name}. Wrangler named no URL, so give commands --url.`,
    secretsSet.length === 0 && "Its secrets are as they were.",
    ...secretsSet.map((secret) =>
      secrets[secret]
        ? `${secret} is in ${deploymentFile.path(state)}. Back that file up.`
        : `${secret} was set from the environment.`,
    ),
    !secrets.CALLGATE_ADMIN_TOKEN &&
      "This folder has no copy of the admin token, so commands need CALLGATE_ADMIN_TOKEN.",
    "",
    "Next:",
    next("apply"),
    next("doctor"),
  ]);
}
