import type { Command } from "commander";
import { type GatewayOptions, tenantCommand } from "../options.ts";
import { columns, report, table, who } from "../output.ts";
import { openTenant } from "../target.ts";
import { confirmation } from "../views.ts";

async function list(options: GatewayOptions): Promise<void> {
  const { admin, tenant } = await openTenant(options);
  const answer = await admin.listApprovals({ tenant });
  const rows = answer.approvals.map((each) => [
    each.id,
    each.status,
    who(each),
    `${each.server}__${each.tool}`,
    each.expiresAt,
  ]);
  report(options, answer, table(["ID", "STATUS", "CALLER", "TOOL", "EXPIRES"], rows));
}

async function show(id: string, options: GatewayOptions): Promise<void> {
  const { admin, tenant } = await openTenant(options);
  const approval = await admin.getApproval({ tenant, id });
  const fields = [
    ["Status", approval.status],
    ["Caller", who(approval)],
    ["Tool", `${approval.server}__${approval.tool}`],
    ["Expires", approval.expiresAt],
    ["Arguments", approval.arguments],
  ];
  report(options, approval, columns(fields));
}

function decide(operation: "approve" | "deny"): (id: string, options: GatewayOptions) => Promise<void> {
  return async (id, options) => {
    const { admin, tenant } = await openTenant(options);
    const answer = await admin[operation]({ tenant, id });
    report(options, answer, [
      `${answer.server}__${answer.tool} for ${who(answer)} is ${answer.status}.`,
      ...confirmation(answer),
    ]);
  };
}

export function addApprovals(program: Command): void {
  const approvals = program.command("approvals").description("list, approve and deny the calls that wait for a person");
  tenantCommand(approvals, "list", "list them", true).action(list);
  tenantCommand(approvals, "show <id>", "show one, with its exact arguments").action(show);
  tenantCommand(approvals, "approve <id>", "let the agent's retry run once").action(decide("approve"));
  tenantCommand(approvals, "deny <id>", "refuse it").action(decide("deny"));
}
