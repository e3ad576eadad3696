import { isLocal } from "../../env.ts";
import { randomId, sealAtRest, type Sealed, unsealAtRest } from "../../identity/seal.ts";
import type { Caller } from "../../policy/caller.ts";
import { sha256 } from "../../policy/digest.ts";
import { isoTime } from "../../policy/fields.ts";
import { CONNECTION_LIMITS, CONNECTION_TIMES, TIMES } from "../../policy/limits.ts";
import type { Endpoint } from "../../policy/policy.ts";
import { Problem } from "../../policy/problem.ts";
import {
  authorizationEndpoint,
  authorizationRequest,
  CALLBACK_PATH,
  codeOf,
  scopeToAsk,
} from "../../upstream/oauth/authorize.ts";
import type { Metadata } from "../../upstream/oauth/discovery.ts";
import { asShown } from "../../upstream/oauth/http.ts";
import { GrantError, type OAuthClient, requestTokens } from "../../upstream/oauth/tokens.ts";
import { UpstreamError } from "../../upstream/upstream-error.ts";
import { browserPerson } from "../callers/browser-sessions.ts";
import { refresh } from "../catalogue/refresh.ts";
import { commit } from "../commit.ts";
import { type Core, ringBy, within } from "../core.ts";
import { type Key, table } from "../store.ts";
import { addressee } from "./connect-path.ts";
import { clientFor, forgetRegistrations, providerOf } from "./providers.ts";
import { endpointFor, liftRemoval, mayUse, ownRemovals, personAs, requireNoBan } from "./rules.ts";
import { bindingOf, connectionOf, endpointsSharing, forgetAccount, storeConnection } from "./store.ts";
import { discard, pauseTeardowns, queueTeardown, resumeTeardowns, tearDown } from "./teardown.ts";

/** What a person at a browser asks to connect. */
export interface Intent {
  /** The browser session's token. */
  session: string;
  server: string;
  version?: string;
  /** Whom an agent's link was made for. */
  addressee?: string;
  /** Set when an operator's link led here, which may be for a user whose grants the tenant has not seen used yet. */
  isInvited?: boolean;
  returnTo?: string;
}

export interface Offer {
  host: string;
  isOAuth: boolean;
  isConnected: boolean;
  isRemoved: boolean;
}

export interface Finished {
  server: string;
  returnTo?: string;
  outcome: "connected" | "declined" | "failed";
  /** Why it failed, for the person. */
  problem?: string;
}

interface Pending {
  version: string;
  binding: string;
  metadata: Metadata;
  client: OAuthClient;
  resource?: string;
  scope: string;
  redirectUri: string;
  verifier: string;
}

interface Flow {
  server: string;
  /** The hash of the token of the browser session that began it. */
  session: string;
  returnTo?: string;
  /** Taken out when the callback arrives. The rest stays until the end, so that a Remove can still cancel it. */
  pending?: Sealed;
}

/** By user and the hash of the state. */
const flows = table<Flow>("connect-flow");

const START_AGAIN = "Start connecting again.";

function contextOf(core: Core, key: Key): Key {
  return ["connect-flow", core.meta.id, ...key];
}

function personIn(core: Core, session: string): Caller {
  const person = browserPerson(core, session);
  if (!person) throw new Problem(401, `Your session has ended. ${START_AGAIN}`);
  return personAs(core, person.user, person.groups);
}

function check(core: Core, intent: Intent): { person: Caller; endpoint: Endpoint } {
  const person = personIn(core, intent.session);
  if (intent.addressee !== undefined && intent.addressee !== addressee(core, person.user)) {
    throw new Problem(403, "This link is for another user than the one who is signed in. Sign in as that user.");
  }
  const server = core.state.servers.get(intent.server);
  if (!server || !(intent.isInvited || mayUse(core, person).has(server.name))) {
    throw new Problem(404, "There is no such server, or it is not available to you.");
  }
  const endpoint = endpointFor(person, server, intent.version);
  requireNoBan(core, person, endpoint);
  return { person, endpoint };
}

export function describeConnect(core: Core, intent: Intent): Offer {
  const { person, endpoint } = check(core, intent);
  const isOAuth = endpoint.auth?.type === "oauth";
  const isConnected = !isOAuth || connectionOf(core, endpoint, person.user) !== undefined;
  return { host: endpoint.host, isOAuth, isConnected, isRemoved: ownRemovals(core, person).has(endpoint.server) };
}

/** A connection begun before a Remove must not undo it. */
export function cancelFlows(core: Core, user: string, server: string): void {
  for (const [key, flow] of Array.from(flows.entries(core, [user])))
    if (flow.server === server) flows.delete(core, key);
}

/** The user's flows, provided that there is room for another. */
function unfinished(core: Core, user: string): Flow[] {
  const begun = flows.values(core, [user]);
  if (begun.length < CONNECTION_LIMITS.flowsPerUser) return begun;
  throw new Problem(429, `You have begun ${begun.length} connections without finishing. Wait a few minutes.`);
}

