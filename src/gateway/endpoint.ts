import { CLIENT_CAPABILITIES_META_KEY, INVALID_REQUEST, METHOD_NOT_FOUND } from "@modelcontextprotocol/server";
import type { Credential } from "../policy/caller.ts";
import { isObject, stringOf } from "../policy/json.ts";
import { TIMES } from "../policy/limits.ts";
import { Problem } from "../policy/problem.ts";
import type { Client } from "../policy/protocol.ts";
import { tenantOf } from "../tenant/remote.ts";
import { callIdIn } from "./asides.ts";
import { asAgent, originOf } from "./authenticate.ts";
import { isRelayed, relayedOf } from "./calls.ts";
import { openSessionId } from "./client-session.ts";
import type { Arrival, Visit } from "./context.ts";
import { checkEra, type Envelope, readEnvelope } from "./envelope.ts";
import { LEGACY_METHODS, MODERN_METHODS } from "./own-methods.ts";
import { relay } from "./relay.ts";
import { errorText, jsonResponse, refusalText, RpcError } from "./rpc.ts";
import { feedIn } from "./stream/relay.ts";
import { openStream } from "./stream/stream.ts";

/** What has been read of a request so far. Its body can be read only once, even if its credential is looked at twice. */
interface Read {
  envelope?: Envelope;
  error?: unknown;
  modern: boolean;
}

const NO_SESSION: Client = { modern: false, capabilities: {} };

function clientOf(arrival: Arrival, holder: string, { envelope, modern }: Read): Client {
  if (modern) {
    const capabilities = envelope?.meta[CLIENT_CAPABILITIES_META_KEY];
    return { modern, capabilities: isObject(capabilities) ? capabilities : {} };
  }
  const id = arrival.request.headers.get("mcp-session-id");
  if (id === null || envelope?.method === "initialize") return NO_SESSION;
  const client = openSessionId(arrival, holder, id);
  if (!client)
    throw new RpcError(INVALID_REQUEST, "This session was not opened with this credential. Initialize again.", 404);
  return client;
}

function narrowedTo({ request: { url }, server }: Arrival): string[] | undefined {
  if (server !== undefined) return [server];
  const given = url.includes("?") ? new URL(url).searchParams.getAll("servers") : [];
  const names = given.flatMap((list) => list.match(/[^\s,]+/g) ?? []);
  return names.length > 0 ? names : undefined;
}

/** Notifications, and answers to requests that a call has relayed. */
async function accept(
  { authority, view: { credential, client } }: Visit,
  { method, id, params, text }: Envelope,
): Promise<Response> {
  const requestId = params.get("requestId");
  if (method === undefined) {
    const answered = stringOf(id) ?? "";
    const feed = feedIn(answered);
    const isDelivered = await (feed === undefined
      ? authority.deliverAnswer(credential, callIdIn(answered), text)
      : authority.answerFeed(credential, client.session, feed, text));
    if (!isDelivered) throw new RpcError(INVALID_REQUEST, "No call of this caller's is waiting for this answer.", 400);
  } else if (method === "notifications/cancelled" && requestId !== undefined)
    await authority.cancelCall(credential, client.session, requestId);
  else if (method === "notifications/roots/list_changed") await authority.rootsChanged(credential, client.session);
  else await authority.checkCredential(credential, client.session);
  return new Response(null, { status: 202 });
}

function serveMessage(visit: Visit, envelope: Envelope): Promise<Response> {
  const { id, method } = envelope;
  const { modern } = visit.view.client;
  if (id === undefined || method === undefined) return accept(visit, envelope);
  if (isRelayed(method, modern)) return relay(visit, relayedOf(visit, envelope, id, method));
  const own = (modern ? MODERN_METHODS : LEGACY_METHODS).get(method);
  if (!own)
    throw new RpcError(
      METHOD_NOT_FOUND,
      "The gateway does not know this method, so it does not pass it on.",
      modern ? 404 : 200,
    );
  return own(visit, envelope, id);
}

async function serveBodiless(visit: Visit): Promise<Response> {
  const { request, authority, view } = visit;
  const { session } = view.client;
  if (request.method === "GET") return openStream(visit);
  if (request.method !== "DELETE" || session === undefined)
    throw new RpcError(INVALID_REQUEST, "Use POST, GET, or DELETE with a session id.", 405);
  await authority.endSession(view.credential, session);
  return new Response(null, { status: 200 });
}

async function serveAs(arrival: Arrival, read: Read, credential: Credential, subjectToken?: string): Promise<Response> {
  const { request, env, ctx, tenant, server } = arrival;
  const authority = tenantOf(env, tenant, TIMES.authority);
  try {
    if (request.method === "POST" && !read.envelope && !read.error) {
      read.envelope = await readEnvelope(request);
      read.modern = checkEra(read.envelope, request.headers);
    }
  } catch (error) {
    read.error = error;
  }
  try {
    if (read.error) throw read.error;
    const view = {
      credential,
      client: clientOf(arrival, credential.holder, read),
      shared: server === undefined,
      only: narrowedTo(arrival),
      subjectToken,
    };
    const visit = { request, env, ctx, tenant, server, origin: originOf(request), authority, view };
    return await (read.envelope ? serveMessage(visit, read.envelope) : serveBodiless(visit));
  } catch (error) {
    if (!(error instanceof RpcError)) throw error;
    // Whoever has no good credential gets a 401 and learns nothing else.
    await authority.checkCredential(credential);
    const id = read.envelope?.method === undefined ? undefined : read.envelope.id;
    return jsonResponse(
      errorText(id ?? "null", error),
      error.status,
      error.status === 405 ? { allow: "GET, POST, DELETE" } : undefined,
    );
  }
}

/** A request that could not be put to the authority gets the same refusal as a call would. */
function unanswered(error: unknown, { envelope, modern }: Read): Response {
  const { id, method } = envelope ?? {};
  if (!(error instanceof Problem) || error.status < 500 || id === undefined || method === undefined) throw error;
  return jsonResponse(
    refusalText({ id, method, modern, name: method, callId: crypto.randomUUID() }, { code: "authority_unavailable" }),
  );
}

/** Serves one request to an MCP URL. Only a service binding states its `credential`; over HTTP it is read from the request. */
export async function serveMcp(arrival: Arrival, stated?: Credential): Promise<Response> {
  const { request, env, tenant, server } = arrival;
  const origin = request.headers.get("origin");
  if (origin !== null && origin !== originOf(request)) {
    return jsonResponse(
      errorText("null", { code: INVALID_REQUEST, message: "Requests from a page of another origin are refused." }),
      403,
    );
  }
  const read: Read = { modern: false };
  try {
    if (stated) return await serveAs(arrival, read, stated);
    return await asAgent(
      env,
      request,
      tenant,
      (credential, token) => serveAs(arrival, read, credential, token),
      server,
    );
  } catch (error) {
    return unanswered(error, read);
  }
}
