import { availableParallelism, cpus, loadavg } from "node:os";
import { Argument, Command, InvalidArgumentError } from "commander";
import { stopAll } from "../support/cleanup.ts";
import { audit } from "./cases/audit.ts";
import { cold, cost } from "./cases/cost.ts";
import { download, latency, rival, small, sse, upload } from "./cases/relay.ts";
import { refused, revoke, slow, streams } from "./cases/revocation.ts";
import { fleet, growth, list, rules, tenants } from "./cases/scale.ts";
import { missed } from "./report.ts";
import { settings } from "./settings.ts";
import { startBenchUpstream, type BenchUpstream } from "./upstream.ts";

const CASES: Record<string, [(upstream: BenchUpstream) => Promise<void>, string]> = {
  small: [small, "small calls on 64 connections, by key and JWT, in both eras"],
  rival: [rival, "the same beside civic, the fastest other proxy"],
  latency: [latency, "small calls on one connection"],
  sse: [sse, "answers as event streams, on 64 connections"],
  upload: [upload, "1 MB arguments, on 8 connections"],
  download: [download, "5 MB results, on 4 connections"],
  slow: [slow, "an upstream that takes 200 ms, on 500 connections and 3 isolates"],
  revoke: [revoke, "from a revocation to its acknowledgement, under the load of `slow`"],
  refused: [refused, "a revoked agent that keeps retrying, and what that does to others"],
  streams: [streams, "1,000 notification streams on 3 isolates"],
  list: [list, "a list of 1,000 tools"],
  rules: [rules, "small calls under 10,000 revocations and 1,000 grants"],
  growth: [growth, "ten times the tools, grants and users"],
  tenants: [tenants, "200 connections spread over 1, 10 and 100 tenants"],
  cold: [cold, "bundle size and cold start"],
  cost: [cost, "CPU, object requests and rows written per call"],
  fleet: [fleet, "one revocation across 200 and 5,000 tenants"],
  audit: [audit, "queries and an export at 100,000 and a million rows"],
};

function positive(text: string) {
  if (!(Number(text) > 0 && Number.isFinite(Number(text)))) throw new InvalidArgumentError("Use a positive number.");
  return Number(text);
}

const summaries = Object.entries(CASES).map(([name, [, summary]]) => `  ${name.padEnd(10)}${summary}`);
const program = new Command("./run bench")
  .description("Times Callgate and its rivals in turns against one upstream on loopback, and checks every answer.")
  .addArgument(new Argument("[case...]", "the cases to run; all by default").choices(Object.keys(CASES)))
  .option("--seconds <n>", "load on each contender in a case, split into five rounds", positive, settings.seconds)
  .option("--scale <fraction>", "shrink the counts of streams, rules, tenants and rows", positive, settings.scale)
  .option("--profile", "save CPU profiles of the gateway's isolate, and print the costliest functions", false)
  .addHelpText("after", `\nCases:\n${summaries.join("\n")}\n\nA wrong answer fails the run; a missed target is listed.`)
  .parse();
Object.assign(settings, program.opts());

const machine = `${cpus()[0].model}, ${availableParallelism()} cores, load ${loadavg()[0].toFixed(1)}`;
console.log(`${machine}; Node ${process.version}; ${settings.seconds} s a contender, scale ${settings.scale}`);
console.log('"harness %" is the core used by the load generator and the upstream. Near 100, they are the limit.');

const failed: string[] = [];
for (const name of program.args.length > 0 ? program.args : Object.keys(CASES)) {
  const [run, summary] = CASES[name];
  settings.currentCase = name;
  console.log(`\n${name}: ${summary}`);
  try {
    await run(await startBenchUpstream());
  } catch (error) {
    failed.push(name);
    console.error(error);
  }
  await stopAll();
}

if (missed.length > 0) console.log(`\nTargets missed:\n  ${missed.join("\n  ")}`);
if (failed.length > 0) console.log(`\nFailed: ${failed.join(", ")}`);
if (missed.length + failed.length === 0) console.log("\nEvery target was met.");
process.exit(failed.length > 0 ? 1 : 0);
