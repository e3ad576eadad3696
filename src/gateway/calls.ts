import { LOG_LEVEL_META_KEY } from "@modelcontextprotocol/server";
import type { Call } from "../policy/call.ts";
import { entries, isObject, stringOf } from "../policy/json.ts";
import { LIMITS } from "../policy/limits.ts";
import { splitExposed, splitUri } from "../policy/names.ts";
import { ABILITIES, abilitiesOf } from "../policy/protocol.ts";
import type { Ask } from "../tenant/calls/wire.ts";
import { PARAM_PREFIX } from "../upstream/headers.ts";
import type { Visit } from "./context.ts";
import { type Envelope, plainMembers } from "./envelope.ts";
import { invalidParams, MISSING_CAPABILITY, RpcError } from "./rpc.ts";

/** A client's request that goes upstream. */
export interface Relayed {
  id: string;
  method: string;
  envelope: Envelope;
  /** What the client called it, and where in the params it said so. */
  name: string;
  namePath: readonly string[];
  question: Omit<Ask, "id">;
  /** The level that a 2026-07-28 client asks to be logged to at. */
  logLevel?: string;
}

type Subject = { kind: Call["kind"] | "task"; path: readonly string[] };

const TASK: Subject = { kind: "task", path: ["taskId"] };
const RESOURCE: Subject = { kind: "resource", path: ["uri"] };
export const SUBSCRIPTION_METHODS = ["resources/subscribe", "resources/unsubscribe"];
const SUBJECTS = new Map<string, Subject>([
  ["tools/call", { kind: "tool", path: ["name"] }],
  ["prompts/get", { kind: "prompt", path: ["name"] }],
  ["resources/read", RESOURCE],
  ["resources/subscribe", RESOURCE],
  ["resources/unsubscribe", RESOURCE],
  ["tasks/get", TASK],
  ["tasks/update", TASK],
  ["tasks/cancel", TASK],
]);

const TRACEPARENT = /^[\da-f]{2}-[\da-f]{32}-[\da-f]{16}-[\da-f]{2}$/;
/** A longer id is served, but cannot be cancelled by notification: it would have to be kept with the record. */
const REQUEST_ID_LENGTH = 128;

export function isRelayed(method: string, modern: boolean): boolean {
  if (SUBSCRIPTION_METHODS.includes(method)) return !modern;
  const subject = SUBJECTS.get(method);
  return subject ? subject !== TASK || modern : method === "completion/complete";
}

function subjectOf(method: string, { params }: Envelope): Subject & { name?: string } {
  const subject = SUBJECTS.get(method);
  if (subject) return { ...subject, name: stringOf(params.get(subject.path[0] ?? "")) };
  const ref = plainMembers(entries(params.get("ref")));
  const type = stringOf(ref.get("type"));
  if (type !== "ref/prompt" && type !== "ref/resource")
    throw invalidParams("ref.type must be ref/prompt or ref/resource.");
  const [key, other] = type === "ref/prompt" ? ["name", "uri"] : ["uri", "name"];
  if (ref.has(other)) throw invalidParams(`A ${type} has no ${other}.`);
  return { kind: type === "ref/prompt" ? "prompt" : "resource", path: ["ref", key], name: stringOf(ref.get(key)) };
}

/** The call that a name at this URL stands for. A name that shows no server leaves it to the authority. */
export function callOf({ server }: Visit, kind: Call["kind"], name: string, args: string = "{}"): Call {
  if (server !== undefined) return { stage: "new", kind, server, name, args };
  const split = kind === "resource" ? splitUri(name) : splitExposed(name);
  return {
    stage: "new",
    kind,
    server: split?.server ?? "",
    name: split?.name ?? name,
    exposed: kind !== "resource",
    args,
  };
}

function paramHeadersOf({ headers }: Request): Record<string, string> {
  const found: Record<string, string> = {};
  for (const [name, value] of headers) if (name.startsWith(PARAM_PREFIX)) found[name] = value;
  return found;
}

export function relayedOf(visit: Visit, envelope: Envelope, id: string, method: string): Relayed {
  const { credential, client, only } = visit.view;
  const { kind, path, name } = subjectOf(method, envelope);
  if (kind === "task" && !abilitiesOf(client.capabilities).includes("tasks")) {
    const data = { requiredCapabilities: ABILITIES.tasks };
    throw new RpcError(MISSING_CAPABILITY, "Declare the tasks extension to use tasks.", 400, data);
  }
  if (name === undefined) throw invalidParams(`params.${path.join(".")} must be a string.`);
  if (name.length > LIMITS.nameLength)
    throw invalidParams(`params.${path.join(".")} is over the limit of ${LIMITS.nameLength} characters.`);
  const { arguments: given = null } = envelope.values;
  if (given !== null && !isObject(given)) throw invalidParams("params.arguments must be an object.");

  const trace = envelope.meta.traceparent ?? visit.request.headers.get("traceparent");
  const args = given === null ? "{}" : envelope.params.get("arguments");
  const question: Relayed["question"] = {
    credential,
    method,
    call: kind === "task" ? { stage: "running", kind: "tool", server: "", name: "" } : callOf(visit, kind, name, args),
    only,
    session: client.session,
    requestId: client.modern || id.length > REQUEST_ID_LENGTH ? undefined : id,
    task: kind === "task" ? name : undefined,
    params: client.modern && kind === "tool" ? paramHeadersOf(visit.request) : undefined,
    traceparent: typeof trace === "string" && TRACEPARENT.test(trace) ? trace : undefined,
  };
  // Ending a subscription spends no quota and needs nobody's yes.
  if (method === "resources/unsubscribe") question.call.stage = "running";
  return {
    id,
    method,
    envelope,
    name,
    namePath: path,
    question,
    logLevel: envelope.meta[LOG_LEVEL_META_KEY] as string | undefined,
  };
}
