import { METHOD_NOT_FOUND } from "@modelcontextprotocol/server";
import { LIMITS } from "../../policy/limits.ts";
import { isModern } from "../../upstream/peer.ts";
import { type Passage, ready, type Stopped } from "../dispatch.ts";
import type { Conversed } from "../relay.ts";
import type { Reply } from "../reply.ts";
import { invalidParams, resultText, RpcError } from "../rpc.ts";

/**
 * An older client's `resources/subscribe` or `resources/unsubscribe`. It is noted with the authority, since the
 * client's stream may be held anywhere. An older upstream is then sent it; a 2026-07-28 one has no such method,
 * and hears of it when the stream's feed opens.
 */
export async function subscription(
  passage: Passage,
  reply: Reply,
  converse: () => Promise<Conversed | Stopped>,
): Promise<Conversed | Stopped> {
  const { visit, relayed, flight } = passage;
  const { authority, view } = visit;
  const forget = (): Promise<void> => authority.unsubscribe(view.credential, view.client.session, relayed.name);
  const isStarting = relayed.method === "resources/subscribe";
  if (!isStarting) await forget();
  const admission = await ready(passage);
  if ("refusal" in admission) return admission;

  const noted = isStarting ? await authority.subscribe(flight.id, relayed.name) : "already";
  if (noted === "too_many") {
    throw invalidParams(`This session has ${LIMITS.subscriptionsPerStream} subscriptions, which is the limit.`);
  }
  if (noted === "not_offered") throw new RpcError(METHOD_NOT_FOUND, "This server offers no subscriptions.");
  let ended: Conversed | Stopped | undefined;
  try {
    if (!isModern(admission.peer)) return (ended = await converse());
    const again = await ready(passage);
    if ("refusal" in again) return again;
    reply.end(resultText(relayed.id, "{}"));
    return (ended = { outcome: "ok" });
  } finally {
    const isMade = ended && "outcome" in ended && ended.outcome === "ok";
    if (noted === "subscribed" && !isMade) await forget().catch(() => undefined);
  }
}
