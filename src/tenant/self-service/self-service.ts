// What a user may see and do about their own access. The page and the `me/` API both come through here.

import { grantedServers } from "../../policy/listing.ts";
import { Problem } from "../../policy/problem.ts";
import type { Selector } from "../../policy/selector.ts";
import { type ApprovalView, decideApproval, getApproval, listApprovals } from "../calls/approvals.ts";
import type { Committed } from "../commit.ts";
import {
  type ConnectionInfo,
  listConnections,
  removeConnection,
  restoreConnection,
} from "../connections/connections.ts";
import type { Core } from "../core.ts";
import { type Author, lift, revoke } from "../revocations/revocations.ts";
import { listOwnAgents } from "./own-agents.ts";
import { actorFor, getOwnReceipt, listOwnReceipts, type OwnReceipt, withheldRevocations } from "./own-receipts.ts";
import { listOwnTools } from "./own-tools.ts";
import { agentViewer, callersOf, isOwn, type Viewer } from "./viewer.ts";

function authorOf({ caller: { user } }: Viewer): Required<Author> {
  return { owner: "user", by: `user:${user}`, user };
}

function requirePerson({ isPerson }: Viewer): void {
  if (isPerson) return;
  throw new Problem(
    403,
    "An agent's credential can take access away but not give it. The person must do this on their page.",
  );
}

function listOwnConnections(core: Core, viewer: Viewer): ConnectionInfo[] {
  const groups = callersOf(core, viewer).flatMap((caller) => caller.groups);
  return listConnections(core, viewer.caller.user, [...new Set(groups)]);
}

/** The same answer for a server that does not exist and for one that is not the user's. */
function requireOwnServer(core: Core, viewer: Viewer, server: string): void {
  if (callersOf(core, viewer).some((caller) => grantedServers(core.state, caller, [server]).length > 0)) return;
  if (listOwnConnections(core, viewer).some((each) => each.server === server)) return;
  throw new Problem(404, "There is no such server among your connections.");
}

async function removeOwnConnection(core: Core, viewer: Viewer, server: string): Promise<OwnReceipt> {
  requireOwnServer(core, viewer, server);
  const { user, by } = authorOf(viewer);
  const { id } = await removeConnection(core, user, server, by);
  return getOwnReceipt(core, viewer, id);
}

function restoreOwnConnection(core: Core, viewer: Viewer, server: string): Promise<Committed> {
  requirePerson(viewer);
  requireOwnServer(core, viewer, server);
  const { user, by } = authorOf(viewer);
  return restoreConnection(core, user, server, by);
}

async function revokeOwn(core: Core, viewer: Viewer, selector: Selector): Promise<OwnReceipt> {
  const author = authorOf(viewer);
  const { id } = await revoke(core, { ...selector, user: author.user }, author);
  return getOwnReceipt(core, viewer, id);
}

function removeOwnTool(core: Core, viewer: Viewer, server: string, tool: string): Promise<OwnReceipt> {
  if (listOwnTools(core, viewer, [server]).some((each) => each.tool === tool))
    return revokeOwn(core, viewer, { server, tool });
  throw new Problem(404, "There is no such tool among yours. Give the server's own name for it.");
}

function removeOwnAgent(core: Core, viewer: Viewer, id: string): Promise<OwnReceipt> {
  const found = listOwnAgents(core, viewer).find((each) => each.id === id);
  if (!found) throw new Problem(404, "There is no such agent among yours.");
  return revokeOwn(core, viewer, found.agent === null ? { key: id } : { agent: id });
}

async function liftOwn(core: Core, viewer: Viewer, id: string): Promise<OwnReceipt> {
  requirePerson(viewer);
  getOwnReceipt(core, viewer, id);
  const committed = await lift(core, id, authorOf(viewer));
  return { ...getOwnReceipt(core, viewer, id), ...committed };
}

/** A person may know which approver decided. Nobody is told an operator's name. */
function shownApproval<Approval extends ApprovalView>({ caller, isPerson }: Viewer, approval: Approval): Approval {
  const { decidedBy: by, canDecide } = approval;
  const isNamed = by === undefined || (isPerson && by.startsWith("user:"));
  return { ...approval, decidedBy: isNamed ? by : actorFor(caller.user, by), canDecide: isPerson && canDecide };
}

/** An agent sees the requests that it made, and none that its user is merely asked to decide. */
function listOwnApprovals(core: Core, viewer: Viewer): ApprovalView[] {
  return listApprovals(core, viewer.caller)
    .filter((each) => viewer.isPerson || isOwn(viewer, each))
    .map((each) => shownApproval(viewer, each));
}

function getOwnApproval(core: Core, viewer: Viewer, id: string): ApprovalView {
  const approval = getApproval(core, id, viewer.caller);
  if (viewer.isPerson || isOwn(viewer, approval)) return shownApproval(viewer, approval);
  throw new Problem(404, "There is no such approval. It may have expired.");
}

/** Whoever a call was made for may always withdraw it, even if a yes is someone else's to give. */
function decideOwnApproval(
  core: Core,
  viewer: Viewer,
  id: string,
  status: "approved" | "denied",
): Promise<ApprovalView & Committed> {
  if (status === "approved") requirePerson(viewer);
  const isWithdrawal = isOwn(viewer, getOwnApproval(core, viewer, id)) && status === "denied";
  return decideApproval(core, id, status, authorOf(viewer).by, isWithdrawal ? undefined : viewer.caller);
}

export const selfServiceOperations = {
  agentViewer,
  listOwnConnections,
  removeOwnConnection,
  restoreOwnConnection,
  listOwnTools,
  removeOwnTool,
  listOwnAgents,
  removeOwnAgent,
  listOwnReceipts,
  getOwnReceipt,
  withheldRevocations,
  liftOwn,
  listOwnApprovals,
  getOwnApproval,
  decideOwnApproval,
};
