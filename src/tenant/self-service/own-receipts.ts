import type { Caller } from "../../policy/caller.ts";
import { isoTime } from "../../policy/fields.ts";
import { allEndpoints, type Endpoint } from "../../policy/policy.ts";
import { Problem } from "../../policy/problem.ts";
import {
  holdsScope,
  matchesServer,
  matchesWhat,
  matchesWho,
  type Selector,
  type Target,
  toolPatterns,
} from "../../policy/selector.ts";
import type { InFlight } from "../commit.ts";
import type { Core } from "../core.ts";
import { knownTools } from "../revocations/known.ts";
import { type Receipt, receiptOf, type ReceiptQuery } from "../revocations/receipts.ts";
import {
  activeRevocations,
  allRevocations,
  findRevocation,
  type Revocation,
  ruleOf,
} from "../revocations/revocations.ts";
import { selects, type Use, usesOf } from "../revocations/usage.ts";
import { callersOf, isOwn, type Viewer } from "./viewer.ts";

/** A receipt as one user may see it. A figure that would count other users too is null. */
export interface OwnReceipt extends Omit<Receipt, "reason" | "inFlight" | "allowedSince"> {
  inFlight: InFlight | null;
  allowedSince: number | null;
  /** It applies only under a condition, whose text is the operator's and may name others. */
  conditional?: true;
}

/** What a viewer has a grant for and has used, worked out once for all the revocations of a list. */
interface Sight {
  viewer: Viewer;
  callers: Caller[];
  endpoints: Endpoint[];
  /** The granted tools that a name or a pattern could mean. */
  toolsLike: (pattern: string) => Target[];
  uses: Use[];
}

function sightOf(core: Core, viewer: Viewer): Sight {
  const callers = callersOf(core, viewer);
  const held = callers.flatMap((caller) =>
    core.state.grants.about(caller).filter(({ selector }) => holdsScope(selector, caller)),
  );
  const grants = Map.groupBy(new Set(held), ({ selector }) => selector.server);
  const isGranted = (target: Target, matches: typeof matchesServer): boolean =>
    grants.get(target.server)?.some(({ selector }) => matches(selector, target)) ?? false;
  const endpoints = allEndpoints(core.state).filter((endpoint) => isGranted(endpoint, matchesServer));
  let known: { all: Target[]; byName: Map<string, Target[]>; byExposed: Map<string, Target[]> } | undefined;
  const toolsLike = (pattern: string): Target[] => {
    if (!known) {
      const all = knownTools(core, endpoints).filter((tool) => isGranted(tool, matchesWhat));
      known = {
        all,
        byName: Map.groupBy(all, ({ tool }) => tool),
        byExposed: Map.groupBy(all, ({ exposed }) => exposed),
      };
    }
    return pattern.includes("*")
      ? known.all
      : [...(known.byName.get(pattern) ?? []), ...(known.byExposed.get(pattern) ?? [])];
  };
  const uses = usesOf(core, viewer.caller.user).filter(({ caller }) => isOwn(viewer, caller));
  return { viewer, callers, endpoints, toolsLike, uses };
}

/** A user's own doing is theirs to see. Who else did something is not. */
export function actorFor(user: string, by: string): string {
  if (by === `user:${user}` || by === "callgate") return by;
  return by.startsWith("user:") ? "approver" : "operator";
}

/** The part of a revocation's selector that is about the viewer, if any is. What they have no grant for stays unknown. */
function shownTarget(
  { viewer, callers, endpoints, toolsLike }: Sight,
  { owner, target }: Revocation,
): Selector | undefined {
  if (owner === "user") {
    return target.user === viewer.caller.user && (viewer.isPerson || matchesWho(target, viewer.caller))
      ? target
      : undefined;
  }
  if (!callers.some((caller) => matchesWho(target, caller, true) && holdsScope(target, caller))) return undefined;
  const { when: _when, ...selector } = target;
  if ((selector.server ?? selector.host ?? selector.version ?? selector.tool) === undefined) return selector;
  if (!endpoints.some((endpoint) => matchesServer(selector, endpoint))) return undefined;
  const patterns = toolPatterns(selector).filter(
    (tool) => tool === "*" || toolsLike(tool).some((each) => matchesWhat({ ...selector, tool }, each, true)),
  );
  if (patterns.length === 0) return undefined;
  return Array.isArray(selector.tool) ? { ...selector, tool: patterns } : selector;
}

/** Only each tool's latest use is kept, so a use after a lift hides the last one before the revocation. */
function lastOwnUse({ uses }: Sight, revocation: Revocation): string | null {
  const rule = ruleOf("", 0, revocation.target, revocation);
  const last = uses.reduce(
    (latest, { caller, target, at }) => (at > latest && selects(rule, caller, target) ? at : latest),
    0,
  );
  return last === 0 || last > Date.parse(revocation.at) ? null : isoTime(last);
}

/** Field by field, so that whatever is added to a receipt later stays with the operator until it is named here. */
function narrow(core: Core, sight: Sight, revocation: Revocation, target: Selector): OwnReceipt {
  const { user } = sight.viewer.caller;
  const receipt = receiptOf(core, revocation, user);
  const { id, revision, at, by, owner, status, endedAt, endedBy } = receipt;
  const { message, expiresAt, issuedBefore, keepListed, provider } = receipt;
  const isOnlyTheirs = target.user === user;
  const agents = receipt.agents.filter((report) => isOwn(sight.viewer, report));
  return {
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
    provider,
    endedAt,
    endedBy: endedBy && actorFor(user, endedBy),
    conditional: revocation.target.when === undefined ? undefined : true,
    inFlight: isOnlyTheirs ? receipt.inFlight : null,
    lastAllowedAt: isOnlyTheirs ? receipt.lastAllowedAt : lastOwnUse(sight, revocation),
    allowedSince: isOnlyTheirs || receipt.allowedSince === 0 ? receipt.allowedSince : null,
    attemptsSince: agents.reduce((sum, { attempts }) => sum + attempts, 0),
    agents,
  };
}

export function listOwnReceipts(
  core: Core,
  viewer: Viewer,
  { status, limit, cursor = Infinity }: ReceiptQuery,
): { revocations: OwnReceipt[]; next: string | null } {
  const sight = sightOf(core, viewer);
  const candidates =
    status === "active" ? activeRevocations(core).toSorted((a, b) => b.revision - a.revision) : allRevocations(core);
  const revocations: OwnReceipt[] = [];
  for (const revocation of candidates) {
    if (revocation.revision >= cursor || (status !== "all" && revocation.status !== status)) continue;
    const target = shownTarget(sight, revocation);
    if (!target) continue;
    if (revocations.length === limit) return { revocations, next: String(revocations.at(-1)?.revision) };
    revocations.push(narrow(core, sight, revocation, target));
  }
  return { revocations, next: null };
}

export function getOwnReceipt(core: Core, viewer: Viewer, id: string): OwnReceipt {
  const sight = sightOf(core, viewer);
  const revocation = findRevocation(core, id);
  const target = revocation && shownTarget(sight, revocation);
  if (!revocation || !target) throw new Problem(404, "There is no such revocation among yours.");
  return narrow(core, sight, revocation, target);
}

/** Those of these revocations whose receipts the viewer is not shown. */
export function withheldRevocations(core: Core, viewer: Viewer, ids: string[]): string[] {
  const sight = sightOf(core, viewer);
  return ids.filter((id) => {
    const revocation = findRevocation(core, id);
    return !revocation || !shownTarget(sight, revocation);
  });
}
