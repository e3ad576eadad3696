import { isLocal } from "../../env.ts";
import type { OAuthConfig } from "../../policy/auth-config.ts";
import type { Endpoint } from "../../policy/policy.ts";
import { GrantError, requestTokens } from "../../upstream/oauth/tokens.ts";
import { commit } from "../commit.ts";
import { type Core, fence, once, perTenant } from "../core.ts";
import { forgetRegistrations, requireSecret } from "./providers.ts";
import { type Connection, connectionOf, endpointsSharing, forgetAccount, storeConnection } from "./store.ts";
import { awaitLateTokens, discard, queueTeardown, resumeTeardowns } from "./teardown.ts";

/** Ways of saying that the user must connect again. The last two are in no RFC, but in use. */
const DEAD_GRANT = new Set(["invalid_grant", "bad_refresh_token", "invalid_refresh_token"]);

/** Both by connection id: the refreshes under way, and the Remove that has overtaken one. */
const refreshesOf = perTenant(() => ({
  flights: new Map<string, Promise<void>>(),
  removals: new Map<string, string>(),
}));

/** Has the refresh under way for a removed connection, if there is one, revoke what it brings. */
export function overtakeRefresh(core: Core, { id }: Connection, revocation: string): Promise<void> | undefined {
  const { flights, removals } = refreshesOf(core);
  const flight = flights.get(id);
  if (flight) removals.set(id, revocation);
  return flight && awaitLateTokens(core, revocation, flight);
}

/** `unrevoked` is a connection whose tokens the provider may still honour. */
function disconnect(core: Core, endpoint: Endpoint, user: string, reason: string, unrevoked?: Connection): void {
  const change = { action: "connection.expire", by: "callgate", user, server: endpoint.server, details: { reason } };
  // The calls that this cuts include those that wait for this refresh, so it must not wait for them in turn.
  void commit(core, change, () => {
    storeConnection(core, endpoint, user);
    if (unrevoked) queueTeardown(core, { user, server: endpoint.server }, unrevoked);
    resumeTeardowns(core, { user, server: endpoint.server });
    for (const each of endpointsSharing(core, endpoint)) forgetAccount(core, each, user);
  });
}

async function renew(core: Core, endpoint: Endpoint, auth: OAuthConfig, user: string, old: Connection): Promise<void> {
  const { id, binding, metadata, resource, tokens: before } = old;
  if (before.refresh === undefined) return disconnect(core, endpoint, user, "no_refresh_token", old);
  const isCurrent = (): boolean => !core.meta.deleted && connectionOf(core, endpoint, user)?.id === id;
  const client = auth.secret === undefined ? old.client : { ...old.client, secret: requireSecret(core, auth.secret) };
  // An instance that has been replaced must not spend a token whose successor it cannot store.
  fence(core);
  try {
    const parameters = { refresh_token: before.refresh, resource };
    const got = await requestTokens({ metadata, client }, "refresh_token", parameters, isLocal(core.env));
    if (isCurrent()) {
      const tokens = { ...got, refresh: got.refresh ?? before.refresh, scope: got.scope ?? before.scope };
      return storeConnection(core, endpoint, user, { ...old, client, tokens });
    }
    const revocation = refreshesOf(core).removals.get(id);
    await discard(core, { user, server: endpoint.server, revocation }, { binding, metadata, client, tokens: got });
  } catch (error) {
    if (!isCurrent()) return;
    const reason = (error instanceof GrantError && error.oauthError) || "";
    const isForgotten = reason === "invalid_client" && auth.clientId === undefined;
    if (!isForgotten && !DEAD_GRANT.has(reason)) throw error;
    if (isForgotten) forgetRegistrations(core, endpoint.server);
    disconnect(core, endpoint, user, reason);
  } finally {
    refreshesOf(core).removals.delete(id);
  }
}

/**
 * One refresh serves all who wait. Nothing aborts it: once the request has left, the old refresh token
 * may be spent, and the answer is the only copy of the new one, to keep or to revoke.
 */
export function refreshConnection(
  core: Core,
  endpoint: Endpoint,
  auth: OAuthConfig,
  user: string,
  connection: Connection,
): Promise<void> {
  return once(refreshesOf(core).flights, connection.id, () => renew(core, endpoint, auth, user, connection));
}
