import { LRUCache } from "lru-cache";
import type { Caller } from "../policy/caller.ts";
import { isoTime } from "../policy/fields.ts";
import { TIMES } from "../policy/limits.ts";
import { isInForce, type RevocationRule } from "../policy/revocation.ts";
import { holdsScope, matchesWhat, matchesWho, type Target } from "../policy/selector.ts";
import { type Core, perTenant } from "./core.ts";
import type { Party } from "./journal.ts";
import { table } from "./store.ts";

/** The last call that one caller was allowed to one target. */
export interface Use {
  caller: Caller;
  target: Target;
  at: number;
}

/** A caller that the tenant has seen, with every group and scope that its credentials have carried. */
export interface Seen {
  caller: Caller;
  at: number;
}

/** How stale the time on a `Seen` may get before it is written again. */
const SEEN_PRECISION_MS = 3_600_000;

/** By user, holder and target. */
const uses = table<Use>("use");
/** By user and holder. */
const seen = table<Seen>("seen");

const seenOf = perTenant(() => new LRUCache<string, Seen>({ max: 10_000 }));

export function noteCaller(core: Core, { credential: { holder }, caller }: Party, now: number): void {
  const memory = seenOf(core);
  const key = [caller.user, holder];
  const before = memory.get(holder) ?? seen.get(core, key);
  const groups = [...new Set([...(before?.caller.groups ?? []), ...caller.groups])];
  const scopes = [...new Set([...(before?.caller.scopes ?? []), ...caller.scopes])];
  const isNews =
    !before ||
    now - before.at > SEEN_PRECISION_MS ||
    before.caller.email !== caller.email ||
    groups.length + scopes.length > before.caller.groups.length + before.caller.scopes.length;
  const after = isNews ? { caller: { ...caller, groups, scopes }, at: now } : before;
  memory.set(holder, after);
  if (isNews) seen.put(core, key, after, now + TIMES.usage);
}

export function seenCallers(core: Core, user?: string): Seen[] {
  return seen.values(core, user === undefined ? [] : [user]);
}

export function noteUse(core: Core, holder: string, use: Use): void {
  const { server, version, tool = "" } = use.target;
  uses.put(core, [use.caller.user, holder, server, version, tool], use, use.at + TIMES.usage);
}

export function usesOf(core: Core, user: string): Use[] {
  return uses.values(core, [user]);
}

/** Whether a revocation selects this caller and target, leaving aside its condition. */
export function selects(rule: RevocationRule, caller: Caller, target: Target): boolean {
  const { selector } = rule;
  return (
    matchesWho(selector, caller, true) &&
    matchesWhat(selector, target, true) &&
    holdsScope(selector, caller) &&
    isInForce(rule, caller, 0)
  );
}

export function lastAllowedAt(core: Core, rule: RevocationRule): string | null {
  const { user } = rule.selector;
  let last = 0;
  for (const [, { caller, target, at }] of uses.entries(core, user === undefined ? [] : [user])) {
    if (at > last && selects(rule, caller, target)) last = at;
  }
  return last === 0 ? null : isoTime(last);
}
