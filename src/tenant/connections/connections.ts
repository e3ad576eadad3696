import { randomId } from "../../identity/seal.ts";
import type { Caller } from "../../policy/caller.ts";
import { CONNECTION_LIMITS, CONNECTION_TIMES, TIMES } from "../../policy/limits.ts";
import type { Endpoint, Server } from "../../policy/policy.ts";
import { Problem } from "../../policy/problem.ts";
import { closeSession } from "../../upstream/handshake.ts";
import type { Peer } from "../../upstream/peer.ts";
import { createLink, spendLink } from "../callers/links.ts";
import { sessionsAt } from "../calls/sessions.ts";
import { catalogueOf } from "../catalogue/catalogues.ts";
import { type Committed, enforce } from "../commit.ts";
import { reseal } from "../config/reseal.ts";
import { type Core, within } from "../core.ts";
import { usersAt } from "../revocations/known.ts";
import { type Receipt, receiptOf } from "../revocations/receipts.ts";
import { isCutOff, revoke } from "../revocations/revocations.ts";
import { requireServer } from "../state.ts";
import { beginConnect, cancelFlows, describeConnect, finishConnect } from "./connect-flow.ts";
import { overtakeRefresh } from "./refresh.ts";
import {
  type Ban,
  serverBanOf,
  endpointFor,
  liftRemoval,
  mayUse,
  ownRemovals,
  personAs,
  requireNoBan,
} from "./rules.ts";
import { takeShortTokens } from "./short-tokens.ts";
import { connectionOf, forgetAccount, serversWithTokens, takeConnections } from "./store.ts";
import { queueTeardown, resumeTeardowns, tearDown } from "./teardown.ts";
import { anyAuth } from "./upstream-auth.ts";

export interface ConnectionInfo {
  server: string;
  /** Whose credential the upstream sees: an account that the user connects, their exchanged token, or the tenant's. */
  kind: "oauth" | "token_exchange" | "shared";
  status: "connected" | "not_connected" | "removed" | "shared";
  /** The user's own Remove. */
  revocation: string | null;
  connectedAt: string | null;
  scopes: string[];
  ban: Ban | null;
}

function describe(core: Core, person: Caller, server: Server, revocation: string | undefined): ConnectionInfo {
  const endpoint = endpointFor(person, server);
  const type = endpoint.auth?.type;
  const kind = type === "oauth" || type === "token_exchange" ? type : "shared";
  const connection = kind === "oauth" ? connectionOf(core, endpoint, person.user) : undefined;
  const own = kind === "oauth" && !connection ? "not_connected" : "connected";
  return {
    server: server.name,
    kind,
    status: revocation === undefined ? (kind === "shared" ? kind : own) : "removed",
    revocation: revocation ?? null,
    connectedAt: connection?.connectedAt ?? null,
    scopes: connection?.tokens.scope?.split(" ").filter(Boolean) ?? [],
    ban: serverBanOf(core, person, endpoint) ?? null,
  };
}

/** Every server that the user may use, has connected or has removed. `groups` are theirs at the identity provider. */
export function listConnections(core: Core, user: string, groups: readonly string[] = []): ConnectionInfo[] {
  const person = personAs(core, user, groups);
  const removals = ownRemovals(core, person);
  const listed = mayUse(core, person).union(serversWithTokens(core, user)).union(removals);
  return [...core.state.servers.values()]
    .filter(({ name }) => listed.has(name))
    .map((server) => describe(core, person, server, removals.get(server.name)));
}

/** The user's sessions that can be closed as things stand: no token is refreshed for it, and no revocation is passed. */
function closable(core: Core, endpoint: Endpoint, person: Caller): Peer[] {
  const auth = anyAuth(core, endpoint, person.user);
  const url = catalogueOf(core, endpoint, person.user)?.url;
  if (!auth || url === undefined || isCutOff(core, endpoint, person)) return [];
  return sessionsAt(core, endpoint, person.user).map((session) => ({ ...session, url, auth }));
}

/**
 * Remove: a revocation of one server that the user owns. Its commit deletes their tokens. Those are used once more,
 * to close the user's sessions, which is tried once and before the answer. Revoking them comes last.
 */
export async function removeConnection(core: Core, user: string, server: string, by: string): Promise<Receipt> {
  const hasTokens = serversWithTokens(core, user).has(server);
  if (!hasTokens) requireServer(core, server);
  const person = personAs(core, user);
  const standing = ownRemovals(core, person).get(server);
  const id = standing ?? randomId("rev");
  const disposal = { user, server, revocation: id };
  const endpoints = [...(core.state.servers.get(server)?.endpoints.values() ?? [])].filter(({ perUser }) => perUser);
  const sessions = endpoints.flatMap((each) => closable(core, each, person)).slice(0, CONNECTION_LIMITS.closedSessions);
  const refreshes: (Promise<void> | undefined)[] = [];
  const apply = (): void => {
    const connections = takeConnections(core, [user, server]);
    for (const issued of [...connections, ...takeShortTokens(core, user, server)])
      queueTeardown(core, disposal, issued);
    resumeTeardowns(core, disposal);
    refreshes.push(...connections.map((connection) => overtakeRefresh(core, connection, id)));
    for (const endpoint of endpoints) forgetAccount(core, endpoint, user);
  };
  cancelFlows(core, user, server);
  const extras = standing === undefined || hasTokens ? { id, apply } : {};
  const revocation = await revoke(core, { server, user }, { owner: "user", by, user }, extras);
  await Promise.all(sessions.map((peer) => closeSession(peer, AbortSignal.timeout(TIMES.acknowledge))));
  await within(CONNECTION_TIMES.teardownWait, Promise.all([tearDown(core, disposal), ...refreshes]));
  return receiptOf(core, revocation, user);
}

/** An operator may name the user by verified email, as in a revocation. The tokens are kept under the user's id. */
function removeConnectionOf(core: Core, name: string, server: string, by: string): Promise<Receipt> {
  const users = serversWithTokens(core, name).size === 0 ? usersAt(core, name) : [];
  const [user = name, ...others] = users.includes(name) ? [] : users;
  if (others.length > 0) throw new Problem(409, `Several users have this email. Name one: ${users.join(", ")}.`);
  return removeConnection(core, user, server, by);
}

/** Lifts the user's own Remove and nothing else. A server with OAuth is then still to be connected. */
export function restoreConnection(core: Core, user: string, server: string, by: string): Promise<Committed> {
  const person = personAs(core, user);
  requireNoBan(core, person, endpointFor(person, requireServer(core, server)));
  return liftRemoval(core, person, server, by) ?? enforce(core);
}

export { revokeAllConnections } from "./teardown.ts";

export const connectionOperations = {
  listConnections,
  removeConnection,
  removeConnectionOf,
  restoreConnection,
  createLink,
  spendLink,
  describeConnect,
  beginConnect,
  finishConnect,
  reseal,
};
