import type { Caller } from "./caller.ts";
import { evaluateCondition } from "./condition/condition.ts";
import type { Server } from "./policy.ts";
import { holdsScope, matchesWhat, matchesWho } from "./selector.ts";

/** A user's fixed place in [0, 100) for one server, so that raising a canary's percentage only adds users. */
export function cohort(server: string, user: string): number {
  // FNV-1a, then a finishing mix, because names that differ in their last character must still spread evenly.
  let hash = 0x811c9dc5;
  for (const character of `${server}/${user}`) hash = Math.imul(hash ^ (character.codePointAt(0) ?? 0), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (((hash ^ (hash >>> 16)) >>> 0) / 2 ** 32) * 100;
}

/** The first pin that fits, else the canary, else the default. Health and revocations play no part: nothing reroutes. */
export function chooseVersion(server: Server, caller: Caller, tool?: string): string {
  const pin = server.pins.find(
    ({ selector, version }) =>
      matchesWho(selector, caller) &&
      matchesWhat(selector, { server: server.name, version, host: "", tool }) &&
      holdsScope(selector, caller) &&
      (selector.when === undefined || evaluateCondition(selector.when, undefined, caller) === true),
  );
  if (pin) return pin.version;
  const { canary } = server;
  return canary && cohort(server.name, caller.user) < canary.percent ? canary.version : server.default;
}
