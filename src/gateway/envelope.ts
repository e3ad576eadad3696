import {
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  classifyInboundRequest,
  INVALID_REQUEST,
  LOG_LEVEL_META_KEY,
  PARSE_ERROR,
  PROTOCOL_VERSION_META_KEY,
} from "@modelcontextprotocol/server";
import { LRUCache } from "lru-cache";
import { type Entry, foldKey, isObject, members, type Members, twoLevels } from "../policy/json.ts";
import { LIMITS } from "../policy/limits.ts";
import { LEGACY_VERSIONS, MODERN_VERSION } from "../policy/protocol.ts";
import { mediaType, readBytes } from "../upstream/body.ts";
import { decodeHeader, NAME_FIELDS } from "../upstream/headers.ts";
import { HEADER_MISMATCH, UNSUPPORTED_VERSION } from "../upstream/peer.ts";
import { RpcError } from "./rpc.ts";

/** One message from a client. What is sent is the texts of its members. */
export interface Envelope {
  text: string;
  fields: Members;
  params: Members;
  /** As JSON text. Absent for a notification. */
  id?: string;
  /** Absent for an answer to a request. */
  method?: string;
  /** The params as parsed, with the arguments emptied. */
  values: Record<string, unknown>;
  meta: Record<string, unknown>;
}

/** The keys in `_meta` that stand in 2026-07-28 for the older era's handshake. */
export const ENVELOPE_KEYS = [
  PROTOCOL_VERSION_META_KEY,
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  LOG_LEVEL_META_KEY,
];

const SUPPORTED: readonly string[] = [MODERN_VERSION, ...LEGACY_VERSIONS];

/** The keys that some part of a decision is read from. */
const DECISIVE = [
  "jsonrpc",
  "id",
  "method",
  "params",
  "name",
  "uri",
  "arguments",
  "ref",
  "type",
  "task",
  "taskId",
  "requestState",
  "_meta",
];
const DECISIVE_BY_FOLD = new Map(DECISIVE.map((key) => [foldKey(key), key]));

const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: false });

function badRequest(message: string, status: number = 400): RpcError {
  return new RpcError(INVALID_REQUEST, message, status);
}

/** An object's members, unless an upstream's parser could take another one than ours for a decisive key. */
export function plainMembers(given: Entry[]): Members {
  const fields: Members = new Map();
  for (const [key, value] of given) {
    if (fields.has(key)) throw badRequest(`The key ${JSON.stringify(key.slice(0, 64))} is given twice.`);
    const meant = DECISIVE.includes(key) ? key : DECISIVE_BY_FOLD.get(foldKey(key));
    if (meant !== undefined && meant !== key) throw badRequest(`The key "${key}" must be spelled "${meant}".`);
    fields.set(key, value);
  }
  return fields;
}

export function parseEnvelope(text: string): Envelope {
  let message: unknown;
  try {
    message = JSON.parse(text);
  } catch {
    throw new RpcError(PARSE_ERROR, "The request is not valid JSON.", 400);
  }
  const levels = twoLevels(text, "params", LIMITS.nesting);
  if (!levels) throw badRequest(`The request is nested more than ${LIMITS.nesting} levels deep.`);
  if (Array.isArray(message)) throw badRequest("JSON-RPC batches are not supported. Send one message in each request.");
  if (!isObject(message) || message.jsonrpc !== "2.0")
    throw badRequest('The request must be an object with "jsonrpc": "2.0".');
  const { id, method, params: values = {} } = message;
  if (id !== undefined && typeof id !== "string" && typeof id !== "number")
    throw badRequest("The id must be a string or a number.");
  if (
    method === undefined ? id === undefined || !("result" in message || "error" in message) : typeof method !== "string"
  ) {
    throw badRequest("The message needs a method, or an id and a result.");
  }
  if (!isObject(values)) throw badRequest("The params must be an object.");
  const { _meta: meta = {} } = values;
  if (!isObject(meta)) throw badRequest("The _meta must be an object.");
  const fields = plainMembers(levels.outer);
  const params = plainMembers(levels.inner);
  // A second copy of up to 4 MiB, which nothing reads, would be held for as long as the call runs.
  if (isObject(values.arguments)) values.arguments = {};
  return { text, fields, params, id: fields.get("id"), method: method as string | undefined, values, meta };
}

