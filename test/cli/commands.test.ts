import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { quote } from "../../src/cli/output.ts";
import { payments } from "../connections/provider.ts";
import { startCommand } from "../support/command.ts";
import { connectAgent, sendJson, serve, sharedGateway, startUpstream, supportDesk, tool } from "../support/index.ts";
import { terminal } from "./helpers.ts";

async function desk(options?: Parameters<typeof supportDesk>[0]) {
  const scene = await supportDesk(options);
  return { ...scene, cli: terminal(scene.gateway, scene.admin.name) };
}

test("revoke stops the next call, and the commands that it prints work as pasted", async () => {
  const { cli, agent, upstream } = await desk();
  expect(await agent.call("desk__close_ticket")).toSucceed();
  expect(await cli.ok("revoke desk__close_ticket --user alice --dry-run")).toContain("alice (support-bot)");

  const printed = await cli.ok("revoke desk__close_ticket --user alice");

  expect(await agent.call("desk__close_ticket")).toBeRefused("revoked");
  expect(upstream.calls).toHaveLength(1);
  const [check, undo] = [...printed.matchAll(/To \w+: +(?:npx )?callgate (.*)/g)].map(([, line]) => line);
  expect(await cli.ok(check)).toMatch(/Allowed since +0\nRefused since +1\n.*alice \(support-bot\) +1/s);
  await cli.ok(undo);
  expect(await agent.call("desk__close_ticket")).toSucceed();
});

test("a revocation that would miss, or that is mistyped, fails and revokes nothing", async () => {
  const { cli, admin } = await desk();
  const lines = [
    "revoke desk --user alise",
    "revoke",
    "revoke desk --user bob --user alice",
    "revoke desk --version v9",
  ];
  const [typo, empty, twice, version] = await Promise.all(lines.map((line) => cli.run(line)));

  expect(typo).toMatchObject({ code: 1, stderr: expect.stringMatching(/Nearest: "alice".*--force/) });
  expect(empty).toMatchObject({ code: 1, stderr: expect.stringContaining("Add --all") });
  expect(twice).toMatchObject({ code: 2, stderr: expect.stringContaining("--user is given twice") });
  expect(version).toMatchObject({ code: 1, stderr: expect.stringContaining('"v9" matches nothing') });
  expect((await admin.ok("GET", "/revocations")).revocations).toEqual([]);
});

test("revoke exits with 3 while a running call or a tenant has not confirmed", async () => {
  const { admin } = await desk();
  const receipt = await admin.revoke({ server: "desk" });
  const tenants = { total: 2, confirmed: 1, pending: ["acme"], reasons: [] };
  const standIn = await serve((request, response) =>
    request.url === "/admin/revocations"
      ? sendJson(response, { ...receipt, tenants }, 202)
      : sendJson(response, { ...receipt, inFlight: { finished: 0, cut: 0, unconfirmed: 1 } }, 200),
  );
  const cli = terminal({ url: standIn.origin, token: "any" });

  const [call, fleet] = await Promise.all([cli.run("revoke desk -t acme --json"), cli.run("revoke desk --fleet")]);

  expect([call.code, JSON.parse(call.stdout).inFlight.unconfirmed]).toEqual([3, 1]);
  expect(fleet).toMatchObject({ code: 3, stdout: expect.stringContaining("NOT CONFIRMED in 1 tenant: acme") });
});

test("apply shows who loses what, and places the gateway's own objection in the file", async () => {
  const { cli, admin, agent, upstream } = await desk();
  const config = (name: string) =>
    `servers:\n  ${name}:\n    url: ${upstream.url}\ngrants:\n  - { server: ${name}, tool: list_* }\n`;
  cli.write("callgate.yaml", config("desk"));

  expect(await cli.ok("apply --dry-run")).toMatch(/alice \(support-bot\):\n.* {2}- desk__close_ticket/s);
  expect(await agent.call("desk__close_ticket")).toSucceed();
  expect(await cli.ok("apply")).toContain("- desk__close_ticket");
  expect(await agent.call("desk__close_ticket")).toBeRefused("unknown_tool");

  await admin.revoke({ server: "desk" });
  cli.write("callgate.yaml", config("renamed"));
  expect((await cli.run("apply")).stderr).toContain("callgate.yaml:2:3: servers.renamed: This URL is revoked");

  delete cli.env.CALLGATE_TENANT;
  expect(await cli.run("apply")).toMatchObject({ code: 1, stderr: expect.stringContaining("Name the tenant") });
});

