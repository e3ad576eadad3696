import type { Command } from "commander";
import { splitExposed } from "../../policy/names.ts";
import { collect, type GatewayOptions, jsonObject, templateOption, tenantCommand } from "../options.ts";
import { columns, count, EXIT, indent, jsonLines, report, working } from "../output.ts";
import { commandLine, openGateway, openTenant } from "../target.ts";
import { confirmation, serverLines } from "../views.ts";

type ExplainOptions = GatewayOptions & {
  user: string;
  agent?: string;
  key?: string;
  group?: string[];
  scope?: string[];
};

async function status(options: GatewayOptions): Promise<void> {
  const { admin, tenant, url } = await openTenant(options);
  const answer = await admin.status({ tenant });
  const { revision, running, auditBacklog, rejections } = answer;
  report(options, answer, [
    `${tenant} at ${url}, revision ${revision}: ${count(running, "running call")}, ${count(auditBacklog, "event")} on the way to D1.`,
    "",
    ...serverLines(answer.servers),
    ...(rejections.length > 0 ? ["", "Credentials that were refused lately:"] : []),
    ...indent(columns(rejections.map((each) => [each.lastAt, `${each.count}x`, each.reason]))),
  ]);
}

async function explain(
  name: string,
  args: Record<string, unknown> | undefined,
  options: ExplainOptions,
): Promise<void> {
  const server = splitExposed(name)?.server;
  if (server === undefined) throw new Error("Name the tool as server__tool.");
  const { user, agent, key, group: groups, scope: scopes } = options;
  const { admin, tenant } = await openTenant(options);
  const body = { user, agent, key, groups, scopes, server, tool: name, arguments: args };
  const answer = await admin.explain({ tenant, body });
  if (answer.decision !== "allowed") process.exitCode = EXIT.no;
  const fields = [
    ["Decision", answer.decision],
    ["Rule", answer.rule],
    ["Version", answer.version],
  ];
  report(options, answer, [
    ...columns(fields),
    answer.decision === "unknown_tool" && "There is no such tool, or no grant gives it to this caller.",
  ]);
}

function addServers(servers: Command): void {
  tenantCommand(servers, "refresh <server>", "read a server's tools now").action(
    async (server: string, options: GatewayOptions) => {
      const { admin, tenant } = await openTenant(options);
      const answer = await working("Reading", admin.refreshServer({ tenant, server }));
      if (answer.problem) process.exitCode = EXIT.no;
      report(options, answer, serverLines({ [server]: answer }));
    },
  );

  tenantCommand(servers, "review", "show the pinned tools whose definitions have changed").action(
    async (options: GatewayOptions) => {
      const { admin, tenant } = await openTenant(options);
      const changed = Object.entries((await admin.status({ tenant })).servers).flatMap(([server, each]) =>
        each.changed.map((tool) => ({ server, ...tool })),
      );
      const lines = changed.flatMap(({ server, name, version, digest, definition, accepted }) => [
        `${server}__${name} (${version})`,
        ...indent(accepted === null ? ["It is new."] : ["Was:", ...jsonLines(JSON.parse(accepted))]),
        ...indent(["Now:", ...jsonLines(JSON.parse(definition))]),
        `  To accept: ${commandLine(options, "servers", "accept", server, digest)}`,
      ]);
      report(options, { changed }, changed.length > 0 ? lines : ["None."]);
    },
  );

  tenantCommand(servers, "accept <server> <digests...>", "accept changed definitions that you have reviewed")
    .addOption(templateOption("for all the tenants of this template"))
    .action(async (server: string, digests: string[], options: GatewayOptions & { template?: string }) => {
      const { admin } = openGateway(options);
      const request = { server, body: { digests } };
      const answer = await (options.template === undefined
        ? admin.acceptDefinitions({ ...request, tenant: (await openTenant(options)).tenant })
        : admin.acceptTemplateDefinitions({ ...request, name: options.template }));
      report(options, answer, [`Accepted ${count(digests.length, "definition")}.`, ...confirmation(answer)]);
    });
}

export function addStatus(program: Command): void {
  tenantCommand(program, "status", "show each server's health, and why credentials were refused").action(status);

  tenantCommand(program, "explain", "say what a call would get, and by which rule")
    .argument("<tool>", "as server__tool")
    .argument("[arguments]", "a JSON object", jsonObject)
    .requiredOption("-u, --user <id>", "the caller")
    .option("--agent <id>", "the caller's agent")
    .option("--key <id>", "the id of the caller's API key")
    .option("--group <name>", "a group in the caller's credential; repeat for more", collect)
    .option("--scope <name>", "a scope in the caller's credential; repeat for more", collect)
    .action(explain);

  addServers(program.command("servers").description("read a server's tools again; review and accept changed ones"));
}