export function readEnvelope(request: Request): Promise<Envelope> {
  if (mediaType(request) !== "application/json") throw badRequest("The Content-Type must be application/json.", 415);
  return readBytes(request, LIMITS.requestBytes).then(envelopeIn);
}

function envelopeIn(bytes: ArrayBuffer | Uint8Array | undefined): Envelope {
  if (!bytes) throw badRequest(`The request is over the limit of ${LIMITS.requestBytes >> 20} MiB.`, 413);
  let text: string;
  try {
    text = decoder.decode(bytes);
  } catch {
    throw new RpcError(PARSE_ERROR, "The request is not valid UTF-8.", 400);
  }
  return parseEnvelope(text);
}

function unsupported(requested: string): RpcError {
  return new RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version.", 400, { supported: SUPPORTED, requested });
}

function mismatch(header: string): RpcError {
  return new RpcError(HEADER_MISMATCH, `The ${header} header is missing, or disagrees with the body.`, 400);
}

/** Shapes that the SDK has passed as 2026-07-28. Its schemas cost more than the rest of a call, and a client's shape rarely varies. */
const passed = new LRUCache<string, true>({ maxSize: 1_000_000, sizeCalculation: (_, shape) => shape.length });

function checkModern(
  { id, method, meta, params }: Envelope,
  version: string | undefined,
  methodHeader: string | undefined,
): void {
  const texts = members(params.get("_meta"));
  const shape = `${version}\n${methodHeader}\n${method}\n${id === undefined}\n${ENVELOPE_KEYS.map((key) => texts.get(key)).join("\n")}`;
  if (passed.get(shape)) return;
  const _meta = Object.fromEntries(ENVELOPE_KEYS.filter((key) => key in meta).map((key) => [key, meta[key]]));
  const body = { jsonrpc: "2.0", ...(id !== undefined && { id: 0 }), method, params: { _meta } };
  const route = classifyInboundRequest({
    httpMethod: "POST",
    protocolVersionHeader: version,
    mcpMethodHeader: methodHeader,
    body,
  });
  if (route.kind === "reject") throw new RpcError(route.code, route.message, route.httpStatus, route.data);
  const claimed = route.kind === "modern" ? route.classification.revision : version;
  if (claimed !== MODERN_VERSION) throw unsupported(claimed ?? "");
  if (id !== undefined && version === undefined) throw mismatch("MCP-Protocol-Version");
  if (id !== undefined && methodHeader === undefined) throw mismatch("Mcp-Method");
  passed.set(shape, true);
}

/** Whether the message is of 2026-07-28. It throws if the headers and the body disagree, in either era. */
export function checkEra(envelope: Envelope, headers: Headers): boolean {
  const { method, meta, values } = envelope;
  if (method === undefined) return false;
  const version = headers.get("mcp-protocol-version") ?? undefined;
  const methodHeader = headers.get("mcp-method") ?? undefined;
  const modern = PROTOCOL_VERSION_META_KEY in meta || version === MODERN_VERSION;
  if (modern) checkModern(envelope, version, methodHeader);
  else if (version !== undefined && method !== "initialize" && !SUPPORTED.includes(version)) throw unsupported(version);
  else if ((methodHeader ?? method) !== method) throw mismatch("Mcp-Method");

  const name = values[NAME_FIELDS.get(method) ?? ""];
  const nameHeader = headers.get("mcp-name");
  if (typeof name === "string" && (nameHeader === null ? modern : decodeHeader(nameHeader) !== name))
    throw mismatch("Mcp-Name");
  return modern;
}
