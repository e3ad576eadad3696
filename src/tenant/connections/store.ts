import { sealAtRest, type Sealed, unsealAtRest } from "../../identity/seal.ts";
import { recent } from "../../policy/cache.ts";
import { fingerprint } from "../../policy/digest.ts";
import type { Endpoint } from "../../policy/policy.ts";
import type { Tokens, TokenSource } from "../../upstream/oauth/tokens.ts";
import { forgetSessions } from "../calls/sessions.ts";
import { storeReading } from "../catalogue/catalogues.ts";
import { type Core, perTenant } from "../core.ts";
import { type Key, table } from "../store.ts";

/** Tokens, with all that it takes to revoke them. */
export interface Issued extends TokenSource {
  tokens: Tokens;
  /** Of the server that a user connected. */
  binding?: string;
}

/** One user's account at one upstream. */
export interface Connection extends Issued {
  /** New each time that the user connects, and the same across refreshes. */
  id: string;
  connectedAt: string;
  resource?: string;
}

/** By user, server and binding. */
const stored = table<Sealed>("connection");

const memoryOf = perTenant(() => recent<Connection | false>(5000));

const bindings = new WeakMap<Endpoint, string>();

/** What tokens were got for. Under a config that points the server's name anywhere else, they are not found. */
export function bindingOf(endpoint: Endpoint): string {
  let binding = bindings.get(endpoint);
  if (binding === undefined) {
    const { url, auth } = endpoint;
    const { issuer, tokenUrl, clientId } = auth?.type === "oauth" ? auth : {};
    bindings.set(endpoint, (binding = fingerprint([url, issuer, tokenUrl, clientId])));
  }
  return binding;
}

function contextOf(core: Core, key: Key): Key {
  return ["connection", core.meta.id, ...key];
}

function keyOf(endpoint: Endpoint, user: string): Key {
  return [user, endpoint.server, bindingOf(endpoint)];
}

export function connectionOf(core: Core, endpoint: Endpoint, user: string): Connection | undefined {
  const memory = memoryOf(core);
  const key = keyOf(endpoint, user);
  const name = key.join("/");
  let connection = memory.get(name);
  if (connection === undefined) {
    const sealed = stored.get(core, key);
    connection = (sealed && unsealAtRest<Connection>(core.env, contextOf(core, key), sealed)) ?? false;
    memory.set(name, connection);
  }
  return connection || undefined;
}

/** Without a connection, it deletes the one there is. */
export function storeConnection(core: Core, endpoint: Endpoint, user: string, connection?: Connection): void {
  const key = keyOf(endpoint, user);
  if (connection) stored.put(core, key, sealAtRest(core.env, contextOf(core, key), connection));
  else stored.delete(core, key);
  memoryOf(core).set(key.join("/"), connection ?? false);
}

/** The servers that the user has tokens for, whether or not the config still has them. */
export function serversWithTokens(core: Core, user: string): Set<string> {
  return new Set(stored.entries(core, [user]).map(([[, server = ""]]) => server));
}

/** Whether a connection of the user's to this server has the same provider and client as these tokens. */
export function mayShareGrant(core: Core, user: string, server: string, { metadata, client }: Issued): boolean {
  return Array.from(stored.entries(core, [user, server])).some(([key, sealed]) => {
    const connection = unsealAtRest<Connection>(core.env, contextOf(core, key), sealed);
    return connection?.metadata.issuer === metadata.issuer && connection.client.id === client.id;
  });
}

/** Deletes and returns connections: under `[user, server]`, those to any address that the server has had. */
export function takeConnections(core: Core, prefix: Key, limit: number = Infinity): Connection[] {
  return Array.from(stored.entries(core, prefix).take(limit)).flatMap(([key, sealed]) => {
    stored.delete(core, key);
    memoryOf(core).delete(key.join("/"));
    return unsealAtRest<Connection>(core.env, contextOf(core, key), sealed) ?? [];
  });
}

export function hasConnections(core: Core): boolean {
  return stored.entries(core).some(() => true);
}

/** Forgets what the upstream showed to an account that the user no longer acts as. */
export function forgetAccount(core: Core, endpoint: Endpoint, user: string): void {
  forgetSessions(core, endpoint, user);
  storeReading(core, endpoint, user);
}

/** The versions of a server that one connection serves. */
export function endpointsSharing(core: Core, endpoint: Endpoint): Endpoint[] {
  const versions = [...(core.state.servers.get(endpoint.server)?.endpoints.values() ?? [])];
  return versions.filter((each) => each.auth?.type === "oauth" && bindingOf(each) === bindingOf(endpoint));
}
