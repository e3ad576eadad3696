// What a Worker asks of the object about the feeds that it holds open to upstreams.

import type { Credential } from "../../policy/caller.ts";
import { LIMITS } from "../../policy/limits.ts";
import type { Peer } from "../../upstream/peer.ts";
import { requireParty, resolve } from "../callers/credentials.ts";
import { callsOf } from "../calls/running.ts";
import { clientState, requireClient, updateClient } from "../calls/sessions.ts";
import { catalogueOf } from "../catalogue/catalogues.ts";
import { obtainAuth } from "../connections/upstream-auth.ts";
import { type Core, fence } from "../core.ts";
import { errand } from "../errands.ts";
import { isJournalFull, record } from "../record/journal.ts";
import { canSubscribe, planFeeds, streamsOfClient } from "./registry.ts";
import { refeed, sendNotice, surveyed } from "./streams.ts";
import type { FeedPlan, Subscription } from "./wire.ts";

export interface FeedRequest {
  stream: string;
  feed: string;
  /** This feed is on record already, and is only connecting again. */
  again: boolean;
  /** The credential that the upstream has just turned down. */
  rejected?: Peer["auth"];
  subjectToken?: string;
}

/** Decides a feed each time that it connects, and says where it goes. Undefined if it may not, or cannot yet. */
export async function openFeed(core: Core, asked: FeedRequest): Promise<(Peer & { stateful: boolean }) | undefined> {
  const stream = surveyed(core).streams.get(asked.stream);
  if (!stream?.seen) return undefined;
  const { credential, caller } = stream.seen.party;
  const { user, agent } = caller;
  const planned = (): FeedPlan | undefined =>
    surveyed(core).streams.has(asked.stream) && resolve(core, credential, Date.now())
      ? planFeeds(core, stream).find(({ id }) => id === asked.feed)
      : undefined;
  const plan = planned();
  const endpoint = plan && core.state.servers.get(plan.server)?.endpoints.get(plan.version);
  if (!plan || !endpoint || isJournalFull(core)) return undefined;

  const { server, version, lookout, sessionId, subscriptions } = plan;
  const details = { lookout, session: sessionId !== undefined, subscriptions: subscriptions.length };
  if (asked.again) fence(core);
  else record(core, { action: "feed.open", by: "callgate", user, agent, server, version, details });
  const { rejected, subjectToken } = asked;
  const auth = await errand(
    core,
    () => planned() !== undefined,
    (signal) => obtainAuth(core, endpoint, user, { rejected, subjectToken, signal }),
  ).catch(() => undefined);
  const catalogue = catalogueOf(core, endpoint, user);
  if (!auth || !catalogue || !planned()) return undefined;
  const { url, stateful } = catalogue;
  const client = { party: stream.seen.party, session: stream.kept.client.session };
  const own = sessionId === undefined ? undefined : clientState(core, client).upstreams[endpoint.id];
  return { url, auth, protocolVersion: own?.protocolVersion ?? catalogue.protocolVersion, stateful };
}

/** Hands a client's answer to the Worker whose feed brought the request, if that feed is still allowed. */
export function answerFeed(
  core: Core,
  credential: Credential,
  session: string | undefined,
  feed: string,
  text: string,
): boolean {
  requireParty(core, credential);
  surveyed(core);
  const stream = streamsOfClient(core, credential.holder, session).at(-1);
  if (!stream || !planFeeds(core, stream).some(({ id, sessionId }) => id === feed && sessionId)) return false;
  sendNotice(stream.socket, { answer: { feed, text } });
  return true;
}

/** Notes an older client's subscription, which is the running call `callId`. */
export async function subscribe(
  core: Core,
  callId: string,
  asked: string,
): Promise<"subscribed" | "already" | "too_many" | "not_offered" | undefined> {
  const running = callsOf(core).running.get(callId);
  const endpoint = running && core.state.servers.get(running.call.server)?.endpoints.get(running.call.version ?? "");
  if (!running || !endpoint || running.refusal) return undefined;
  if (!canSubscribe(core, endpoint, running.party.caller.user, false)) return "not_offered";
  const client = { party: running.party, session: running.entry.session };
  const { server, name: uri } = running.call;
  const { subscriptions = [] } = clientState(core, client);
  const others = without(subscriptions, asked);
  if (others.length >= LIMITS.subscriptionsPerStream) return "too_many";
  const added = { server, uri, asked, madeIn: running.peer?.sessionId };
  updateClient(core, client, (state) => (state.subscriptions = [...others, added]));
  await refeed(core, client);
  return others.length < subscriptions.length ? "already" : "subscribed";
}

/** Needs no grant: a client may always stop hearing of something. */
export async function unsubscribe(
  core: Core,
  credential: Credential,
  session: string | undefined,
  asked: string,
): Promise<void> {
  const client = requireClient(core, credential, session);
  const { subscriptions = [] } = clientState(core, client);
  const others = without(subscriptions, asked);
  if (others.length === subscriptions.length) return;
  updateClient(core, client, (state) => (state.subscriptions = others));
  await refeed(core, client);
}

function without(subscriptions: Subscription[], uri: string): Subscription[] {
  return subscriptions.filter(({ asked }) => asked !== uri);
}
