import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { terminal } from "./helpers.ts";

function withAccount(start = {}) {
  const cli = terminal();
  const FAKE_ACCOUNT = join(cli.cwd, "account.json");
  Object.assign(cli.env, { FAKE_ACCOUNT, CALLGATE_WRANGLER: join(import.meta.dirname, "fake-wrangler.ts") });
  const account = () => JSON.parse(readFileSync(FAKE_ACCOUNT, "utf8"));
  cli.write("account.json", JSON.stringify({ steps: [], arguments: [], databases: [], ...start }));
  const mend = () => cli.write("account.json", JSON.stringify({ ...account(), failAt: undefined, steps: [] }));
  const file = join(cli.cwd, ".callgate/deployment.json");
  return { cli, account, mend, file, kept: () => JSON.parse(readFileSync(file, "utf8")) };
}

test("a first deploy makes the database, migrates it and brings the secrets, and no later one replaces them", async () => {
  const { cli, account, mend, file, kept } = withAccount();

  const first = await cli.run("deploy --name staging");

  const { steps, secrets, databases, arguments: seen } = account();
  expect(first.stdout).toContain("Deployed staging at https://staging.example.test");
  expect(steps).toEqual(["secret list", "d1 list", "d1 create", "d1 migrations", "deploy"]);
  expect(databases).toEqual(["staging-audit"]);
  expect(kept().secrets).toEqual(secrets);
  expect(statSync(file).mode & 0o077).toBe(0);
  expect(readdirSync(join(cli.cwd, ".callgate")).toSorted()).toEqual([
    ".gitignore",
    "deployment.json",
    "wrangler.json",
  ]);
  for (const secret of Object.values<string>(secrets)) expect(JSON.stringify([first, seen])).not.toContain(secret);

  mend();
  rmSync(file);
  cli.env.CALLGATE_ENCRYPTION_KEY = "a-key-that-happens-to-be-in-the-environment";
  expect(await cli.ok("deploy --name staging")).toContain("no copy of the admin token");
  expect(account()).toMatchObject({ steps: ["secret list", "d1 list", "d1 migrations", "deploy"], secrets });
});

test("a deploy that failed is repeated with the secrets that it made, and adds only those that are missing", async () => {
  const { cli, account, mend, kept } = withAccount({
    failAt: "deploy",
    secrets: { CALLGATE_ENCRYPTION_KEY: "in use" },
  });
  expect(await cli.run("deploy")).toMatchObject({ code: 1, stderr: expect.stringContaining("Cloudflare API failed") });
  const { CALLGATE_ADMIN_TOKEN } = kept().secrets;
  mend();

  await cli.ok("deploy");

  expect(account().secrets).toEqual({ CALLGATE_ADMIN_TOKEN, CALLGATE_ENCRYPTION_KEY: "in use" });
});

test("nothing is deployed while it is unknown whether the Worker has secrets", async () => {
  const { cli, account } = withAccount({ failAt: "secret list" });
  expect(await cli.run("deploy")).toMatchObject({ code: 1, stderr: expect.stringContaining("Nothing was deployed") });
  expect(account().steps).toEqual(["secret list"]);
});

test("the real wrangler builds the Worker from the config that deploy writes", async () => {
  const { code, stderr } = await terminal().run("deploy --dry-run --name staging --domain mcp.example.test");
  expect(code, stderr).toBe(0);
  expect(stderr).toMatch(/env\.TENANT \(Tenant\).*env\.AUDIT \(staging-audit\)/s);
});

test("a new domain is not taken unasked, and is remembered only once it is deployed", async () => {
  const { cli, account, mend, kept } = withAccount({ failAt: "deploy" });
  const line = "deploy --domain mcp.example.test";
  expect(await cli.run(line)).toMatchObject({ code: 1, stderr: expect.stringContaining("--take-domain") });
  expect(account().steps).toEqual([]);

  expect((await cli.run(`${line} --take-domain`)).code).toBe(1);
  expect(kept().domain).toBeUndefined();
  mend();
  await cli.ok(`${line} --take-domain`);
  expect(await cli.ok("deploy")).toContain("https://mcp.example.test");
});

test("a restored backup is kept out of git, and is not uploaded against the environment", async () => {
  const { cli, account } = withAccount();
  const secrets = { CALLGATE_ADMIN_TOKEN: "retired".repeat(6) };
  mkdirSync(join(cli.cwd, ".callgate"));
  cli.write(".callgate/deployment.json", JSON.stringify({ name: "callgate", secrets }));
  cli.env.CALLGATE_ADMIN_TOKEN = "current".repeat(6);

  expect(await cli.run("deploy")).toMatchObject({ code: 1, stderr: expect.stringContaining("Make them agree") });

  expect(account().steps).toEqual(["secret list"]);
  expect(readFileSync(join(cli.cwd, ".callgate/.gitignore"), "utf8")).toContain("deployment.json");
});
