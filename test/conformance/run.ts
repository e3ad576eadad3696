// node test/conformance/run.ts [--direct] [--verbose] [--only 2026-07-28]
// Runs the official server suite through the gateway, or with --direct against the fixture alone.
import { parseArgs } from "node:util";
import { stopAll } from "../support/cleanup.ts";
import { startFixture } from "./fixture.ts";
import { startFront } from "./front.ts";
import { runSuite, type Scenario } from "./suite.ts";

const { values: flags } = parseArgs({
  options: { direct: { type: "boolean" }, verbose: { type: "boolean" }, only: { type: "string" } },
});

const RUNS = [
  { revision: "2025-11-25", server: "older", title: "2025-11-25" },
  { revision: "2026-07-28", server: "both", title: "2026-07-28" },
  { revision: "2025-11-25", server: "both", title: "2025-11-25 to a 2026-07-28 upstream" },
].filter(({ title }) => title.endsWith(flags.only ?? ""));

const having = (status: string, { checks }: Scenario) => checks.filter((check) => check.status === status);
const failed = (scenario: Scenario) => scenario.checks.length === 0 || having("FAILURE", scenario).length > 0;
const passed = (scenario: Scenario) => !failed(scenario) && having("SUCCESS", scenario).length > 0;

function report(title: string, scenarios: Scenario[]) {
  const count = (required: boolean) => {
    const group = scenarios.filter((scenario) => scenario.required === required);
    return `${group.filter(passed).length} of ${group.length}`;
  };
  console.log(`${title}: ${count(true)} required scenarios pass, and ${count(false)} others`);
  for (const scenario of scenarios) {
    if (scenario.checks.length === 0) console.log(`  FAILURE ${scenario.name}: it did not run`);
    else if (!failed(scenario) && !passed(scenario)) console.log(`  SKIPPED ${scenario.name}`);
    for (const check of [...having("FAILURE", scenario), ...having("WARNING", scenario)]) {
      console.log(`  ${check.status} ${scenario.name}, ${check.id}: ${check.errorMessage ?? ""}`);
      if (flags.verbose) console.log(`    ${JSON.stringify(check.details)}`);
    }
  }
  if (scenarios.some((scenario) => (scenario.required ? !passed(scenario) : failed(scenario)))) process.exitCode = 1;
}

try {
  const upstreams = await startFixture();
  const urls = flags.direct ? upstreams : await startFront(upstreams);
  for (const { revision, server, title } of RUNS) report(title, await runSuite(urls[server], revision));
} finally {
  await stopAll();
}
