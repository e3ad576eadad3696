import { createWriteStream } from "node:fs";
import { open, rename, rm } from "node:fs/promises";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { type Command, InvalidArgumentError, Option } from "commander";
import { AdminError, type AdminInput, type AdminResult } from "../../client/admin.ts";
import { verifyExport } from "../../policy/audit-export.ts";
import { LIMITS } from "../../policy/limits.ts";
import { type FleetOptions, fleetOption, pastTime, positiveInteger, tenantCommand } from "../options.ts";
import { columns, count, EXIT, note, print, report, who, working } from "../output.ts";
import { everyItem } from "../pages.ts";
import { openGateway, openTenant } from "../target.ts";

type Event = AdminResult<"audit">["events"][number] & { tenant?: string };
type Query = NonNullable<AdminInput<"audit">["query"]>;
type Filter = Omit<Query, "limit" | "cursor">;
type ReadOptions = FleetOptions & Filter & { limit: number; follow?: boolean };
type ExportOptions = FleetOptions & Filter & { format: "jsonl" | "csv" | "cef"; output?: string };
type Head = { seq: number; hash: string };
type Reader = (query: Query) => AsyncGenerator<Event>;

const FOLLOW_MS = 1000;

function addFilters(command: Command): Command {
  return command
    .optionsGroup("Filters:")
    .option("-u, --user <id>", "one user's")
    .option("--agent <id>", "one agent's")
    .option("--server <name>", "one server's")
    .option("--tool <name>", "by the upstream's own name, or as server__tool")
    .option("--kind <kind>", "call or change")
    .option("--decision <code>", "allowed, refused, or a refusal's code")
    .option("--outcome <outcome>", "as in ok, failed or cut")
    .option("--revocation <id>", "a revocation's making and end, and the calls that it stopped")
    .option("--call-id <id>", "one call")
    .option("--action <name>", "one kind of change, as in config.put")
    .option("--since <time>", "as in 2h or 2030-01-31", pastTime)
    .option("--until <time>", "as in 1h or 2030-01-31T12:00:00Z", pastTime)
    .optionsGroup("Options:");
}

function filterOf(options: Filter): Filter {
  const { user, agent, kind, decision, outcome, revocation, callId, action, since, until } = options;
  const [, server = options.server, tool = options.tool] =
    (options.server === undefined && /^(.+?)__(.+)$/.exec(options.tool ?? "")) || [];
  return { user, agent, server, tool, kind, decision, outcome, revocation, callId, action, since, until };
}

async function tenantOf(options: FleetOptions): Promise<string | undefined> {
  return options.fleet ? undefined : (await openTenant(options)).tenant;
}

function show(events: Event[], { json }: FleetOptions): void {
  const rows = events.map((event) => [
    event.at,
    ...(event.tenant === undefined ? [] : [event.tenant]),
    ...(event.kind === "call"
      ? [
          who(event),
          [event.server, event.tool ?? event.name].filter(Boolean).join("__") || event.method,
          event.decision,
        ]
      : [event.by, event.action, [event.revocation, event.server, event.user].filter(Boolean).join(" ")]),
    event.kind === "call" ? (event.outcome ?? "") : "",
  ]);
  print(json ? events.map((event) => JSON.stringify(event)) : columns(rows));
}

/** `since` is inclusive, so the events of the last moment come again. */
async function follow(read: Reader, filter: Filter, known: Event | undefined, options: FleetOptions): Promise<never> {
  let last = known;
  for (;;) {
    await sleep(FOLLOW_MS);
    try {
      const events = await Array.fromAsync(
        read({ ...filter, since: last?.at ?? filter.since, limit: LIMITS.auditPage }),
      );
      show(events.filter(({ seq }) => seq > (last?.seq ?? 0)).toReversed(), options);
      last = events[0] ?? last;
    } catch (error) {
      if (!(error instanceof AdminError) || ![0, 502, 503, 504].includes(error.status)) throw error;
      note([`${error.message} Trying again.`]);
    }
  }
}

async function list(options: ReadOptions): Promise<void> {
  const { admin } = openGateway(options);
  const tenant = await tenantOf(options);
  async function page(query: Query): Promise<{ events: Event[]; next: string | null }> {
    if (tenant !== undefined) return admin.audit({ tenant, query });
    const answer = await admin.fleetAudit({ query });
    if (answer.behind > 0) note([`The newest events of ${count(answer.behind, "tenant")} may be missing.`]);
    return answer;
  }
  const read: Reader = (query) =>
    everyItem(
      (cursor) => page({ ...query, cursor }),
      ({ events }) => events,
    );
  const filter = filterOf(options);
  const newest: Event[] = [];
  for await (const event of read({ ...filter, limit: Math.min(options.limit, LIMITS.auditPage) })) {
    if (newest.push(event) === options.limit) break;
  }
  show(newest.toReversed(), options);
  if (options.follow) await follow(read, filter, newest[0], options);
  if (newest.length === 0) note(["No event matches."]);
}