test("an imported token reaches its upstream, and is never printed or written to the config", async () => {
  const token = "upstream-token-123";
  const [gateway, upstream] = await Promise.all([sharedGateway(), startUpstream({ token })]);
  const admin = gateway.tenant();
  const cli = terminal(gateway, admin.name);
  const servers = {
    desk: { url: upstream.url, headers: { Authorization: `Bearer ${token}` } },
    fs: { command: "npx" },
  };
  cli.write("mcp.json", JSON.stringify({ mcpServers: servers }));

  const printed = (await cli.ok("init --from mcp.json")) + (await cli.ok("apply"));
  const key = (await cli.ok("keys create --user alice")).trim();
  const { headers, url } = JSON.parse(await cli.ok("connect cursor")).mcpServers.callgate;

  expect(printed).toMatch(/"fs" is left out: it runs as a local process.*desk +ok/s);
  expect(printed + readFileSync(join(cli.cwd, "callgate.yaml"), "utf8")).not.toContain(token);
  expect(headers).toEqual({ Authorization: "Bearer ${env:CALLGATE_KEY}" });
  const agent = await connectAgent(url, key);
  expect(await agent.call("desk__close_ticket")).toSucceed();

  const inArguments = await cli.run("secrets set desk-token hunter2");
  expect([inArguments.code, inArguments.stderr.includes("hunter2")]).toEqual([1, false]);
  await cli.ok("secrets set desk-token", "a-rotated-token\n");
  await cli.ok("apply");
  expect(await agent.call("desk__close_ticket")).toBeRefused("upstream_rejected");
  expect(await cli.run("doctor")).toMatchObject({ code: 4, stdout: expect.stringMatching(/fail .*desk: .*secret/) });

  await cli.ok("secrets delete desk-token");
  expect(await cli.ok("apply")).toContain("The secret desk-token is not set");
});

test("a call waits for approval, with its arguments shown digit for digit", async () => {
  const { cli, agent, upstream } = await desk({ config: { approvals: [{ server: "desk", tool: "close_ticket" }] } });
  cli.env.CALLGATE_KEY = agent.key;
  const call = 'call desk__close_ticket {"id":9007199254740993}';

  expect(await cli.run(call)).toMatchObject({ code: 4, stdout: expect.stringContaining("approval_required") });
  const [{ id }] = (await cli.json("approvals")).approvals;
  expect(await cli.ok(`approvals show ${id}`)).toContain('{"id":9007199254740993}');
  await cli.ok(`approvals approve ${id}`);
  await cli.ok(call);

  expect(upstream.calls).toHaveLength(1);
  const explained = await cli.run("explain desk__close_ticket --user bob");
  expect(explained).toMatchObject({
    code: 4,
    stdout: expect.stringMatching(/approval_required\nRule +approvals\[0\]/),
  });
});

test("the audit is followed without repeats, and its export verifies until it is edited", async () => {
  const { cli, agent } = await desk();
  await agent.call("desk__close_ticket");
  const tail = startCommand(["audit", "--follow", "--json", "--kind", "call"], cli);
  await tail.printed("close_ticket");
  await agent.call("desk__list_tickets");
  await tail.printed("list_tickets");
  const followed = (await tail.stop()).stdout.trim().split("\n");
  expect(followed.map((line) => JSON.parse(line).tool)).toEqual(["close_ticket", "list_tickets"]);

  const [, head] = /--head (\S+)/.exec(await cli.ok("audit verify"))!;
  await cli.ok("audit export -o audit.jsonl");
  expect(await cli.ok(`audit verify audit.jsonl --head ${head}`)).toContain("intact");
  cli.write("audit.jsonl", readFileSync(join(cli.cwd, "audit.jsonl"), "utf8").replace("close_ticket", "open_ticket"));
  expect(await cli.run("audit verify audit.jsonl")).toMatchObject({
    code: 4,
    stdout: expect.stringContaining("changed"),
  });
});

test("a named token revokes across a template's tenants, within its role", async () => {
  const { cli, admin, agent, config } = await desk();
  cli.write("base.json", JSON.stringify(config).replaceAll('"desk"', '"shared"'));
  await cli.ok("apply base.json --template base");
  await admin.configure({ extends: "base" });
  expect(await agent.call("shared__close_ticket")).toSucceed();
  delete cli.env.CALLGATE_TENANT;
  cli.env.CALLGATE_ADMIN_TOKEN = (await cli.ok("tokens create oncall --role revoke")).trim();

  const { id, by } = await cli.json("revoke shared__close_ticket --fleet");

  expect(by).toBe("oncall");
  expect(await agent.call("shared__close_ticket")).toBeRefused("revoked");
  const [receipt, lift] = await Promise.all([cli.ok("receipt --fleet"), cli.run(`restore ${id} --fleet`)]);
  expect(receipt).toContain(`${admin.name}: alice`);
  expect(lift).toMatchObject({ code: 1, stderr: expect.stringContaining("role revoke") });
});

