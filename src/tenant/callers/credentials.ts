import type { Caller, Credential } from "../../policy/caller.ts";
import { isoTime } from "../../policy/fields.ts";
import type { IdentityConfig } from "../../policy/identity-config.ts";
import { Problem } from "../../policy/problem.ts";
import { type Core, perTenant } from "../core.ts";
import type { Party } from "../record/journal.ts";
import { keyCaller } from "./keys.ts";
import { tokenCaller } from "./sign-in.ts";

export interface Rejection {
  reason: string;
  count: number;
  lastAt: string;
}

const REJECTIONS_KEPT = 20;

/** Kept in memory only, so that traffic without a credential can write nothing. */
const rejectionsOf = perTenant(() => new Map<string, Rejection>());

export function noteRejection(core: Core, reason: string, times: number = 1): void {
  const rejections = rejectionsOf(core);
  const count = (rejections.get(reason)?.count ?? 0) + times;
  rejections.delete(reason);
  rejections.set(reason, { reason, count, lastAt: isoTime(Date.now()) });
  for (const oldest of [...rejections.keys()].slice(0, -REJECTIONS_KEPT)) rejections.delete(oldest);
}

export function recentRejections(core: Core): Rejection[] {
  return [...rejectionsOf(core).values()].toReversed();
}

/** The caller with the groups that the config adds. */
export function withGroups(groups: Map<string, string[]>, caller: Caller): Caller {
  const added = groups.get(caller.user);
  return added ? { ...caller, groups: [...new Set([...caller.groups, ...added])] } : caller;
}

/** The caller behind a credential as things stand, or the reason that there is none. */
function callerOf(core: Core, credential: Credential, now: number): Caller | string {
  if (core.meta.deleted) return "The tenant is being deleted.";
  if (credential.kind === "key") return keyCaller(core, credential.hash, now);
  return credential.kind === "binding" ? credential.caller : tokenCaller(core, credential, now);
}

export function resolve(core: Core, credential: Credential, now: number): Party | undefined {
  const caller = callerOf(core, credential, now);
  return typeof caller === "string" ? undefined : { credential, caller: withGroups(core.state.groups, caller) };
}

/** As `resolve`, for a credential that has just been presented: the operator can see why it failed. */
export function authenticate(core: Core, credential: Credential, now: number): Party | undefined {
  const party = resolve(core, credential, now);
  if (!party) noteRejection(core, callerOf(core, credential, now) as string);
  return party;
}

export function requireParty(core: Core, credential: Credential): Party {
  const party = authenticate(core, credential, Date.now());
  if (!party) throw new Problem(401, "The credential is not valid.");
  return party;
}

export function identitySettings({ config: { issuers, login } }: Core): IdentityConfig {
  return { issuers, login };
}
