import { exec } from "node:child_process";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { runCommand, startCommand } from "../support/command.ts";
import { connectAgent, scratchFolder, serve } from "../support/index.ts";

async function startDemo(state: string, env = {}) {
  const command = startCommand(["dev", "--demo", "--port", "0", "--state", state], { env });
  const printed = await command.printed("Ctrl-C");
  const field = (name: string) => new RegExp(`${name} +(\\S+)`).exec(printed)![1];
  const [call, revoke, audit] = printed.match(/curl .*/g)!.map((line) => async () => {
    const { stdout } = await promisify(exec)(line, { env: { PATH: process.env.PATH, ...env } });
    return JSON.parse(stdout);
  });
  const [url, key, token] = ["MCP URL", "API key", "Admin token"].map(field);
  return { ...command, printed, url, key, token, call, revoke, audit };
}

test("the printed commands work as pasted, and a restart keeps the tenant with its new upstream", async () => {
  const state = join(scratchFolder(), "my state");
  const first = await startDemo(state);
  expect((await first.call()).result).toSucceed();
  const receipt = await first.revoke();
  expect((await first.call()).result).toBeRefused("revoked");
  const calls = (await first.audit()).events.filter(({ kind }) => kind === "call");
  expect(calls.map(({ decision }) => decision)).toEqual(["revoked", "allowed"]);
  expect(statSync(join(state, "secrets.json")).mode & 0o077).toBe(0);

  const rival = await runCommand(["dev", "--port", "0", "--state", state]);
  expect(rival).toMatchObject({ code: 1, stderr: expect.stringContaining("Another gateway is using") });

  expect(await first.stop("SIGINT")).toMatchObject({ code: 0 });
  await expect.poll(() => fetch(first.url).catch(() => "closed")).toBe("closed");

  const second = await startDemo(state);
  expect([second.key, second.token]).toEqual([first.key, first.token]);
  const agent = await connectAgent(second.url, second.key);
  expect(await agent.call("desk__list_tickets")).toBeRefused("revoked");
  await fetch(new URL(`/admin/tenants/demo/revocations/${receipt.id}`, second.url), {
    method: "DELETE",
    headers: { authorization: `Bearer ${second.token}` },
  });
  expect(await agent.call("desk__list_tickets")).toSucceed();
  expect(await second.stop("SIGTERM")).toMatchObject({ code: 0 });
}, 120_000);

test("an admin token from the environment is used, and neither printed nor stored", async () => {
  const CALLGATE_ADMIN_TOKEN = "an-operator's-own-token-of-ample-length";
  const state = scratchFolder();
  const demo = await startDemo(state, { CALLGATE_ADMIN_TOKEN });

  expect(await demo.audit()).toHaveProperty("events");
  expect(demo.printed + readFileSync(join(state, "secrets.json"), "utf8")).not.toContain(CALLGATE_ADMIN_TOKEN);
  await demo.stop();
});

test("a port that is taken or is not a number is named as the cause", async () => {
  const { port } = new URL((await serve((_request, response) => response.end())).origin);

  const taken = await runCommand(["dev", "--port", port, "--state", scratchFolder()]);
  expect(taken).toMatchObject({ code: 1, stderr: expect.stringContaining(`Port ${port} is in use`) });
  const misspelt = await runCommand(["dev", "--port", "80a"]);
  expect(misspelt).toMatchObject({ code: 2, stderr: expect.stringContaining("0 to 65535") });
});

test("a damaged secrets file is reported, and not replaced or quoted", async () => {
  const state = scratchFolder();
  const damaged = '{"encryptionKey": precious';
  writeFileSync(join(state, "secrets.json"), damaged);

  const { code, stderr } = await runCommand(["dev", "--port", "0", "--state", state]);

  expect(code).toBe(1);
  expect(stderr).toContain("secrets.json cannot be read");
  expect(stderr).not.toContain("precious");
  expect(readFileSync(join(state, "secrets.json"), "utf8")).toBe(damaged);
});

test("the demo tells its story, exits, and leaves nothing behind", async () => {
  const TMPDIR = scratchFolder();
  const { code, stdout, stderr } = await runCommand(["demo"], { env: { TMPDIR } });

  expect(code, stderr).toBe(0);
  expect(stdout).toMatch(/Closed #1.*was removed.*"allowedSince": 0.*close_ticket +allowed.*close_ticket +revoked/s);
  expect(stdout).toContain('"attemptsSince": 1');
  expect(readdirSync(TMPDIR).filter((name) => name.startsWith("callgate"))).toEqual([]);
});