test("text from users and upstreams stays on its line, with no terminal escapes", async () => {
  const noisy = "x\u001b[2J\u009b\u202e\nFORGED";
  const { cli, agent } = await desk({
    caller: { user: noisy },
    upstream: { tools: [{ ...tool("a"), description: noisy }] },
  });
  cli.env.CALLGATE_KEY = agent.key;

  const outputs = await Promise.all(["keys", "keys --json", "audit", "tools"].map((line) => cli.ok(line)));

  for (const output of outputs) expect(output.replaceAll("\n", "")).toMatch(/^[ -~]*x\\u001b[ -~]*$/);
  expect(outputs.join("")).not.toContain("\nFORGED");
  expect(JSON.parse(outputs[1]).keys[0].user).toBe(noisy);
  const word = "it's $HOME `id`; *";
  expect(execFileSync("sh", ["-c", `printf %s ${quote(word)}`], { encoding: "utf8" })).toBe(word);
});

test("doctor passes a sound gateway, and names a rule in front of it that blocks an agent", async () => {
  const { cli, gateway, admin } = await desk();
  const edge = await serve(async (request, response) => {
    if (request.headers["user-agent"] === "Claude-User") return void response.writeHead(403).end("<h1>Blocked</h1>");
    const answer = await fetch(gateway.url + request.url, { method: request.method });
    response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(await answer.text());
  });
  const outside = terminal(undefined, admin.name);

  const [sound, blocked] = await Promise.all([cli.json("doctor"), outside.run(`doctor --url ${edge.origin}`)]);

  expect(sound.findings.map(({ result }) => result)).toEqual(Array(6).fill("ok"));
  expect(blocked).toMatchObject({
    code: 4,
    stdout: expect.stringMatching(/stops Claude-User \(403\)\. .*Block AI bots/),
  });
});

test("with a local and a deployed gateway it asks which, and sends a stored token to its own gateway only", async () => {
  const seen: unknown[] = [];
  const record = () =>
    serve((request, response) => {
      seen.push(request.headers.authorization);
      sendJson(response, { tokens: [] }, 200);
    });
  const [local, deployed, other] = await Promise.all([record(), record(), record()]);
  const cli = terminal();
  cli.write("serving.json", JSON.stringify({ url: local.origin, pid: process.pid }));
  cli.write("secrets.json", JSON.stringify({ adminToken: "local", encryptionKey: "" }));
  cli.write(
    "deployment.json",
    JSON.stringify({ name: "x", url: deployed.origin, secrets: { CALLGATE_ADMIN_TOKEN: "real" } }),
  );

  const aims = ["", " --remote", ` --url ${other.origin}`];
  const [unsaid, , elsewhere] = await Promise.all(aims.map((aim) => cli.run(`tokens --state .${aim}`)));

  expect(unsaid.stderr).toContain("Say which gateway");
  expect(elsewhere.stderr).toContain("Set CALLGATE_ADMIN_TOKEN");
  expect(seen).toEqual(["Bearer real"]);
});

test("connections remove catches a mistyped user, and does not exit 0 while the provider honours the tokens", async () => {
  const { gateway, admin, agent, provider, connect } = await payments();
  const cli = terminal(gateway, admin.name);
  await connect();
  expect(await cli.ok("connections --user alice")).toMatch(/stripe +connected/);
  expect(await cli.run("connections remove stripe --user alcie")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('"alice"'),
  });
  expect(await agent.call("stripe__echo")).toSucceed();
  provider.before = (_, response) => (sendJson(response, {}, 503), true);

  expect(await cli.run("connections remove stripe --user alice")).toMatchObject({
    code: 3,
    stdout: expect.stringMatching(/Provider tokens +pending/),
  });
  expect(await agent.call("stripe__echo")).toBeRefused("revoked");
});

test("a token that is made with CALLGATE_TENANT set is for that tenant", async () => {
  const { gateway, admin } = await supportDesk();
  const made = await terminal(gateway, admin.name).json(`tokens create ops-${admin.name} --role admin`);
  expect(made.tenant).toBe(admin.name);
});
