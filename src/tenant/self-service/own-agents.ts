import type { Caller } from "../../policy/caller.ts";
import { isoTime } from "../../policy/fields.ts";
import { isInForce } from "../../policy/revocation.ts";
import { withGroups } from "../callers/credentials.ts";
import { clientNames } from "../callers/login-grants.ts";
import type { Core } from "../core.ts";
import { findRevocation } from "../revocations/revocations.ts";
import { usesOf } from "../revocations/usage.ts";
import { ownRevocations } from "./own-tools.ts";
import { agentCallers, isWhoOnly, type Viewer } from "./viewer.ts";

export interface OwnAgent {
  /** Its name, or else its key's id. Null for tokens that name no agent, which no selector can tell apart. */
  id: string | null;
  agent: string | null;
  /** What a client that signed in here calls itself. Nobody vouches for it. */
  name: string | null;
  /** `removed` by the user, or `blocked` by someone above them. */
  status: "active" | "removed" | "blocked";
  /** The revocation behind `removed`, which the user can lift. */
  revocation: string | null;
  lastAllowedAt: string | null;
}

function idOf({ agent, key }: Pick<Caller, "agent" | "key">): string | null {
  return agent ?? key ?? null;
}

/** A ban of older tokens does not count, since the agent gets past it by signing in again. */
function isBanned(core: Core, caller: Caller): boolean {
  return core.state.revocations
    .about(withGroups(core.state.groups, caller))
    .filter(
      (rule) => isWhoOnly(rule.selector) && rule.issuedBefore === undefined && isInForce(rule, caller, Date.now()),
    )
    .some(({ id }) => findRevocation(core, id)?.owner !== "user");
}

export function listOwnAgents(core: Core, viewer: Viewer): OwnAgent[] {
  const { user } = viewer.caller;
  const callers = viewer.isPerson ? agentCallers(core, user) : [viewer.caller];
  const uses = Map.groupBy(usesOf(core, user), ({ caller }) => idOf(caller));
  const removals = ownRevocations(core, user).filter(({ target }) => isWhoOnly(target));
  const names = new Map(Object.entries(clientNames(core, user)));
  const byId = Map.groupBy(callers, idOf);
  // A removed agent stays on the list after it is forgotten, or it could never be restored.
  const forgotten = removals.filter(({ target }) => !byId.has(idOf(target)) && viewer.isPerson);
  for (const { target } of forgotten) byId.set(idOf(target), [{ ...target, user, groups: [], scopes: [] }]);
  return Array.from(byId, ([id, alike]): OwnAgent => {
    const revocation = removals.find(({ target }) => idOf(target) === id)?.id ?? null;
    const last = (uses.get(id) ?? []).reduce((latest, { at }) => Math.max(latest, at), 0);
    return {
      id,
      agent: alike[0]?.agent ?? null,
      name: names.get(id ?? "") ?? null,
      status: revocation ? "removed" : alike.every((caller) => isBanned(core, caller)) ? "blocked" : "active",
      revocation,
      lastAllowedAt: last === 0 ? null : isoTime(last),
    };
  }).toSorted((a, b) => String(a.id).localeCompare(String(b.id)));
}
