import type { Endpoint } from "../../policy/policy.ts";
import { carriedCapabilities, type Client, MODERN_VERSION } from "../../policy/protocol.ts";
import type { Refusal } from "../../policy/refusals.ts";
import { initialize } from "../../upstream/handshake.ts";
import { type Peer, request } from "../../upstream/peer.ts";
import { asUpstreamError, type Stale, unsentRefusal, UpstreamError } from "../../upstream/upstream-error.ts";
import { catalogueOf, readingOf } from "../catalogue/catalogues.ts";
import { refresh, refreshIfOlder } from "../catalogue/refresh.ts";
import { obtainAuth } from "../connections/upstream-auth.ts";
import { type Core, fence, once, perTenant } from "../core.ts";
import { errand } from "../errands.ts";
import { refeed } from "../streams/streams.ts";
import { callsOf, type Running } from "./running.ts";
import { type ClientKey, clientName, clientState, updateClient } from "./sessions.ts";

export interface Preparation {
  client: Client;
  /** What the upstream has just turned down. */
  stale?: Stale;
  subjectToken?: string;
}

/** The handshakes under way, and the calls that wait for each. */
const handshakesOf = perTenant(() => ({
  flights: new Map<string, Promise<void>>(),
  waiting: new Map<string, { auth: string; calls: Set<Running> }>(),
}));

function isStillAllowed(core: Core, call: Running): boolean {
  return callsOf(core).running.has(call.id) && !call.refusal;
}

/** Brings a session's log level into line with its client's. */
export async function tellLogLevel(
  core: Core,
  key: ClientKey,
  endpoint: Endpoint,
  peer: Peer,
  signal: AbortSignal,
): Promise<void> {
  const { logLevel, upstreams } = clientState(core, key);
  const session = upstreams[endpoint.id];
  if (!session || session.logLevel === logLevel) return;
  const { capabilities: offered = {} } = catalogueOf(core, endpoint, key.party.caller.user) ?? {};
  // The gateway filters a call's logs as well, so an upstream that turns this down costs little but traffic.
  const setLevel = { method: "logging/setLevel", params: { level: logLevel }, signal };
  if (offered.logging) await request({ ...peer, ...session }, setLevel).catch(() => signal.throwIfAborted());
  updateClient(core, key, () => (session.logLevel = logLevel));
}

async function handshake(
  core: Core,
  key: ClientKey,
  endpoint: Endpoint,
  peer: Peer,
  client: Client,
  signal: AbortSignal,
): Promise<void> {
  if (!clientState(core, key).upstreams[endpoint.id]) {
    const { sessionId, protocolVersion } = (await initialize(peer, carriedCapabilities(client, false), signal)).peer;
    updateClient(core, key, ({ upstreams }) => (upstreams[endpoint.id] = { sessionId, protocolVersion }));
    await refeed(core, key);
  }
  await tellLogLevel(core, key, endpoint, peer, signal);
}

/** One handshake serves all the calls of a client that arrive together, and goes on while any of them is allowed. */
async function shareHandshake(
  core: Core,
  call: Running,
  endpoint: Endpoint,
  peer: Peer,
  client: Client,
): Promise<void> {
  const key = { party: call.party, session: call.entry.session };
  const name = clientName(key) + endpoint.id;
  const { flights, waiting } = handshakesOf(core);
  const auth = JSON.stringify(peer.auth);
  // One that goes with another credential may be turned down for that, which would say nothing about this one.
  while ((waiting.get(name)?.auth ?? auth) !== auth) await flights.get(name)?.catch(() => undefined);
  const calls = (waiting.get(name)?.calls ?? new Set<Running>()).add(call);
  waiting.set(name, { auth, calls });
  const isWanted = (): boolean => [...calls].some((each) => isStillAllowed(core, each));
  await once(flights, name, () =>
    errand(core, isWanted, (signal) => handshake(core, key, endpoint, peer, client, signal)).finally(() =>
      waiting.delete(name),
    ),
  );
}

async function getReady(core: Core, call: Running, endpoint: Endpoint, preparation: Preparation): Promise<void> {
  const { client, stale, subjectToken } = preparation;
  const key = { party: call.party, session: call.entry.session };
  const { user } = call.party.caller;
  const renew = (rejected?: Peer["auth"]): Promise<Peer["auth"]> =>
    errand(
      core,
      () => isStillAllowed(core, call),
      (signal) => obtainAuth(core, endpoint, user, { rejected, subjectToken, signal }),
    );

  const auth = await renew(stale === "credential" ? call.peer?.auth : undefined);
  if (stale === "protocol") await refresh(core, endpoint, { user, subjectToken });
  if (!catalogueOf(core, endpoint, user)) await refreshIfOlder(core, endpoint, { user, subjectToken }, 0);
  const catalogue = catalogueOf(core, endpoint, user);
  if (!catalogue) {
    const { code = "upstream_unavailable", message = "" } = readingOf(core, endpoint, user).error ?? {};
    throw new UpstreamError(code, message);
  }
  if (catalogue.protocolVersion === MODERN_VERSION) return;

  // Of many calls that meet the same dead session, only the first may throw it away.
  const isDead =
    (stale === "session" || stale === "protocol") &&
    clientState(core, key).upstreams[endpoint.id]?.sessionId === call.peer?.sessionId;
  if (isDead) updateClient(core, key, ({ upstreams }) => delete upstreams[endpoint.id]);
  if (!catalogue.stateful && stale !== "session" && !clientState(core, key).upstreams[endpoint.id]) return;

  const peer = { url: catalogue.url, auth, protocolVersion: catalogue.protocolVersion };
  await shareHandshake(core, call, endpoint, peer, client).catch(async (error: unknown) => {
    if (asUpstreamError(error).details.stale !== "credential") throw error;
    await shareHandshake(core, call, endpoint, { ...peer, auth: await renew(auth) }, client);
  });
}

/** Gets the token and the session that an admitted call needs. The Worker then asks again before it sends. */
export async function prepare(
  core: Core,
  id: string,
  preparation: Preparation,
): Promise<(Refusal & { down?: boolean }) | undefined> {
  const call = callsOf(core).running.get(id);
  const endpoint = call && core.state.servers.get(call.call.server)?.endpoints.get(call.call.version ?? "");
  if (!call || !endpoint || !isStillAllowed(core, call)) return undefined;
  fence(core);
  try {
    await getReady(core, call, endpoint, preparation);
    return undefined;
  } catch (thrown) {
    const error = asUpstreamError(thrown);
    const isOwnFault = isStillAllowed(core, call) && core.state.isConnected(endpoint, call.party.caller.user);
    return isOwnFault ? { ...unsentRefusal(error), down: error.details.down } : undefined;
  }
}
