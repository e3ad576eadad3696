import type { Caller, Credential } from "../../policy/caller.ts";
import { Problem } from "../../policy/problem.ts";
import { isInForce } from "../../policy/revocation.ts";
import type { Selector } from "../../policy/selector.ts";
import { requireParty, withGroups } from "../callers/credentials.ts";
import { callerOfKey, listKeys } from "../callers/keys.ts";
import type { Core } from "../core.ts";
import { tally } from "../record/tally.ts";
import { seenCallers } from "../revocations/usage.ts";

/** Who asks about their own data: the person in a browser, or one of their agents. */
export interface Viewer {
  caller: Caller;
  isPerson: boolean;
}

/** Whether a selector narrows by nothing but who calls. */
export function isWhoOnly(selector: Selector): boolean {
  return Object.keys(selector).every((field) => ["user", "group", "agent", "key"].includes(field));
}

/**
 * An agent that is revoked altogether may still read why, but changes nothing. A credential that is
 * itself revoked, by its id or its age, may be in other hands and gets nothing.
 */
export function agentViewer(core: Core, credential: Credential, wantsChange: boolean): Viewer {
  const { caller } = requireParty(core, credential);
  const isShutOut = core.state.revocations
    .about(caller)
    .filter((rule) => isWhoOnly(rule.selector) && isInForce(rule, caller, Date.now()))
    .some(({ selector, issuedBefore }) => wantsChange || selector.key !== undefined || issuedBefore !== undefined);
  if (isShutOut) throw new Problem(403, "This credential's access has been revoked.");
  return { caller, isPerson: false };
}

/** Every API key of the user's, and every other caller lately seen to act for them. */
export function agentCallers(core: Core, user: string): Caller[] {
  tally(core);
  const keys = listKeys(core).filter((key) => key.user === user);
  const others = seenCallers(core, user).filter(({ caller }) => caller.key === undefined);
  return [...keys.map(callerOfKey), ...others.map(({ caller }) => caller)];
}

/** The callers whose access a viewer is shown. A person's agents may hold groups and scopes that their sign-in lacks. */
export function callersOf(core: Core, { caller, isPerson }: Viewer): Caller[] {
  const callers = isPerson ? [caller, ...agentCallers(core, caller.user)] : [caller];
  return callers.map((each) => withGroups(core.state.groups, each));
}

/** Whether something that one of a user's agents did is the viewer's to see. */
export function isOwn({ caller, isPerson }: Viewer, { user, agent }: { user: string; agent?: string | null }): boolean {
  return user === caller.user && (isPerson || (agent ?? undefined) === caller.agent);
}
