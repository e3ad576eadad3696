// Stands in for wrangler, with an account in a file. It refuses what wrangler refuses when steps come in the wrong order.
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";

const file = process.env.FAKE_ACCOUNT!;
const account = JSON.parse(readFileSync(file, "utf8"));
const args = process.argv.slice(2);
const option = (name: string) => (args.includes(name) ? args[args.indexOf(name) + 1] : undefined);
const config = JSON.parse(readFileSync(option("--config")!, "utf8"));
const [database] = config.d1_databases;
const step = args[0] === "deploy" ? "deploy" : `${args[0]} ${args[1]}`;
const list = (names: string[]) =>
  console.log(
    JSON.stringify(
      names.map((name) => ({ name })),
      null,
      2,
    ),
  );

function fail(message: string): never {
  console.error(`✘ [ERROR] ${message}`);
  process.exit(1);
}

account.steps.push(step);
account.arguments.push(...args);
process.on("exit", () => writeFileSync(file, JSON.stringify(account)));
if (account.failAt === step) fail("A request to the Cloudflare API failed.");

if (step === "secret list") {
  if (!account.secrets) fail(`Worker "${config.name}" not found.`);
  list(Object.keys(account.secrets));
} else if (step === "d1 list") {
  list(account.databases);
} else if (step === "d1 create") {
  if (account.databases.includes(args[2])) fail("A database with that name already exists");
  account.databases.push(args[2]);
} else if (step === "d1 migrations") {
  if (!account.databases.includes(database.database_name)) fail("Couldn't find a D1 DB");
  if (!existsSync(resolve(dirname(option("--config")!), database.migrations_dir))) fail("No migrations present");
  account.isMigrated = args.includes("--remote");
} else {
  const given = option("--secrets-file");
  const secrets = { ...account.secrets, ...(given && JSON.parse(readFileSync(given, "utf8"))) };
  if (!config.secrets.required.every((name: string) => secrets[name])) fail("Required secrets have not been set");
  if (!account.isMigrated) fail("The Worker would serve without its tables");
  account.secrets = secrets;
  const targets = [`https://${config.name}.example.test`];
  appendFileSync(process.env.WRANGLER_OUTPUT_FILE_PATH!, `${JSON.stringify({ type: "deploy", targets })}\n`);
}
