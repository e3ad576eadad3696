import type { Caller } from "../policy/caller.ts";
import { isoTime } from "../policy/fields.ts";
import { allEndpoints } from "../policy/policy.ts";
import { Problem } from "../policy/problem.ts";
import { holdsScope, matchesServer, matchesWhat, matchesWho, type Selector, toolPatterns } from "../policy/selector.ts";
import type { InFlight } from "./commit.ts";
import type { Core } from "./core.ts";
import { knownTools } from "./known.ts";
import { type Receipt, receiptOf, type ReceiptQuery } from "./receipts.ts";
import { activeRevocations, allRevocations, findRevocation, type Revocation, ruleOf } from "./revocations.ts";
import { selects, usesOf } from "./usage.ts";
import { callersOf, isOwn, type Viewer } from "./viewer.ts";

/** A receipt as one user may see it. A figure that would count other users too is null. */
export interface OwnReceipt extends Omit<Receipt, "reason" | "inFlight" | "allowedSince"> {
  inFlight: InFlight | null;
  allowedSince: number | null;
  /** It applies only under a condition, whose text is the operator's and may name others. */
  conditional?: true;
}

/** A user's own doing is theirs to see. Who else did something is not. */
export function actorFor(user: string, by: string): string {
  if (by === `user:${user}` || by === "callgate") return by;
  return by.startsWith("user:") ? "approver" : "operator";
}

/** The part of a selector that is about these callers, if any is. A tool that they have no grant for stays unknown. */
function partFor(core: Core, callers: Caller[], { when: _when, ...selector }: Selector): Selector | undefined {
  const covered = callers.filter((caller) => matchesWho(selector, caller, true) && holdsScope(selector, caller));
  if (covered.length === 0) return undefined;
  if ((selector.server ?? selector.host ?? selector.version ?? selector.tool) === undefined) return selector;
  const grants = covered.flatMap((caller) =>
    core.state.grants.about(caller).filter((grant) => holdsScope(grant.selector, caller)),
  );
  const endpoints = allEndpoints(core.state).filter(
    (endpoint) => matchesServer(selector, endpoint) && grants.some((grant) => matchesServer(grant.selector, endpoint)),
  );
  if (endpoints.length === 0) return undefined;
  if (selector.tool === undefined || selector.tool === "*") return selector;
  const tools = knownTools(core, endpoints).filter(
    (tool) => matchesWhat(selector, tool, true) && grants.some((grant) => matchesWhat(grant.selector, tool)),
  );
  const patterns = toolPatterns(selector).filter((tool) => tools.some((each) => matchesWhat({ tool }, each, true)));
  if (patterns.length === 0) return undefined;
  return typeof selector.tool === "string" ? selector : { ...selector, tool: patterns };
}

/** Only each tool's latest use is kept, so a use after a lift hides the last one before the revocation. */
function lastOwnUse(core: Core, viewer: Viewer, revocation: Revocation): string | null {
  const rule = ruleOf("", 0, revocation.target, revocation);
  const last = usesOf(core, viewer.caller.user)
    .filter(({ caller, target }) => isOwn(viewer, caller) && selects(rule, caller, target))
    .reduce((latest, { at }) => Math.max(latest, at), 0);
  return last === 0 || last > Date.parse(revocation.at) ? null : isoTime(last);
}

/** Field by field, so that whatever is added to a receipt later stays with the operator until it is named here. */
export function asOwnReceipt(core: Core, viewer: Viewer, revocation: Revocation, target: Selector): OwnReceipt {
  const { user } = viewer.caller;
  const receipt = receiptOf(core, revocation, user);
  const { id, revision, at, by, owner, status, message, expiresAt, issuedBefore, keepListed, endedAt, endedBy } =
    receipt;
  const isOnlyTheirs = revocation.target.user === user;
  const agents = receipt.agents.filter((report) => isOwn(viewer, report));
  return {
    ...{
      id,
      revision,
      at,
      by: actorFor(user, by),
      owner,
      target,
      status,
      message,
      expiresAt,
      issuedBefore,
      keepListed,
    },
    ...{ endedAt, endedBy: endedBy && actorFor(user, endedBy) },
    conditional: revocation.target.when === undefined ? undefined : true,
    inFlight: isOnlyTheirs ? receipt.inFlight : null,
    lastAllowedAt: isOnlyTheirs ? receipt.lastAllowedAt : lastOwnUse(core, viewer, revocation),
    allowedSince: isOnlyTheirs || receipt.allowedSince === 0 ? receipt.allowedSince : null,
    attemptsSince: agents.reduce((sum, { attempts }) => sum + attempts, 0),
    agents,
  };
}

function shownTarget(core: Core, viewer: Viewer, callers: Caller[], revocation: Revocation): Selector | undefined {
  const { owner, target } = revocation;
  if (owner !== "user") return partFor(core, callers, target);
  const isTheirs = viewer.isPerson ? target.user === viewer.caller.user : matchesWho(target, viewer.caller);
  return isTheirs ? target : undefined;
}

export function listOwnReceipts(
  core: Core,
  viewer: Viewer,
  { status, limit, cursor = Infinity }: ReceiptQuery,
): { revocations: OwnReceipt[]; next: string | null } {
  const callers = callersOf(core, viewer);
  const candidates =
    status === "active" ? activeRevocations(core).toSorted((a, b) => b.revision - a.revision) : allRevocations(core);
  const revocations: OwnReceipt[] = [];
  for (const revocation of candidates) {
    if (revocation.revision >= cursor || (status !== "all" && revocation.status !== status)) continue;
    const target = shownTarget(core, viewer, callers, revocation);
    if (!target) continue;
    if (revocations.length === limit) return { revocations, next: String(revocations.at(-1)?.revision) };
    revocations.push(asOwnReceipt(core, viewer, revocation, target));
  }
  return { revocations, next: null };
}

export function getOwnReceipt(core: Core, viewer: Viewer, id: string): OwnReceipt {
  const revocation = findRevocation(core, id);
  const target = revocation && shownTarget(core, viewer, callersOf(core, viewer), revocation);
  if (!revocation || !target) throw new Problem(404, "There is no such revocation among yours.");
  return asOwnReceipt(core, viewer, revocation, target);
}
