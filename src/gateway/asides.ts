// What passes between an upstream and a client while a call runs, apart from its answer.

import { INTERNAL_ERROR, METHOD_NOT_FOUND } from "@modelcontextprotocol/server";
import { isObject, mapStrings, members, objectText, withMembers } from "../policy/json.ts";
import { LIMITS } from "../policy/limits.ts";
import { exposedUri } from "../policy/names.ts";
import { type Capabilities, carriedCapabilities, LOG_LEVELS } from "../policy/protocol.ts";
import type { Route } from "../tenant/calls/wire.ts";
import { tenantOf } from "../tenant/remote.ts";
import type { Message } from "../upstream/messages.ts";
import type { Visit } from "./context.ts";
import type { Flight } from "./flight.ts";
import type { Reply } from "./reply.ts";
import { errorText, resultText } from "./rpc.ts";

export interface Asides {
  /** Requests that the client has been sent and has not answered. */
  open: Map<string, { upstreamId?: string; resolve(answer: string): void }>;
  /** Passes on a notification or a request of the upstream's. */
  pass(message: Message, route: Route): Promise<void>;
  /** Sends the client a request. Resolves to its answer, or to an error in its name if it cannot be asked. */
  ask(request: string, method: unknown, upstreamId?: string): Promise<string>;
}

/** The capability that a client needs for each request that a server may send it. */
const CAPABILITY_FOR = new Map([
  ["elicitation/create", "elicitation"],
  ["sampling/createMessage", "sampling"],
  ["roots/list", "roots"],
]);

/** The call that a relayed request's id belongs to. The authority checks that it is the answering caller's. */
export function callIdIn(requestId: string): string {
  return requestId.split("/", 1)[0] ?? "";
}

function isLoud({ params }: Message["value"], level: string | undefined): boolean {
  return (
    level !== undefined && isObject(params) && LOG_LEVELS.indexOf(String(params.level)) >= LOG_LEVELS.indexOf(level)
  );
}

/** `logLevel` is the one in a 2026-07-28 request. */
export function openAsides(visit: Visit, flight: Flight, reply: Reply, logLevel: string | undefined): Asides {
  const { client, credential, shared, subjectToken } = visit.view;
  const open: Asides["open"] = new Map();
  let asked = 0;

  /** A client that has stopped reading must not keep a cut waiting. */
  async function write(message: string): Promise<void> {
    flight.signal.throwIfAborted();
    const { promise, resolve } = Promise.withResolvers<void>();
    const stop = (): void => resolve();
    flight.signal.addEventListener("abort", stop);
    await Promise.race([reply.send(message), promise]);
    flight.signal.removeEventListener("abort", stop);
  }

  async function ask(request: string, method: unknown, upstreamId?: string): Promise<string> {
    const capabilities: Capabilities = reply.canStream && !client.modern ? carriedCapabilities(client, false) : {};
    if (!capabilities[CAPABILITY_FOR.get(String(method)) ?? ""]) {
      return errorText("0", { code: METHOD_NOT_FOUND, message: "The client does not support this request." });
    }
    if (open.size >= LIMITS.openRequestsPerCall)
      return errorText("0", { code: INTERNAL_ERROR, message: "Too many requests are unanswered." });
    const id = JSON.stringify(`${flight.id}/${++asked}`);
    const { promise, resolve } = Promise.withResolvers<string>();
    open.set(id, { upstreamId, resolve });
    flight.onAnswer = (answer): void => {
      const answered = JSON.stringify(JSON.parse(members(answer).get("id") ?? "null"));
      open.get(answered)?.resolve(answer);
      open.delete(answered);
    };
    await write(withMembers(request, { jsonrpc: '"2.0"', id }));
    return promise;
  }

  /** The answer is one more request in the caller's name, so it is admitted like the call itself. */
  async function answerUpstream({ text, fields, value: { method } }: Message): Promise<void> {
    const id = fields.get("id") ?? "null";
    const answer = method === "ping" ? resultText(id, "{}") : await ask(text, method, id);
    const admitted = await flight.admit();
    if (admitted.is === "refused") flight.halt({ outcome: "cut", refusal: admitted.refusal });
    if (admitted.is !== "admitted") return;
    const response = await admitted.send?.({ body: withMembers(answer, { id }) });
    await response?.body?.cancel();
  }

  async function notify({ text, fields, value }: Message, route: Route): Promise<void> {
    const method = String(value.method);
    if (method === "notifications/message") {
      return isLoud(value, client.modern ? logLevel : (route.logLevel ?? "debug")) ? write(text) : undefined;
    }
    if (method.endsWith("/list_changed")) {
      // The list is read before the call's result goes on, so that a client which lists next sees the change.
      await tenantOf(visit.env, visit.tenant)
        .upstreamChanged(credential, route.server, route.version, subjectToken)
        .catch(() => undefined);
      return client.modern ? undefined : write(text);
    }
    if (method === "notifications/cancelled") {
      const params = members(fields.get("params"));
      const [id] = [...open].find(([, { upstreamId }]) => upstreamId === params.get("requestId")) ?? [];
      if (id === undefined) return undefined;
      open.delete(id);
      return write(objectText(fields.set("params", objectText(params.set("requestId", id)))));
    }
    if (method === "notifications/resources/updated" && shared) {
      return write(mapStrings(text, ["params", "uri"], (uri) => exposedUri(route.server, uri)));
    }
    // A task's notifications name it by the upstream's id, which the client does not know.
    return method.startsWith("notifications/tasks") ? undefined : write(text);
  }

  return {
    open,
    ask,
    async pass(message: Message, route: Route): Promise<void> {
      if (message.value.method === undefined) return;
      if (message.value.id === undefined) await notify(message, route);
      // The upstream's stream goes on while a person thinks, so this is not waited for.
      else answerUpstream(message).catch(() => undefined);
    },
  };
}
