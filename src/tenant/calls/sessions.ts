import { recent } from "../../policy/cache.ts";
import type { Credential } from "../../policy/caller.ts";
import { TIMES } from "../../policy/limits.ts";
import type { Endpoint } from "../../policy/policy.ts";
import { Problem } from "../../policy/problem.ts";
import { MODERN_VERSION } from "../../policy/protocol.ts";
import type { Peer } from "../../upstream/peer.ts";
import { requireParty } from "../callers/credentials.ts";
import { catalogueOf } from "../catalogue/catalogues.ts";
import { currentAuth } from "../connections/upstream-auth.ts";
import { type Core, perTenant } from "../core.ts";
import type { Party } from "../record/journal.ts";
import { type Key, table } from "../store.ts";
import type { Subscription } from "../streams/wire.ts";
import { SESSION_ENDED } from "./wire.ts";

/** A session at an older-era upstream. */
export interface UpstreamSession {
  /** Absent if the upstream turned out to keep none. */
  sessionId?: string;
  protocolVersion: string;
  /** The log level that the upstream has been told. */
  logLevel?: string;
}

/** What is kept for one client: one older-era session of a caller, or all of a caller's requests that have none. */
export interface ClientState {
  /** By endpoint id. */
  upstreams: Record<string, UpstreamSession>;
  logLevel?: string;
  /** The resources that it has subscribed to, in the upstream's own URIs. */
  subscriptions?: Subscription[];
  /** The client has ended this session. */
  ended?: boolean;
  savedAt: number;
}

/** Whose `ClientState`. */
export interface ClientKey {
  party: Party;
  session?: string;
}

/** A state in use is written this often at most, only to put off its expiry. */
const TOUCH_MS = 3_600_000;

/** By user, holder and client session. */
const stored = table<ClientState>("client");

const memoryOf = perTenant(() => recent<ClientState>(20_000));

function keyOf({ party, session = "" }: ClientKey): Key {
  return [party.caller.user, party.credential.holder, session];
}

export function clientName({ party, session = "" }: ClientKey): string {
  return party.credential.holder + session;
}

export function clientState(core: Core, client: ClientKey): ClientState {
  const memory = memoryOf(core);
  let state = memory.get(clientName(client));
  if (!state || (state.savedAt > 0 && Date.now() - state.savedAt > TIMES.session)) {
    state = stored.get(core, keyOf(client)) ?? { upstreams: {}, savedAt: 0 };
    memory.set(clientName(client), state);
  }
  return state;
}

export function updateClient(core: Core, client: ClientKey, update: (state: ClientState) => void = () => {}): void {
  const state = clientState(core, client);
  update(state);
  state.savedAt = Date.now();
  stored.put(core, keyOf(client), state, state.savedAt + TIMES.session);
}

/** A session id opens by itself, so that it has ended must be remembered, for as long as a session would be. */
export function endClient(core: Core, client: ClientKey): void {
  updateClient(core, client, (state) => Object.assign(state, { upstreams: {}, subscriptions: [], ended: true }));
}

export function hasEnded(core: Core, client: ClientKey): boolean {
  return client.session !== undefined && clientState(core, client).ended === true;
}

export function requireClient(core: Core, credential: Credential, session: string | undefined): ClientKey {
  const client = { party: requireParty(core, credential), session };
  if (hasEnded(core, client)) throw new Problem(404, SESSION_ENDED);
  return client;
}

/** A user's sessions at one upstream, the most recently used first. */
export function sessionsAt(core: Core, endpoint: Endpoint, user: string): UpstreamSession[] {
  const states = stored.values(core, [user]).toSorted((a, b) => b.savedAt - a.savedAt);
  return states.flatMap(({ upstreams }) => upstreams[endpoint.id] ?? []);
}

/** Forgets a user's sessions at one upstream, which belong to a connection that has ended. */
export function forgetSessions(core: Core, endpoint: Endpoint, user: string): void {
  for (const [key, state] of Array.from(stored.entries(core, [user]))) {
    if (!state.upstreams[endpoint.id]) continue;
    delete state.upstreams[endpoint.id];
    stored.put(core, key, state, state.savedAt + TIMES.session);
    memoryOf(core).delete(key.slice(1).join(""));
  }
}

/** Where this client's requests go, or undefined while a token, a handshake or a log level is still to be seen to. */
export function peerOf(core: Core, client: ClientKey, endpoint: Endpoint): Peer | undefined {
  const { user } = client.party.caller;
  const catalogue = catalogueOf(core, endpoint, user);
  const auth = currentAuth(core, endpoint, user, client.party.credential);
  if (!catalogue || !auth) return undefined;
  const { url, protocolVersion, stateful } = catalogue;
  if (protocolVersion === MODERN_VERSION) return { url, auth, protocolVersion };

  const state = clientState(core, client);
  const session = state.upstreams[endpoint.id];
  if (!session) return stateful ? undefined : { url, auth, protocolVersion };
  if (session.logLevel !== state.logLevel) return undefined;
  if (Date.now() - state.savedAt > TOUCH_MS) updateClient(core, client);
  return { url, auth, protocolVersion: session.protocolVersion, sessionId: session.sessionId };
}
