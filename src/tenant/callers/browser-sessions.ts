import { randomId } from "../../identity/seal.ts";
import type { Caller } from "../../policy/caller.ts";
import { sha256 } from "../../policy/digest.ts";
import { IDENTITY_LIMITS, IDENTITY_TIMES } from "../../policy/limits.ts";
import { Problem } from "../../policy/problem.ts";
import type { Core } from "../core.ts";
import { record } from "../record/journal.ts";
import { noteCaller } from "../revocations/usage.ts";
import { type Key, table } from "../store.ts";
import { noteRejection, withGroups } from "./credentials.ts";
import { banOf, isOutdated, loginFault, type SignedIn, userTag } from "./people.ts";

/** By the user's tag and the hash of the cookie. */
const sessions = table<SignedIn>("browser-session");

function keyOf(token: string): Key {
  return [token.split("_", 1).join(""), sha256(token)];
}

/** Returns the cookie's value. */
export function openBrowserSession(core: Core, { user, email, groups }: Caller, login?: string): string {
  const now = Date.now();
  const caller: Caller = { user, email, groups, scopes: [], issuedAt: now };
  const fault = loginFault(core, { caller, login });
  if (fault) {
    noteRejection(core, fault);
    throw new Problem(403, "This account may not sign in here. Use another, or ask your administrator.");
  }
  const ban = banOf(core, caller);
  if (ban) throw new Problem(403, ban.message ?? "Your access has been removed. Ask your administrator.");

  const tag = userTag(user);
  const newestFirst = [...sessions.entries(core, [tag])].toSorted(
    ([, a], [, b]) => (b.caller.issuedAt ?? 0) - (a.caller.issuedAt ?? 0),
  );
  for (const [key] of newestFirst.slice(IDENTITY_LIMITS.sessionsPerUser - 1)) sessions.delete(core, key);
  const token = randomId(tag, 24);
  sessions.put(core, keyOf(token), { caller, login }, now + IDENTITY_TIMES.session);
  if (login !== undefined) noteCaller(core, { credential: { kind: "binding", holder: tag, caller }, caller }, now);
  record(core, { action: "session.open", by: `user:${user}`, user });
  return token;
}

/** The session, if it still gives authority. */
export function browserSession(core: Core, token: string): SignedIn | undefined {
  const session = core.meta.deleted ? undefined : sessions.get(core, keyOf(token));
  if (!session || loginFault(core, session)) return undefined;
  return banOf(core, session.caller) || isOutdated(core, session.caller) ? undefined : session;
}

export function browserPerson(core: Core, token: string): Caller | undefined {
  const session = browserSession(core, token);
  return session && withGroups(core.state.groups, session.caller);
}

export function closeBrowserSession(core: Core, token: string): void {
  sessions.delete(core, keyOf(token));
}

export function closeLoginSessions(core: Core): void {
  for (const [key, { login }] of Array.from(sessions.entries(core)))
    if (login !== undefined) sessions.delete(core, key);
}
