import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { addApprovals } from "./commands/approvals.ts";
import { addAudit } from "./commands/audit.ts";
import { addCall } from "./commands/call.ts";
import { addConfig } from "./commands/config.ts";
import { addConnect } from "./commands/connect.ts";
import { addConnections } from "./commands/connections.ts";
import { addDemo } from "./commands/demo.ts";
import { addDeploy } from "./commands/deploy.ts";
import { addDev } from "./commands/dev.ts";
import { addDoctor } from "./commands/doctor.ts";
import { addFleet } from "./commands/fleet.ts";
import { addKeys } from "./commands/keys.ts";
import { addOpen } from "./commands/open.ts";
import { addRevoke } from "./commands/revoke.ts";
import { addSecrets } from "./commands/secrets.ts";
import { addStatus } from "./commands/status.ts";
import { refuseRepeats } from "./options.ts";
import { EXIT, note } from "./output.ts";
import { PACKAGE_ROOT } from "./wrangler.ts";

const { version, description } = JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8")) as {
  version: string;
  description: string;
};

const GROUPS = {
  "Run it:": [addDemo, addDev, addDeploy, addDoctor],
  "Configure:": [addConfig, addSecrets],
  "Connect agents:": [addKeys, addConnect, addCall, addConnections],
  "Take access away:": [addRevoke],
  "Watch and decide:": [addStatus, addApprovals, addAudit, addOpen],
  "Many tenants:": [addFleet],
};

const EXIT_CODES = `
Exit codes: 0 done; ${EXIT.failed} failed; ${EXIT.usage} bad usage; ${EXIT.unconfirmed} done, but not all is confirmed; ${EXIT.no} a call was refused, or a check found a fault.`;

export function makeProgram(): Command {
  const program = new Command("callgate")
    .description(description)
    .version(version)
    // Otherwise `revoke --version v2` would print the program's version, revoke nothing, and exit with 0.
    .enablePositionalOptions()
    .showHelpAfterError("Add --help for usage.")
    .configureOutput({ outputError: (text) => note(text.trimEnd().split("\n")) })
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT.usage))
    .addHelpText("after", EXIT_CODES);

  for (const [heading, adders] of Object.entries(GROUPS)) for (const add of adders) add(program.commandsGroup(heading));
  refuseRepeats(program);
  return program;
}
