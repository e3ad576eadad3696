import type { Allowed, ApprovalState, Call, Facts, Refused, State, Verdict } from "./call.ts";
import type { Caller } from "./caller.ts";
import {
  type Arguments,
  evaluateCondition,
  readArguments,
  readsArguments,
  readsCaller,
} from "./condition/condition.ts";
import { locate, type Located } from "./locate.ts";
import { isInForce } from "./revocation.ts";
import type { Rule } from "./rule-index.ts";
import { holdsScope, matchesServer } from "./selector.ts";

/** Evaluates one call's conditions, each at most once. */
interface Conditions {
  /** Whether a rule that gives authority applies. It does not if its condition cannot be evaluated. */
  gives(rule: Rule, to?: Caller): boolean;
  /** Whether a rule that withholds authority applies. It does if its condition cannot be evaluated. */
  withholds(rule: Rule): boolean;
  facts: Facts;
  /** The caller without the scopes that are revoked. From then on, what withholds from either of the two applies. */
  lesser?: Caller;
  /** Set once a condition has asked for arguments that did not come along. */
  starved: boolean;
}

/** Every condition that could read this call's arguments. */
function conditionsOn(state: State, caller: Caller, { target }: Located): [string, Caller][] {
  const rules = [state.grants, state.revocations, state.limits, state.approvals].flatMap((index): Rule[] =>
    index.matching(caller, target),
  );
  return Array.from(new Set(rules.flatMap(({ selector }) => selector.when ?? [])), (when) => [when, caller]);
}

function conditionsOf(state: State, caller: Caller, at: Located): Conditions {
  const { call } = at;
  const facts: Facts = {};
  let args: Arguments | undefined;
  const evaluate = (when: string, who: Caller, whenListing: boolean): boolean | null => {
    if (!readsArguments(when)) return evaluateCondition(when, undefined, who) ?? null;
    // A list shows whatever some arguments could call.
    if (call.stage === "list") return whenListing;
    const name = readsCaller(when) ? JSON.stringify([when, who.groups, who.scopes]) : when;
    if (call.facts) return call.facts[name] ?? null;
    if (Object.hasOwn(facts, name)) return facts[name] ?? null;
    if (call.known && Object.hasOwn(call.known, name)) return (facts[name] = call.known[name] ?? null);
    if (call.args === undefined) {
      conditions.starved = true;
      return null;
    }
    args ??= readArguments(call.args, () => conditionsOn(state, caller, at));
    return (facts[name] = evaluateCondition(when, args, who) ?? null);
  };
  const conditions: Conditions = {
    gives: ({ selector: { when } }, to = caller) => when === undefined || evaluate(when, to, true) === true,
    withholds: ({ selector: { when } }) =>
      when === undefined ||
      evaluate(when, caller, false) !== false ||
      (conditions.lesser !== undefined && evaluate(when, conditions.lesser, false) !== false),
    facts,
    starved: false,
  };
  return conditions;
}

function grantsFor(state: State, caller: Caller, { call, target, connected, catalogue, item }: Located): Rule[] {
  const held = (grants: Rule[]): Rule[] => grants.filter(({ selector }) => holdsScope(selector, caller));
  // Any grant on a server lets its holder connect it.
  if (!connected && item) {
    const onServer = state.grants.about(caller).filter(({ selector }) => matchesServer(selector, target));
    return held(onServer).map((grant) => ({ ...grant, selector: { scope: grant.selector.scope } }));
  }
  const exists = item || !catalogue || call.stage === "running" || call.kind === "resource";
  return exists ? held(state.grants.matching(caller, target)) : [];
}

