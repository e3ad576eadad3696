// Answers that several commands print.

import type { AdminResult } from "../client/admin.ts";
import { columns, count, EXIT, indent, type Line, table, who } from "./output.ts";

type TenantReceipt = AdminResult<"revoke">;
type FleetReceipt = AdminResult<"revokeFleet">;
export type Receipt = TenantReceipt | FleetReceipt;

type Acknowledgement = { inFlight?: TenantReceipt["inFlight"]; tenants?: FleetReceipt["tenants"] };

function inFlightText({ finished, cut, unconfirmed }: TenantReceipt["inFlight"]): string {
  return `${cut} cut, ${finished} finished, ${unconfirmed} unconfirmed`;
}

/** What is not confirmed, which also sets the exit code. */
function doubts({ inFlight, tenants }: Acknowledgement): string[] {
  const found: string[] = [];
  if (inFlight?.unconfirmed) {
    const calls = count(inFlight.unconfirmed, "running call");
    found.push(`NOT CONFIRMED: ${calls} may not have stopped yet. New calls are decided under the change.`);
  }
  if (tenants && tenants.confirmed < tenants.total) {
    const pending = count(tenants.total - tenants.confirmed, "tenant");
    found.push(`NOT CONFIRMED in ${pending}: ${tenants.pending.join(", ")}. The gateway keeps trying.`);
    found.push(...indent(tenants.reasons.map(({ tenant, reason }) => `${tenant}: ${reason}`)));
  }
  if (found.length > 0) process.exitCode = EXIT.unconfirmed;
  return found;
}

export function confirmation(answer: Acknowledgement): Line[] {
  const { inFlight, tenants } = answer;
  return [
    inFlight && inFlight.cut + inFlight.finished > 0 && `Running calls: ${inFlightText(inFlight)}.`,
    tenants && `Confirmed in ${tenants.confirmed} of ${count(tenants.total, "tenant")}.`,
    ...doubts(answer),
  ];
}

export function selectorText(target: Receipt["target"]): string {
  const parts = Object.entries(target).map(([field, value]) => `${field} ${[value].flat().join(" or ")}`);
  return parts.join(", ") || "everything";
}

export function receiptLines(receipt: Receipt & { uncounted?: number }): Line[] {
  const { status, endedAt, endedBy, allowedSince, agents, uncounted = 0 } = receipt;
  const tenants = "tenants" in receipt ? receipt.tenants : undefined;
  const provider = "provider" in receipt ? receipt.provider : undefined;
  const isStillValid = provider === "pending" || provider === "failed";
  const fields = [
    ["Revocation", receipt.id],
    ["Covers", selectorText(receipt.target)],
    ["Issued before", receipt.issuedBefore],
    ["Status", endedAt ? `${status} at ${endedAt} by ${endedBy}` : status],
    ["Made", `${receipt.at} by ${receipt.by}, revision ${receipt.revision}`],
    ["Expires", receipt.expiresAt],
    ["Reason", receipt.reason],
    ["Message", receipt.message],
    ["Tenants", tenants && `${tenants.confirmed} of ${tenants.total} confirmed`],
    ["Running calls", inFlightText(receipt.inFlight)],
    ["Provider tokens", provider],
    ["Last allowed", receipt.lastAllowedAt ?? "never"],
    ["Allowed since", allowedSince],
    ["Refused since", receipt.attemptsSince],
  ];
  const rows = agents.map((each) => [
    "tenant" in each ? `${each.tenant}: ${who(each)}` : who(each),
    each.attempts,
    each.notifiedAt,
    each.relistedAt,
  ]);
  if (allowedSince + uncounted > 0 || isStillValid) process.exitCode = EXIT.unconfirmed;
  return [
    ...columns(fields.filter(([, value]) => value !== undefined)),
    ...(rows.length > 0 ? ["", ...table(["CALLER", "ATTEMPTS", "NOTIFIED", "LISTED AGAIN"], rows)] : []),
    allowedSince > 0 && `NOT CONFIRMED: the record has ${count(allowedSince, "call")} allowed while this held.`,
    uncounted > 0 && `NOT CONFIRMED: ${count(uncounted, "tenant")} did not answer, and the counts leave them out.`,
    isStillValid && "NOT CONFIRMED: Callgate no longer uses the tokens, but their provider has not revoked them.",
    ...doubts(receipt),
  ];
}

export function serverLines(servers: AdminResult<"status">["servers"]): Line[] {
  const versions = Object.entries(servers).flatMap(([server, { versions }]) =>
    Object.entries(versions).map(([version, status]) => ({
      ...status,
      name: Object.keys(versions).length > 1 ? `${server} ${version}` : server,
    })),
  );
  if (versions.length === 0) return ["There are no servers."];
  const rows = versions.map(({ name, health, tools, calls, errors, url }) => [
    name,
    health,
    tools.length,
    calls,
    errors,
    url,
  ]);
  return [
    ...table(["SERVER", "HEALTH", "TOOLS", "CALLS", "ERRORS", "URL"], rows),
    ...versions.map(({ name, problem }) => problem && `${name}: ${problem}`),
    ...versions.flatMap(({ name, withheld }) =>
      withheld.map((each) => `${name} withholds ${each.name}: ${each.reason}`),
    ),
    ...Object.entries(servers).map(
      ([name, { changed }]) =>
        changed.length > 0 && `${name}: ${count(changed.length, "changed tool")} await \`callgate servers review\`.`,
    ),
  ];
}