async function download(options: ExportOptions): Promise<void> {
  const { output, format } = options;
  const { admin } = openGateway(options);
  const tenant = await tenantOf(options);
  const query = { ...filterOf(options), format };
  const response = await (tenant === undefined
    ? admin.fleetAuditExport({ query })
    : admin.auditExport({ tenant, query }));
  const source = Readable.from(response.body ?? []);
  if (output === undefined && process.stdout.isTTY) {
    for await (const line of createInterface(source)) print([line]);
  } else if (output === undefined) {
    await pipeline(source, process.stdout, { end: false });
  } else {
    // Renamed at the end, so that a download that broke off is never taken for a whole one.
    const part = `${output}.part`;
    const file = createWriteStream(part, { mode: 0o600 });
    try {
      await working(() => `${file.bytesWritten >> 20} MiB`, pipeline(source, file));
      await rename(part, output);
    } finally {
      await rm(part, { force: true });
    }
    report(options, { file: output, bytes: file.bytesWritten }, [
      `Wrote ${output}, ${count(file.bytesWritten, "byte")}.`,
    ]);
  }
}

async function verifyFile(file: string, options: FleetOptions & { head?: Head }): Promise<void> {
  const verdict = await working("Checking", verifyExport((await open(file)).readLines(), options.head));
  if (!verdict.intact) process.exitCode = EXIT.no;
  report(options, verdict, [verdict.message]);
}

async function verifyStored(options: FleetOptions & { head?: Head }): Promise<void> {
  if (options.head) throw new Error("--head proves an export. Name the file too.");
  const { admin } = openGateway(options);
  const tenant = await tenantOf(options);
  const step = (cursor?: string): Promise<AdminResult<"auditVerify">> =>
    tenant === undefined
      ? admin.fleetAuditVerify({ query: { cursor } })
      : admin.auditVerify({ tenant, query: { cursor } });
  let answer = await step();
  const finish = async (): Promise<void> => {
    while (answer.next !== null) answer = await step(answer.next);
  };
  await working(() => `Checked ${answer.checked} events`, finish());
  const { fault, checked, head } = answer;
  if (fault) process.exitCode = EXIT.no;
  report(options, answer, [
    fault
      ? `The chain is broken at event ${fault.seq}: ${fault.kind}.`
      : `The chain is intact: ${count(checked, "event")}.`,
    !fault && `Keep its head elsewhere, to prove a later export: --head ${head.seq}:${head.hash}`,
  ]);
}

function parseHead(text: string): Head {
  const [, seq, hash] = /^(\d+):(\S+)$/.exec(text) ?? [];
  if (!hash) throw new InvalidArgumentError("Give it as seq:hash, as `audit verify` prints it.");
  return { seq: Number(seq), hash };
}

export function addAudit(program: Command): void {
  const audit = program.command("audit").description("read, follow, export and verify the record of calls and changes");
  addFilters(tenantCommand(audit, "list", "print the latest events, oldest first; with --json, one to a line", true))
    .option("-n, --limit <number>", "how many", positiveInteger, 50)
    .addOption(new Option("-f, --follow", "go on printing new ones").conflicts(["until", "fleet"]))
    .addOption(fleetOption("every tenant's events and the fleet's own"))
    .action(list);
  addFilters(tenantCommand(audit, "export", "download events; only whole JSON Lines can be verified"))
    .addOption(new Option("--format <format>", "the format").choices(["jsonl", "csv", "cef"]).default("jsonl"))
    .option("-o, --output <file>", "write to a file, not to standard output")
    .addOption(fleetOption("the fleet's own changes"))
    .action(download);
  tenantCommand(audit, "verify [file]", "check the chain at the gateway, or in an exported file with no gateway")
    .option("--head <seq:hash>", "a head that you kept, which the file must contain", parseHead)
    .addOption(fleetOption("the chain of the fleet's own changes"))
    .action((file: string | undefined, options: FleetOptions) =>
      file === undefined ? verifyStored(options) : verifyFile(file, options),
    );
  audit.addHelpText("after", "\n`callgate audit` alone is `callgate audit list`, and takes its options.");
}