/** Whether the caller has the authority for this call at all. */
function judgeAuthority(state: State, caller: Caller, at: Located, now: number, when: Conditions): Allowed | Refused {
  const { call, target, endpoint, item } = at;
  const judged = { call, target, endpoint, item };
  const grants = grantsFor(state, caller, at);
  if (grants.length === 0) return { decision: "unknown_tool", ...judged };

  const inForce = state.revocations
    .matching(caller, target)
    .filter((rule) => isInForce(rule, caller, now) && holdsScope(rule.selector, caller));
  const covering = inForce.filter((rule) => when.withholds(rule));
  const outright = covering.filter(({ selector }) => selector.scope === undefined);
  const revoked = (revocations: typeof covering): Refused => {
    return { decision: "revoked", ...judged, revocations, rule: revocations[0]?.id };
  };
  if (outright.length > 0) return revoked(outright);

  let grant = grants.find((each) => when.gives(each));
  if (grant && covering.length > 0) {
    // What is left are revocations of scopes. The call stands only if it also stands without them.
    // Losing one scope can bring on a further revocation, through its condition.
    let lesser = caller;
    for (let counted = 0; counted < covering.length;) {
      counted = covering.length;
      const scopes = caller.scopes.filter((scope) => !covering.some(({ selector }) => selector.scope === scope));
      lesser = when.lesser = { ...caller, scopes };
      covering.push(...inForce.filter((rule) => !covering.includes(rule) && when.withholds(rule)));
    }
    if (covering.some(({ selector }) => selector.scope === undefined)) return revoked(covering);
    grant = grants.find((each) => holdsScope(each.selector, lesser) && when.gives(each) && when.gives(each, lesser));
    if (!grant) return revoked(covering);
  }

  if (at.server.pinned && at.connected && call.kind === "tool" && item && !state.isAccepted(endpoint, item)) {
    return { decision: "tool_changed", ...judged };
  }
  if (!grant) return { decision: "forbidden", ...judged, rule: grants[0]?.id };
  if (!at.connected) return { decision: "connection_required", ...judged, rule: grant.id };
  return { decision: "allowed", ...judged, rule: grant.id, limits: [], approvals: [], facts: when.facts };
}

/** Whether a call that has the authority may start just now. */
function judgeStart(state: State, caller: Caller, allowed: Allowed, now: number, when: Conditions): Verdict {
  const { call, target, endpoint, item } = allowed;
  const judged = { call, target, endpoint, item };
  const applies = (rule: Rule): boolean => holdsScope(rule.selector, caller) && when.withholds(rule);

  const limits = state.limits.matching(caller, target).filter(applies);
  let longest: Refused | undefined;
  for (const limit of limits) {
    const retryAfterMs = state.quotaWait(limit, caller, now);
    if (retryAfterMs > (longest?.retryAfterMs ?? 0)) {
      longest = { decision: "rate_limited", ...judged, rule: limit.id, retryAfterMs };
    }
  }
  if (longest) return longest;

  // Every rule that applies needs its own yes, so a broad rule cannot stand in for a stricter one.
  const approvals: ApprovalState[] = [];
  for (const rule of state.approvals.matching(caller, target).filter(applies)) {
    if (call.args === undefined) return { decision: "needs_arguments" };
    const approval = state.approval(rule, caller, call);
    if (approval?.status !== "approved") {
      const decision = approval?.status === "denied" ? "approval_denied" : "approval_required";
      return { decision, ...judged, rule: rule.id, approval: { rule, state: approval } };
    }
    approvals.push(approval);
  }

  const outage = state.outage(endpoint, caller.user);
  return outage ? { decision: outage, ...judged } : { ...allowed, limits, approvals };
}

/** The page of an MCP App goes with its tool, so that a grant of the tool alone is enough to show it. */
function judgeAsApp(state: State, caller: Caller, at: Located, now: number): Allowed | undefined {
  const { call, catalogue } = at;
  if (call.kind !== "resource" || !call.name.startsWith("ui://")) return undefined;
  for (const { name } of catalogue?.shownBy(call.name) ?? []) {
    const verdict = decide(state, caller, { ...call, stage: "list", kind: "tool", name }, now);
    if (verdict.decision === "allowed") return { ...verdict, call, target: at.target, item: at.item };
  }
  return undefined;
}

/** The one decision. Lists, calls, `explain` and the re-check of running calls all come here. It changes nothing. */
export function decide(state: State, caller: Caller, call: Call, now: number): Verdict {
  const at = locate(state, caller, call);
  if (!at) return { decision: "unknown_tool" };

  const when = conditionsOf(state, caller, at);
  let verdict: Verdict = judgeAuthority(state, caller, at, now, when);
  if (verdict.decision === "unknown_tool") verdict = judgeAsApp(state, caller, at, now) ?? verdict;
  if (verdict.decision === "allowed" && call.stage === "new") verdict = judgeStart(state, caller, verdict, now, when);
  return when.starved ? { decision: "needs_arguments" } : verdict;
}
