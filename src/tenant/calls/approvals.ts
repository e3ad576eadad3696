import { randomId } from "../../identity/seal.ts";
import type { ApprovalState, Call, Refused } from "../../policy/call.ts";
import type { Caller } from "../../policy/caller.ts";
import { sha256 } from "../../policy/digest.ts";
import { isoTime } from "../../policy/fields.ts";
import { canonical } from "../../policy/json.ts";
import { LIMITS, TIMES } from "../../policy/limits.ts";
import type { ApprovalRule } from "../../policy/policy.ts";
import { Problem } from "../../policy/problem.ts";
import { isInForce } from "../../policy/revocation.ts";
import { matchesWho } from "../../policy/selector.ts";
import { withGroups } from "../callers/credentials.ts";
import { commit, type Committed } from "../commit.ts";
import { type Core, perTenant, within } from "../core.ts";
import { noteChange, type Page } from "../record/journal.ts";
import { findRevocation } from "../revocations/revocations.ts";
import { type Key, table } from "../store.ts";

export interface Approval {
  id: string;
  status: ApprovalState["status"] | "used";
  user: string;
  agent?: string;
  server: string;
  version: string;
  kind: Call["kind"];
  /** The upstream's own name for the tool, or for the prompt or resource. */
  tool: string;
  /** Exactly as the agent sent them, as JSON text. Deleted once the approval is denied, used or expired. */
  arguments?: string;
  /** Absent if the user decides. */
  approvers?: ApprovalRule["approvers"];
  rule: string;
  createdAt: string;
  expiresAt: string;
  decidedBy?: string;
}

interface Stored extends Omit<Approval, "arguments"> {
  lifeMs: number;
  /** The call that spent it, or that call's latest round. */
  lastCall?: string;
}

/** How long a retry that follows a URL elicitation waits for the person. */
const DECISION_WAIT_MS = 25_000;

/** Characters of arguments in one list, which must fit in memory and in one RPC message. */
const LISTED_ARGUMENTS = 2_000_000;

/** By user and by the digest of all that an approval binds. */
const stored = table<Stored>("approval");
const keys = table<Key>("approval-id");
const argumentsOf = table<string>("approval-arguments");

const waitersOf = perTenant(() => new Map<string, PromiseWithResolvers<void>>());

/** By call, since every rule that selects one asks for it. */
const digests = new WeakMap<Call, string>();

function keyOf(rule: ApprovalRule, { user, agent, key }: Caller, call: Call): Key {
  const { server, version, kind, name, args = "{}" } = call;
  if (!digests.has(call)) digests.set(call, sha256(canonical(args)));
  return [user, sha256(JSON.stringify([agent, key, server, version, kind, name, rule.approvers, digests.get(call)]))];
}

function save(core: Core, key: Key, approval: Stored, args?: string): void {
  const expiresAt = Date.parse(approval.expiresAt);
  stored.put(core, key, approval, expiresAt);
  keys.put(core, [approval.id], key, expiresAt);
  if (args === undefined) argumentsOf.delete(core, [approval.id]);
  else argumentsOf.put(core, [approval.id], args, expiresAt);
}

function find(core: Core, id: string): [Key, Stored] | undefined {
  const key = keys.get(core, [id]);
  const approval = key && stored.get(core, key);
  return key && approval?.id === id ? [key, approval] : undefined;
}

/** A used approval still covers the next round of the call that used it, and only that one. */
export function approvalState(core: Core, rule: ApprovalRule, caller: Caller, call: Call): ApprovalState | undefined {
  if ((call.args?.length ?? 0) > LIMITS.approvalArgumentBytes) return undefined;
  const approval = stored.get(core, keyOf(rule, caller, call));
  if (!approval) return undefined;
  const { id, status, lastCall } = approval;
  if (status !== "used") return { id, status };
  return call.previous !== undefined && call.previous === lastCall ? { id, status: "approved" } : undefined;
}

/** Opens the request that an `approval_required` verdict points to, unless it is open already or cannot be. */
export function requestApproval(core: Core, page: Page, caller: Caller, verdict: Refused): Refused {
  const { approval: needed, call } = verdict;
  if (!needed || needed.state || !call) return verdict;
  const { server, version = "", kind, name: tool, args = "{}" } = call;
  const { user, agent } = caller;
  const { rule } = needed;
  if (args.length > LIMITS.approvalArgumentBytes) {
    const note = `They need approval, and are over the ${LIMITS.approvalArgumentBytes >> 10} KiB that a person is asked to read.`;
    return { ...verdict, decision: "forbidden", note };
  }
  const now = Date.now();
  const pending = stored.values(core, [user]).filter(({ status }) => status === "pending");
  if (pending.length >= LIMITS.pendingApprovalsPerUser) {
    const retryAfterMs = Math.min(...pending.map(({ expiresAt }) => Date.parse(expiresAt))) - now;
    return {
      ...verdict,
      decision: "rate_limited",
      retryAfterMs,
      note: `${pending.length} calls are waiting for approval already.`,
    };
  }
  const id = randomId("apr");
  const times = { createdAt: isoTime(now), expiresAt: isoTime(now + rule.lifeMs), lifeMs: rule.lifeMs };
  const what = { user, agent, server, version, tool };
  const { approvers } = rule;
  save(
    core,
    keyOf(rule, caller, call),
    { id, status: "pending", ...what, kind, approvers, rule: rule.id, ...times },
    args,
  );
  noteChange(core, page, { action: "approval.request", by: "callgate", approval: id, ...what, details: { approvers } });
  return { ...verdict, approval: { rule, state: { id, status: "pending" } } };
}

