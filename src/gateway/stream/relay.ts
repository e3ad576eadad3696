import { METHOD_NOT_FOUND, SUBSCRIPTION_ID_META_KEY } from "@modelcontextprotocol/server";
import { members, stringOf, withMembers } from "../../policy/json.ts";
import { exposedUri } from "../../policy/names.ts";
import { CHANGE_KINDS, type ChangeKind, type FeedPlan } from "../../tenant/streams/wire.ts";
import type { Message } from "../../upstream/messages.ts";
import type { Feed } from "./feed.ts";

/** What to do with one message from a feed. */
interface Passed {
  toClient?: string;
  toUpstream?: string;
  listChanged?: boolean;
}

export interface FeedRelay {
  pass(feed: Feed, message: Message): Passed;
  /** A client's answer under the upstream's own id, or undefined if no request is waiting for it. */
  answer(text: string): string | undefined;
}

const INPUT_METHODS = new Set<unknown>(["roots/list", "sampling/createMessage", "elicitation/create"]);
/** Unanswered requests. Past it, the oldest can no longer be answered. */
const REQUESTS_REMEMBERED = 100;

export function listChanged(kind: ChangeKind): string {
  return `notifications/${kind}/list_changed`;
}

/** The feed that a relayed request came from, if it came from one. The authority checks that it is the answering client's. */
export function feedIn(requestId: string): string | undefined {
  return /^feed\/(\w+)\//.exec(requestId)?.[1];
}

/** A notification for the `subscriptions/listen` with this id, or for an older client. Both texts are JSON. */
export function notificationFor(listenId: string | undefined, method: string, params?: string): string {
  const meta = withMembers(members(params).get("_meta"), { [SUBSCRIPTION_ID_META_KEY]: listenId });
  const whole = withMembers(params, { _meta: meta === "{}" ? undefined : meta });
  return withMembers(JSON.stringify({ jsonrpc: "2.0", method }), { params: whole === "{}" ? undefined : whole });
}

/** An update may be about a part of the resource that was subscribed to. */
function isWithin(uri: string, whole: string): boolean {
  return uri.startsWith(whole) && /[/?#]/.test(uri.slice(whole.length - 1, whole.length + 1));
}

function shownUri(shared: boolean, { server, subscriptions }: FeedPlan, uri: string): string | undefined {
  const exact = subscriptions.find((subscription) => subscription.uri === uri);
  if (exact) return exact.asked;
  if (!subscriptions.some((subscription) => isWithin(uri, subscription.uri))) return undefined;
  return shared ? exposedUri(server, uri) : uri;
}

export function openFeedRelay(shared: boolean, listenId: string | undefined): FeedRelay {
  /** By the id that the client was given. */
  const open = new Map<string, { feed: string; id: string }>();

  function relayRequest(feed: string, isOwn: boolean, { text, value }: Message, id: string): Passed {
    if (isOwn && INPUT_METHODS.has(value.method)) {
      const given = `feed/${feed}/${crypto.randomUUID()}`;
      open.set(given, { feed, id });
      for (const old of [...open.keys()].slice(0, -REQUESTS_REMEMBERED)) open.delete(old);
      return { toClient: withMembers(text, { id: JSON.stringify(given) }) };
    }
    const error = { code: METHOD_NOT_FOUND, message: "Method not found" };
    const answer = JSON.stringify({ jsonrpc: "2.0", ...(value.method === "ping" ? { result: {} } : { error }) });
    return { toUpstream: withMembers(answer, { id }) };
  }

  function pass({ plan, peer }: Feed, message: Message): Passed {
    const { text, fields, value } = message;
    const { method } = value;
    if (typeof method !== "string") return {};
    // Only what is said in the client's own session is the client's to hear.
    const isOwn = plan.sessionId !== undefined && peer?.sessionId === plan.sessionId;
    const id = fields.get("id");
    if (id !== undefined) return relayRequest(plan.id, isOwn, message, id);
    if (CHANGE_KINDS.some((kind) => method === listChanged(kind))) return { listChanged: true };

    const params = fields.get("params");
    if (method === "notifications/resources/updated") {
      const uri = shownUri(shared, plan, stringOf(members(params).get("uri")) ?? "");
      if (uri === undefined) return {};
      return { toClient: notificationFor(listenId, method, withMembers(params, { uri: JSON.stringify(uri) })) };
    }
    if (!isOwn) return {};
    if (method !== "notifications/cancelled") return { toClient: text };
    const withdrawn = members(params).get("requestId");
    const [given] = [...open].find(([, each]) => each.feed === plan.id && each.id === withdrawn) ?? [];
    if (given === undefined) return {};
    open.delete(given);
    return { toClient: notificationFor(listenId, method, withMembers(params, { requestId: JSON.stringify(given) })) };
  }

  function answer(text: string): string | undefined {
    const given = stringOf(members(text).get("id")) ?? "";
    const id = open.get(given)?.id;
    return open.delete(given) ? withMembers(text, { id }) : undefined;
  }

  return { pass, answer };
}
