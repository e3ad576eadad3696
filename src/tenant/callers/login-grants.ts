import type { LoginCredential } from "../../identity/access-token.ts";
import { randomId } from "../../identity/seal.ts";
import { recent } from "../../policy/cache.ts";
import type { Caller } from "../../policy/caller.ts";
import { fingerprint } from "../../policy/digest.ts";
import { IDENTITY_LIMITS, IDENTITY_TIMES } from "../../policy/limits.ts";
import { Problem } from "../../policy/problem.ts";
import { commit } from "../commit.ts";
import { type Core, perTenant, ringBy } from "../core.ts";
import { noteCaller } from "../revocations/usage.ts";
import { type Key, table } from "../store.ts";
import { browserSession, closeBrowserSession } from "./browser-sessions.ts";
import { noteRejection } from "./credentials.ts";
import { banOf, isOutdated, loginFault, type SignedIn, userTag } from "./people.ts";

/** What a person let one client do, from their consent until the last of its tokens. */
interface Grant extends SignedIn {
  id: string;
  clientName: string;
  /** Which ticket is good now: 0 is the authorization code, and each refresh token is the next. */
  generation: number;
  renewedAt: number;
  expiresAt: number;
}

export interface Consent {
  clientId: string;
  clientName: string;
  scopes: string[];
  server?: string;
}

/** What an authorization code or a refresh token stands for. */
export interface Ticket {
  grant: string;
  generation: number;
}

export interface Renewed {
  credential: LoginCredential;
  next: Ticket;
  scopes: readonly string[];
}

const DAY = 86_400_000;
const DEFAULT_DAYS = 7;

/** By the user's tag and the id. */
const grants = table<Grant>("login-grant");

const recentOf = perTenant(() => recent<Grant>(5000));

function keyOf(id: string): Key {
  return id.split("_");
}

function grantOf(core: Core, id: string): Grant | undefined {
  const recent = recentOf(core);
  let grant = recent.get(id);
  if (!grant) recent.set(id, (grant = grants.get(core, keyOf(id))));
  return grant;
}

function save(core: Core, grant: Grant): void {
  // A call that began while the grant stood is judged as of then, so the row stays for a while.
  const keptUntil = grant.generation === 0 ? grant.renewedAt + IDENTITY_TIMES.code : grant.expiresAt + DAY;
  grants.put(core, keyOf(grant.id), grant, keptUntil);
  recentOf(core).set(grant.id, grant);
  ringBy(core, keptUntil);
}

function drop(core: Core, id: string): void {
  grants.delete(core, keyOf(id));
  recentOf(core).delete(id);
}

export function dropGrants(core: Core): void {
  grants.clear(core);
  recentOf(core).clear();
}

/** The caller behind a grant, with the scopes that the login still offers, or the reason that there is none. */
export function grantCaller(core: Core, id: string): Caller | string {
  const grant = grantOf(core, id);
  if (!grant) return "The sign-in that the token came from has ended.";
  const { caller } = grant;
  const offered = core.config.login?.scopes ?? [];
  return loginFault(core, grant) ?? { ...caller, scopes: caller.scopes.filter((scope) => offered.includes(scope)) };
}

/** Records the consent of the person in this browser session. Undefined: they must sign in first. */
export async function createGrant(core: Core, sessionToken: string, consent: Consent): Promise<Ticket | undefined> {
  const session = browserSession(core, sessionToken);
  if (session?.login === undefined) return undefined;
  const { clientId: agent, clientName, scopes, server } = consent;
  const caller: Caller = { ...session.caller, agent, scopes };
  if (isOutdated(core, caller)) {
    closeBrowserSession(core, sessionToken);
    return undefined;
  }
  const ban = banOf(core, caller);
  if (ban) throw new Problem(403, ban.message ?? "This application's access has been removed. Ask your administrator.");

  const { user } = caller;
  const now = Date.now();
  const expiresAt = Math.floor(now + (core.config.login?.days ?? DEFAULT_DAYS) * DAY);
  const id = randomId(userTag(user));
  const grant: Grant = {
    id,
    caller,
    login: session.login,
    clientName,
    generation: 0,
    renewedAt: now,
    expiresAt,
  };
  const newestFirst = grants.values(core, [userTag(user)]).toSorted((a, b) => b.renewedAt - a.renewedAt);
  await commit(core, { action: "login.grant", by: `user:${user}`, user, agent, server, details: { scopes } }, () => {
    for (const old of newestFirst.slice(IDENTITY_LIMITS.signInsPerUser - 1)) drop(core, old.id);
    save(core, grant);
    noteCaller(core, { credential: credentialOf(core, grant, now), caller }, now);
  });
  return { grant: id, generation: 0 };
}

function credentialOf(core: Core, { id, caller, expiresAt }: Grant, now: number): LoginCredential {
  return {
    kind: "login",
    holder: fingerprint([core.meta.name, "login", caller.user, caller.agent]),
    grant: id,
    issuedAt: now,
    expiresAt: Math.min(expiresAt, now + IDENTITY_TIMES.accessToken),
  };
}

export async function endGrant(core: Core, id: string, reason: string): Promise<void> {
  const grant = grantOf(core, id);
  if (!grant) return;
  const { user, agent } = grant.caller;
  await commit(core, { action: "login.end", by: `user:${user}`, user, agent, details: { reason } }, () =>
    drop(core, id),
  );
}

function isOverlap({ generation, renewedAt }: Grant, ticket: Ticket, now: number): boolean {
  return (
    ticket.generation > 0 && ticket.generation === generation - 1 && now - renewedAt < IDENTITY_TIMES.refreshOverlap
  );
}

/** Spends a code or a refresh token for the next. A spent one that comes back may be stolen, and ends the grant. */
export async function renewGrant(core: Core, ticket: Ticket): Promise<Renewed | string> {
  const now = Date.now();
  const grant = grantOf(core, ticket.grant);
  if (!grant || grant.expiresAt <= now || core.meta.deleted) return "The sign-in has ended.";
  const isCurrent = ticket.generation === grant.generation;
  if (!isCurrent && !isOverlap(grant, ticket, now)) {
    const reason = "A code or refresh token was used twice, so its sign-in was ended.";
    noteRejection(core, reason);
    await endGrant(core, grant.id, reason);
    return reason;
  }
  const caller = grantCaller(core, grant.id);
  if (typeof caller === "string") return caller;
  if (banOf(core, caller) || isOutdated(core, caller)) return "The sign-in has been revoked.";
  if (isCurrent) save(core, { ...grant, generation: grant.generation + 1, renewedAt: now });
  const next = { grant: grant.id, generation: ticket.generation + 1 };
  return { credential: credentialOf(core, grant, now), next, scopes: caller.scopes };
}

/** What the clients that a user has signed in to call themselves, by agent. Nobody vouches for these names. */
export function clientNames(core: Core, user: string): Record<string, string> {
  return Object.fromEntries(
    grants.values(core, [userTag(user)]).map(({ caller, clientName }) => [caller.agent ?? "", clientName]),
  );
}
