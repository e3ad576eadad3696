// What an older client sends about its session or a call of its own, and which may arrive at any isolate.

import type { Credential } from "../../policy/caller.ts";
import { TIMES } from "../../policy/limits.ts";
import { grantedServers } from "../../policy/listing.ts";
import type { Endpoint } from "../../policy/policy.ts";
import { closeSession } from "../../upstream/handshake.ts";
import { notification, type Peer, tell } from "../../upstream/peer.ts";
import { requireParty } from "../callers/credentials.ts";
import { refresh } from "../catalogue/refresh.ts";
import { type Core, fence, within } from "../core.ts";
import { errand } from "../errands.ts";
import { isCutOff } from "../revocations/revocations.ts";
import { endStreams } from "../streams/streams.ts";
import { tellLogLevel } from "./prepare.ts";
import { callsOf } from "./running.ts";
import { type ClientKey, endClient, peerOf, requireClient, updateClient } from "./sessions.ts";
import { flag } from "./watch.ts";

/** Answers that may wait for one call's Worker to collect them. */
const ANSWERS_QUEUED = 16;

export function checkCredential(core: Core, credential: Credential, session?: string): void {
  requireClient(core, credential, session);
}

/** Clients without a session may share a credential and reuse ids, so a cancellation that fits several calls stops none. */
export function cancelCall(core: Core, credential: Credential, session: string | undefined, requestId: string): void {
  requireParty(core, credential);
  const [call, ...others] = [...callsOf(core).running.values()].filter(
    ({ party, entry }) =>
      party.credential.holder === credential.holder && entry.session === session && entry.requestId === requestId,
  );
  if (!call || others.length > 0) return;
  call.cancel = true;
  flag(core, call);
}

/** Hands a client's answer to the Worker that holds the call, if the call is this client's and is still allowed. */
export function deliverAnswer(core: Core, credential: Credential, callId: string, answer: string): boolean {
  requireParty(core, credential);
  const call = callsOf(core).running.get(callId);
  if (call?.party.credential.holder !== credential.holder || call.refusal) return false;
  if ((call.answers ??= []).length >= ANSWERS_QUEUED) return false;
  call.answers.push(answer);
  flag(core, call);
  return true;
}

/** Open sessions are told now, since they log between calls too. Any that this misses is told before its next call. */
export async function setLogLevel(
  core: Core,
  credential: Credential,
  session: string | undefined,
  level: string,
): Promise<void> {
  const client = requireClient(core, credential, session);
  if (session === undefined) return;
  const open = openSessions(core, client);
  updateClient(core, client, (state) => (state.logLevel = level));
  const telling = open.map(({ endpoint, peer }) =>
    errand(
      core,
      () => !isCutOff(core, endpoint, client.party.caller),
      (signal) => tellLogLevel(core, client, endpoint, peer, signal),
    ),
  );
  await within(TIMES.acknowledge, Promise.allSettled(telling));
}

/** The client's open upstream sessions that its caller may still be heard in. */
function openSessions(core: Core, client: ClientKey): { endpoint: Endpoint; peer: Peer }[] {
  const { caller } = client.party;
  fence(core);
  return grantedServers(core.state, caller)
    .flatMap((server) => [...server.endpoints.values()])
    .filter((endpoint) => !isCutOff(core, endpoint, caller))
    .flatMap((endpoint) => {
      const peer = peerOf(core, client, endpoint);
      return peer?.sessionId === undefined ? [] : [{ endpoint, peer }];
    });
}

export async function rootsChanged(core: Core, credential: Credential, session: string | undefined): Promise<void> {
  const peers = openSessions(core, requireClient(core, credential, session));
  const body = notification("notifications/roots/list_changed");
  await within(TIMES.acknowledge, Promise.all(peers.map(({ peer }) => tell(peer, { body }))));
}

export async function endSession(core: Core, credential: Credential, session: string): Promise<void> {
  const client = requireClient(core, credential, session);
  const peers = openSessions(core, client);
  endClient(core, client);
  endStreams(core, client);
  await within(TIMES.acknowledge, Promise.all(peers.map(({ peer }) => closeSession(peer))));
}

/** An upstream has said, on a stream held for this caller, that one of its lists changed. */
export async function upstreamChanged(
  core: Core,
  credential: Credential,
  server: string,
  version: string,
  subjectToken?: string,
): Promise<void> {
  const { user } = requireParty(core, credential).caller;
  const endpoint = core.state.servers.get(server)?.endpoints.get(version);
  if (endpoint) await within(TIMES.firstRead, refresh(core, endpoint, { user, subjectToken }));
}
