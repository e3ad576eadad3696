// Callers who meet the same rules are shown the same lists. These keys say when, without making a list.
// Whatever `decide` reads of a caller while listing must be reflected here.

import type { State } from "./call.ts";
import type { Caller } from "./caller.ts";
import { evaluateCondition, readsArguments } from "./condition/condition.ts";
import type { Server } from "./policy.ts";
import { isInForce } from "./revocation.ts";
import { holdsScope, matchesWho, type Selector } from "./selector.ts";
import { cohort } from "./versions.ts";

/** What one rule does to a caller's lists, whoever it was written for. */
export interface Effect {
  /** Absent for a rule that may bear on any server. */
  server?: string;
  text: string;
}

const aims = new WeakMap<Selector, string>();

function effectOf(role: string, selector: Selector, caller: Caller): Effect {
  const { server, host, version, tool, scope, when } = selector;
  let aim = aims.get(selector);
  if (aim === undefined) aims.set(selector, (aim = JSON.stringify([server, host, version, tool, scope, when])));
  const outcome = when === undefined || readsArguments(when) ? "" : evaluateCondition(when, undefined, caller);
  return { server, text: `${role}${aim}${outcome}` };
}

/** The grants and revocations that bear on this caller's lists now. */
export function effectsOn(state: State, caller: Caller, now: number): Effect[] {
  const grants = state.grants.about(caller).filter(({ selector }) => holdsScope(selector, caller));
  const revocations = state.revocations
    .about(caller)
    .filter((rule) => isInForce(rule, caller, now) && holdsScope(rule.selector, caller));
  const effects = [
    ...grants.map(({ selector }) => effectOf("grant", selector, caller)),
    ...revocations.map(({ selector, keepListed }) => effectOf(keepListed ? "refuse" : "hide", selector, caller)),
  ];
  // Once a scope is revoked, conditions are asked about a caller who lacks it, and may read anything else too.
  const asksAgain =
    revocations.some(({ selector }) => selector.scope) &&
    [...grants, ...revocations].some(({ selector }) => selector.when);
  return asksAgain ? [...effects, { text: JSON.stringify(caller) }] : effects;
}

/** Equal for callers who get the same version of each of this server's tools. */
export function routingKey({ name, pins, canary }: Server, caller: Caller): string {
  const pinned = pins.map(({ selector }) =>
    matchesWho(selector, caller) && holdsScope(selector, caller) ? effectOf("pin", selector, caller).text : "",
  );
  return `${pinned.join()}/${canary !== undefined && cohort(name, caller.user) < canary.percent}`;
}