/** In the admission's own turn: with an await in between, two retries could both run on a single yes. */
export function spendApproval(core: Core, id: string, callId: string): void {
  const [key, approval] = find(core, id) ?? [];
  if (!key || !approval) return;
  save(core, key, { ...approval, status: "used", lastCall: callId, expiresAt: isoTime(Date.now() + TIMES.round) });
}

/** Undoes `spendApproval` for a call that the upstream cannot have run. */
export function restoreApproval(core: Core, id: string, callId: string, { previous, args }: Call): void {
  const [key, approval] = find(core, id) ?? [];
  if (!key || approval?.lastCall !== callId) return;
  if (previous !== undefined) return save(core, key, { ...approval, lastCall: previous });
  const expiresAt = isoTime(Date.now() + approval.lifeMs);
  save(core, key, { ...approval, status: "approved", lastCall: undefined, expiresAt }, args);
}

function mayDecide(core: Core, person: Caller, { approvers, user }: Stored): boolean {
  return matchesWho(approvers ?? { user }, withGroups(core.state.groups, person));
}

/** Whether an operator has revoked this approver for what is asked. The caller's own revocations stop the call itself. */
function isBarred(core: Core, person: Caller, { user, server, version, kind, tool }: Stored): boolean {
  const host = core.state.servers.get(server)?.endpoints.get(version)?.host ?? "";
  const approver = withGroups(core.state.groups, person);
  return (
    person.user !== user &&
    core.state.revocations
      .matching(approver, { server, version, host, tool: kind === "tool" ? tool : undefined })
      .some((rule) => {
        const { user: name, group, scope, when } = rule.selector;
        const isAboutThem = (name ?? group) !== undefined && (scope ?? when) === undefined;
        return isAboutThem && isInForce(rule, approver, Date.now()) && findRevocation(core, rule.id)?.owner !== "user";
      })
  );
}

function mayRead(core: Core, person: Caller | undefined, approval: Stored): boolean {
  return !person || person.user === approval.user || mayDecide(core, person, approval);
}

/** `canDecide` is about the person asking. An operator, who asks with no `person`, always can. */
export type ApprovalView = Approval & { canDecide: boolean };

function view(core: Core, found: Stored, person?: Caller, withArguments: boolean = true): ApprovalView {
  const { lifeMs: _lifeMs, lastCall: _lastCall, ...approval } = found;
  const canDecide = approval.status === "pending" && (!person || mayDecide(core, person, found));
  return { ...approval, arguments: withArguments ? argumentsOf.get(core, [approval.id]) : undefined, canDecide };
}

function requireApproval(core: Core, id: string, person?: Caller): [Key, Stored] {
  const found = find(core, id);
  if (!found || !mayRead(core, person, found[1]))
    throw new Problem(404, "There is no such approval. It may have expired.");
  return found;
}

/** The approvals that are pending, or decided and not yet used. Newest first, and with arguments while they fit. */
export function listApprovals(core: Core, person?: Caller): ApprovalView[] {
  let room = LISTED_ARGUMENTS;
  return stored
    .values(core)
    .filter((approval) => approval.status !== "used" && mayRead(core, person, approval))
    .toSorted((a, b) => b.createdAt.localeCompare(a.createdAt))
    .map((approval) => {
      const shown = view(core, approval, person, room > 0);
      room -= shown.arguments?.length ?? 0;
      return shown;
    });
}

export function getApproval(core: Core, id: string, person?: Caller): ApprovalView {
  return view(core, requireApproval(core, id, person)[1], person);
}

/** A yes can still be taken back until it is used. */
export async function decideApproval(
  core: Core,
  id: string,
  status: "approved" | "denied",
  by: string,
  person?: Caller,
): Promise<ApprovalView & Committed> {
  const [key, before] = requireApproval(core, id, person);
  if (person && !mayDecide(core, person, before)) throw new Problem(403, "Someone else must decide this approval.");
  if (person && status === "approved" && isBarred(core, person, before)) {
    throw new Problem(403, "Your access to this has been revoked, so someone else must approve it.");
  }
  if (before.status === "used" || (before.status === "denied" && status === "approved")) {
    throw new Problem(409, `This approval has been ${before.status} already.`);
  }
  const after = { ...before, status, decidedBy: by, expiresAt: isoTime(Date.now() + before.lifeMs) };
  const { user, agent, server, version, tool } = after;
  const action = status === "approved" ? "approval.approve" : "approval.deny";
  const committing = commit(core, { action, by, approval: id, user, agent, server, version, tool }, () => {
    save(core, key, after, status === "approved" ? argumentsOf.get(core, [id]) : undefined);
  });
  const decided = view(core, after, person);
  waitersOf(core).get(id)?.resolve();
  return { ...decided, ...(await committing) };
}

/** Resolves once a person has decided, or after a while without. */
export async function awaitApproval(core: Core, id: string): Promise<void> {
  if (find(core, id)?.[1].status !== "pending") return;
  const waiters = waitersOf(core);
  const decided = waiters.get(id) ?? Promise.withResolvers<void>();
  waiters.set(id, decided);
  await within(DECISION_WAIT_MS, decided.promise);
  waiters.delete(id);
}
