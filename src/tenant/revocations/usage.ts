import { recent } from "../../policy/cache.ts";
import type { Caller } from "../../policy/caller.ts";
import { isoTime } from "../../policy/fields.ts";
import { TIMES } from "../../policy/limits.ts";
import { isInForce, type RevocationRule } from "../../policy/revocation.ts";
import { holdsScope, matchesWhat, matchesWho, type Selector, type Target } from "../../policy/selector.ts";
import { findKey } from "../callers/keys.ts";
import { type Core, perTenant } from "../core.ts";
import type { Party } from "../record/journal.ts";
import { table } from "../store.ts";
import { learn, usersAt } from "./known.ts";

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
/** By target: the last call of anyone's. */
const lastUses = table<Omit<Use, "caller">>("last-use");
/** By user and holder. */
const seen = table<Seen>("seen");

const DAY_MS = 86_400_000;

/** Usage of one day expires together. Each expiry rings the alarm, which would replay an idle tenant's past. */
export function usageExpiry(at: number): number {
  return Math.ceil((at + TIMES.usage) / DAY_MS) * DAY_MS;
}

const seenOf = perTenant(() => recent<Seen>(10_000));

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
  if (!isNews) return;
  seen.put(core, key, after, usageExpiry(now));
  learn(core, caller);
}

export function seenCallers(core: Core, user?: string): Seen[] {
  return seen.values(core, user === undefined ? [] : [user]);
}

/** Uses must be noted in the order of their calls. */
export function noteUse(core: Core, holder: string, use: Use): void {
  const { server, version, tool = "" } = use.target;
  uses.put(core, [use.caller.user, holder, server, version, tool], use, usageExpiry(use.at));
  lastUses.put(core, [server, version, tool], { target: use.target, at: use.at }, usageExpiry(use.at));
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

/** The users whose calls a selector may cover, each with a time that none of their calls is later than. Latest first. */
function usersFor(core: Core, selector: Selector): [user: string, bound: number][] {
  const user = selector.user ?? (selector.key === undefined ? undefined : findKey(core, selector.key)?.user);
  if (user !== undefined) return [user, ...usersAt(core, user)].map((name) => [name, Infinity]);
  const fitting: [string, number][] = [];
  for (const [, { caller, at }] of seen.entries(core)) {
    if (matchesWho(selector, caller) && holdsScope(selector, caller))
      fitting.push([caller.user, at + SEEN_PRECISION_MS]);
  }
  return [...new Map(fitting.toSorted((a, b) => a[1] - b[1]))].toSorted((a, b) => b[1] - a[1]);
}

/** The last call by anyone to what a selector is aimed at. */
function lastUseOf(core: Core, selector: Selector): number {
  return lastUses
    .values(core, selector.server === undefined ? [] : [selector.server])
    .reduce((last, { target, at }) => (at > last && matchesWhat(selector, target, true) ? at : last), 0);
}

/** It reads the usage of only those users whom the revocation selects, and of none if it selects everyone. */
export function lastAllowedAt(core: Core, rule: RevocationRule): string | null {
  const { selector, issuedBefore } = rule;
  const { user, group, agent, key, scope } = selector;
  const latest = user === undefined ? lastUseOf(core, selector) : Infinity;
  let last = (user ?? group ?? agent ?? key ?? scope ?? issuedBefore) === undefined ? latest : 0;
  for (const [name, bound] of last < latest ? usersFor(core, selector) : []) {
    if (last >= Math.min(bound, latest)) break;
    for (const { caller, target, at } of usesOf(core, name)) if (at > last && selects(rule, caller, target)) last = at;
  }
  return last === 0 ? null : isoTime(last);
}
