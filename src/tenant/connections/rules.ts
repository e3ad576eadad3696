// What can be said about a user and a server with no agent's credential at hand. It shapes pages, and stops a
// connection that could serve no call. It gives no authority: `decide` judges each call.

import type { Caller } from "../../policy/caller.ts";
import { unknownValue } from "../../policy/nearest.ts";
import type { Endpoint, Server } from "../../policy/policy.ts";
import { invalid, Problem } from "../../policy/problem.ts";
import { isInForce, type Owner } from "../../policy/revocation.ts";
import { chooseVersion } from "../../policy/versions.ts";
import { withGroups } from "../callers/credentials.ts";
import { listKeys } from "../callers/keys.ts";
import type { Committed } from "../commit.ts";
import type { Core } from "../core.ts";
import { findRevocation, lift, revocationIndex } from "../revocations/revocations.ts";
import { seenCallers } from "../revocations/usage.ts";

/** A revocation of a whole server that the user cannot lift. */
export interface Ban {
  revocation: string;
  owner: Owner;
  message: string | null;
}

export function personAs(core: Core, user: string, groups: readonly string[] = []): Caller {
  const email = seenCallers(core, user).find(({ caller }) => caller.email)?.caller.email;
  return withGroups(core.state.groups, { user, email, groups, scopes: [], issuedAt: Date.now() });
}

/** The servers that some agent of the user's could have a grant on, by any group that they are known to have had. */
export function mayUse(core: Core, { user, groups }: Caller): Set<string> {
  const keys = listKeys(core).filter((key) => key.user === user);
  const seen = seenCallers(core, user).map(({ caller }) => caller);
  const known = new Set([...groups, ...[...keys, ...seen].flatMap((each) => each.groups ?? [])]);
  const grants = (core.config.grants ?? []).filter(
    (grant) =>
      (grant.user ?? user) === user &&
      (grant.group === undefined || known.has(grant.group)) &&
      (grant.key === undefined || keys.some(({ id }) => id === grant.key)),
  );
  return new Set(grants.map(({ server }) => server));
}

/** The version that the user gets, unless one is named. */
export function endpointFor(person: Caller, server: Server, version?: string): Endpoint {
  const name = version ?? chooseVersion(server, person);
  const endpoint = server.endpoints.get(name);
  if (endpoint) return endpoint;
  throw invalid([unknownValue("version", name, server.endpoints.keys(), "Name one of this server's versions.")], 404);
}

/** By server, the id of each Remove of the user's that is in force. */
export function ownRemovals(core: Core, person: Caller): Map<string, string> {
  const removals = new Map<string, string>();
  for (const { id, selector, expiresAt, issuedBefore } of revocationIndex(core).about(person)) {
    const { server, user, ...rest } = selector;
    const isWhole = Object.keys(rest).length === 0 && (expiresAt ?? issuedBefore) === undefined;
    if (server === undefined || user !== person.user || !isWhole) continue;
    if (findRevocation(core, id)?.owner === "user") removals.set(server, id);
  }
  return removals;
}

export function liftRemoval(core: Core, person: Caller, server: string, by: string): Promise<Committed> | undefined {
  const id = ownRemovals(core, person).get(server);
  return id === undefined ? undefined : lift(core, id, { owner: "user", by, user: person.user });
}

export function serverBanOf(core: Core, person: Caller, endpoint: Endpoint): Ban | undefined {
  for (const rule of revocationIndex(core).matching(person, endpoint)) {
    const owner = findRevocation(core, rule.id)?.owner ?? "user";
    const isWhole = (rule.selector.when ?? rule.selector.scope) === undefined;
    if (owner === "user" || !isWhole || !isInForce(rule, person, Date.now())) continue;
    return { revocation: rule.id, owner, message: rule.message ?? null };
  }
  return undefined;
}

export function requireNoBan(core: Core, person: Caller, endpoint: Endpoint): void {
  const ban = serverBanOf(core, person, endpoint);
  if (!ban) return;
  const said = `An administrator has revoked access to ${endpoint.server} (${ban.revocation}), and only one can lift that.`;
  throw new Problem(403, ban.message === null ? said : `${said}\n${ban.message}`);
}
