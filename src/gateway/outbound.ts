import { CLIENT_CAPABILITIES_META_KEY, LOG_LEVEL_META_KEY } from "@modelcontextprotocol/server";
import { mapStrings, type Members, members, objectText } from "../policy/json.ts";
import { carriedCapabilities, type Client } from "../policy/protocol.ts";
import type { Route } from "../tenant/calls/wire.ts";
import { isModern, mirrorHeaders, modernMeta, type Peer } from "../upstream/peer.ts";
import type { Relayed } from "./calls.ts";
import type { Visit } from "./context.ts";
import { ENVELOPE_KEYS } from "./envelope.ts";

const TRACE_HEADERS = ["traceparent", "tracestate"];

/** `new Map(members)` makes a pair for each member on the way. */
function copyOf(original: Members): Members {
  const copy: Members = new Map();
  original.forEach((value, key) => copy.set(key, value));
  return copy;
}

/** The request's `_meta` for an upstream of this era. Every other key in it stays as it is. */
function metaFor(
  text: string | undefined,
  client: Client,
  modern: boolean,
  logLevel: string = "debug",
): string | undefined {
  if (!client.modern && !modern) return text;
  const meta = members(text);
  const capabilities = carriedCapabilities(client, modern);
  if (!modern) for (const key of ENVELOPE_KEYS) meta.delete(key);
  else if (client.modern) meta.set(CLIENT_CAPABILITIES_META_KEY, JSON.stringify(capabilities));
  else {
    // An older client is logged to until it says otherwise.
    const added = { ...modernMeta(capabilities), [LOG_LEVEL_META_KEY]: logLevel };
    for (const [key, value] of Object.entries(added)) meta.set(key, JSON.stringify(value));
  }
  return meta.size > 0 ? objectText(meta) : undefined;
}

/** The client's request as the upstream gets it: its own name for the subject, our id, and its own era. */
export function outboundRequest(
  visit: Visit,
  { envelope, method, namePath, question }: Relayed,
  route: Route,
  peer: Peer,
  sending: { id: string; params: Members },
): { body: string; headers: Record<string, string> } {
  const modern = isModern(peer);
  const params = copyOf(sending.params);
  const nameKey = namePath[0] ?? "";
  params.set(
    nameKey,
    mapStrings(params.get(nameKey) ?? "", namePath.slice(1), () => route.name),
  );
  // It would start one of 2025-11-25's tasks, which outlives its call and which no revocation could stop.
  if (!modern) params.delete("task");
  const meta = metaFor(params.get("_meta"), visit.view.client, modern, route.logLevel);
  if (meta === undefined) params.delete("_meta");
  else params.set("_meta", meta);
  const fields = copyOf(envelope.fields).set("id", JSON.stringify(sending.id)).set("params", objectText(params));

  // A header that the catalogue knows is made from the arguments. Any other is the upstream's to check, as the spec asks.
  const headers = modern ? { ...question.params, ...route.params, ...mirrorHeaders(peer, method, route.name) } : {};
  if (question.traceparent !== undefined) {
    for (const name of TRACE_HEADERS) {
      const value = visit.request.headers.get(name);
      if (value !== null) headers[name] = value;
    }
  }
  return { body: objectText(fields), headers };
}