/** The provider's URL to send the browser to. Undefined for a server without OAuth, which is restored instead. */
export async function beginConnect(core: Core, intent: Intent, origin: string): Promise<string | undefined> {
  const { person, endpoint } = check(core, intent);
  const { user } = person;
  const { server, version, auth } = endpoint;
  if (auth?.type !== "oauth") {
    await liftRemoval(core, person, server, `user:${user}`);
    return undefined;
  }
  const isRetry = unfinished(core, user).some((flow) => flow.server === server);
  const provider = await providerOf(core, endpoint.url, auth).catch(asShown);
  const { metadata, resource } = provider;
  const at = await Promise.try(() => authorizationEndpoint(metadata, auth, isLocal(core.env))).catch(asShown);
  const client = await clientFor(core, auth, provider, { origin, server, isRetry }).catch(asShown);
  const state = `${core.meta.name}.${randomId("st", 24)}`;
  const redirectUri = origin + CALLBACK_PATH;
  const request = { endpoint: at, provider, auth, clientId: client.id, redirectUri, state };
  const { url, verifier } = await authorizationRequest(request);

  check(core, intent);
  unfinished(core, user);
  const key = [user, sha256(state)];
  const scope = scopeToAsk(provider, auth);
  const pending: Pending = {
    version,
    binding: bindingOf(endpoint),
    metadata,
    client,
    resource,
    scope,
    redirectUri,
    verifier,
  };
  const flow = { server, session: sha256(intent.session), returnTo: intent.returnTo };
  const expiresAt = Date.now() + CONNECTION_TIMES.flow;
  flows.put(core, key, { ...flow, pending: sealAtRest(core.env, contextOf(core, key), pending) }, expiresAt);
  ringBy(core, expiresAt);
  await pauseTeardowns(core, { user, server }, expiresAt);
  return url;
}

/** Asked before the code is redeemed and again after, since anything may change while the provider answers. */
function stillWanted(core: Core, session: string, key: Key, { version, binding }: Pending): Endpoint {
  const flow = flows.get(core, key);
  if (!flow) throw new Problem(409, "The server was removed while you were connecting it.");
  const { endpoint } = check(core, { session, server: flow.server, version, isInvited: true });
  if (endpoint.auth?.type === "oauth" && bindingOf(endpoint) === binding) return endpoint;
  throw new Problem(409, `The server's settings changed while you were connecting it. ${START_AGAIN}`);
}

async function redeem(core: Core, session: string, key: Key, pending: Pending, code: string): Promise<void> {
  const { binding, metadata, client, resource, scope, redirectUri, verifier } = pending;
  const { server } = stillWanted(core, session, key, pending);
  const person = personIn(core, session);
  const { user } = person;
  const parameters = { code, code_verifier: verifier, redirect_uri: redirectUri, resource };
  const got = await requestTokens({ metadata, client }, "authorization_code", parameters, isLocal(core.env));
  const issued = { binding, metadata, client, tokens: { ...got, scope: got.scope ?? scope } };

  let endpoint: Endpoint;
  try {
    endpoint = stillWanted(core, session, key, pending);
  } catch (error) {
    await discard(core, { user, server }, issued);
    throw error;
  }
  const by = `user:${user}`;
  const details = { issuer: metadata.issuer, scope: issued.tokens.scope };
  const endpoints = endpointsSharing(core, endpoint);
  const connected = commit(core, { action: "connection.create", by, user, server, details }, () => {
    const replaced = connectionOf(core, endpoint, user);
    if (replaced) queueTeardown(core, { user, server }, replaced);
    resumeTeardowns(core, { user, server });
    storeConnection(core, endpoint, user, {
      ...issued,
      resource,
      id: randomId("con"),
      connectedAt: isoTime(Date.now()),
    });
    for (const each of endpoints) forgetAccount(core, each, user);
  });
  const lifted = liftRemoval(core, person, server, by);
  const reads = endpoints.map((each) => refresh(core, each, { user }));
  const tornDown = within(CONNECTION_TIMES.teardownWait, tearDown(core, { user, server }));
  await Promise.all([connected, lifted, tornDown, within(TIMES.firstRead, Promise.all(reads))]);
}

/** The provider's callback. It is taken once, from the browser session that began it. */
export async function finishConnect(core: Core, session: string, query: string): Promise<Finished> {
  const answer = new URLSearchParams(query);
  const key = [personIn(core, session).user, sha256(answer.get("state") ?? "")];
  const { pending: sealed, ...flow } = flows.get(core, key) ?? ({} as Flow);
  const isOwn = sealed && flow.session === sha256(session);
  const pending = isOwn ? unsealAtRest<Pending>(core.env, contextOf(core, key), sealed) : undefined;
  if (!pending) throw new Problem(410, `This browser has no such connection under way. ${START_AGAIN}`);
  flows.put(core, key, flow, Date.now() + CONNECTION_TIMES.flow);

  const { server, returnTo } = flow;
  try {
    const code = codeOf(pending.metadata, pending.client.id, answer);
    if (code !== undefined) await redeem(core, session, key, pending, code);
    return { server, returnTo, outcome: code === undefined ? "declined" : "connected" };
  } catch (error) {
    if (!(error instanceof UpstreamError || error instanceof Problem)) throw error;
    if (error instanceof GrantError && error.oauthError === "invalid_client") forgetRegistrations(core, server);
    return { server, returnTo, outcome: "failed", problem: error.message };
  } finally {
    if (!core.meta.deleted) flows.delete(core, key);
  }
}
