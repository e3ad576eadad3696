import type { Command } from "commander";
import { examine, type Finding } from "../doctor.ts";
import { type GatewayOptions, tenantCommand } from "../options.ts";
import { EXIT, print, report } from "../output.ts";

export function addDoctor(program: Command): void {
  tenantCommand(program, "doctor", "check a running gateway from outside, as agents meet it").action(
    async (options: GatewayOptions) => {
      const findings: Finding[] = [];
      for await (const finding of examine(options)) {
        findings.push(finding);
        if (finding.result === "fail") process.exitCode = EXIT.no;
        if (!options.json) print([`${finding.result.padEnd(4)}  ${finding.check.padEnd(17)}  ${finding.detail}`]);
      }
      report(options, { findings }, []);
    },
  );
}
