import { INVALID_PARAMS, SERVER_INFO_META_KEY } from "@modelcontextprotocol/server";
import { isObject, mapStrings, members, objectText, withMembers } from "../policy/json.ts";
import { exposedUri } from "../policy/names.ts";
import type { Message } from "../upstream/messages.ts";
import { HEADER_MISMATCH } from "../upstream/peer.ts";
import { MISSING_CAPABILITY } from "./rpc.ts";

/** The two ends of a relayed answer. */
export interface Translation {
  id: string;
  method: string;
  modernClient: boolean;
  modernUpstream: boolean;
  /** On the shared URL: the server that URIs must lead back to. */
  server?: string;
}

const RESOURCE_NOT_FOUND = -32002;
const OWN_PREFIX = "callgate/";

const inBlock = (...path: string[]): string[][] => [
  [...path, "uri"],
  [...path, "resource", "uri"],
];
const APP_URIS = [
  ["_meta", "ui", "resourceUri"],
  ["_meta", "ui/resourceUri"],
];
const TOOL_URIS = [...inBlock("content", "*"), ...APP_URIS];

/** Where each method's result holds resource URIs. */
const URI_PATHS = new Map([
  ["tools/call", TOOL_URIS],
  ["tasks/get", TOOL_URIS.map((path) => ["result", ...path])],
  ["prompts/get", inBlock("messages", "*", "content")],
  ["resources/read", [["contents", "*", "uri"]]],
]);

function hasString(value: unknown, path: readonly string[], depth: number = 0): boolean {
  const step = path[depth];
  if (step === undefined) return typeof value === "string";
  if (step === "*") return Array.isArray(value) && value.some((element) => hasString(element, path, depth + 1));
  return isObject(value) && hasString(value[step], path, depth + 1);
}

/** The object without these keys, or undefined if nothing else was in it. */
function without(text: string | undefined, isDropped: (key: string) => boolean): string | undefined {
  const kept = [...members(text)].filter(([key]) => !isDropped(key));
  return kept.length > 0 ? objectText(kept) : undefined;
}

/** An upstream must not be able to pass off its own words as the gateway's, such as that a call did not run. */
function isForged(key: string): boolean {
  return key.startsWith(OWN_PREFIX);
}

function resultFor(
  message: Message,
  result: Record<string, unknown>,
  how: Translation,
  own: Record<string, string>,
): string {
  const { method, modernClient, modernUpstream, server } = how;
  const changes: Record<string, string | undefined> = { ...own };
  const isDowngrade = modernUpstream && !modernClient;
  const resultType = modernUpstream ? (result.resultType ?? "complete") : "complete";
  if (modernClient && result.resultType !== resultType) changes.resultType = '"complete"';
  if (isDowngrade) {
    Object.assign(changes, { resultType: undefined, ttlMs: undefined, cacheScope: undefined });
    if (!isObject(result.structuredContent)) changes.structuredContent = undefined;
  } else if (
    "cacheScope" in result ||
    (method === "resources/read" && resultType === "complete" && (modernClient || "ttlMs" in result))
  ) {
    Object.assign(changes, { ttlMs: "0", cacheScope: '"private"' });
  }

  const isDropped = (key: string): boolean => isForged(key) || (isDowngrade && key === SERVER_INFO_META_KEY);
  const hasDropped = isObject(result._meta) && Object.keys(result._meta).some(isDropped);
  if (hasDropped) changes._meta = without(new Map(message.result).get("_meta"), isDropped);
  let changed =
    Object.keys(changes).length > 0 ? withMembers(message.result, changes) : (message.fields.get("result") ?? "{}");
  if (server === undefined) return changed;
  for (const path of URI_PATHS.get(method) ?? []) {
    if (hasString(result, path)) changed = mapStrings(changed, path, (uri) => exposedUri(server, uri));
  }
  return changed;
}

function errorFor(text: string, error: Record<string, unknown>, { method, modernClient, server }: Translation): string {
  let changed = text;
  if (isObject(error.data) && Object.keys(error.data).some(isForged)) {
    changed = withMembers(changed, { data: without(members(text).get("data"), isForged) });
  }
  if (method !== "resources/read") return changed;
  if (modernClient && error.code === RESOURCE_NOT_FOUND)
    changed = withMembers(changed, { code: String(INVALID_PARAMS) });
  return server === undefined ? changed : mapStrings(changed, ["data", "uri"], (uri) => exposedUri(server, uri));
}

/** An upstream's answer as the client gets it. `own` sets members of the result, for handles that are the gateway's. */
export function answerFor(
  message: Message,
  how: Translation,
  own: Record<string, string> = {},
): { text: string; status: number } {
  const { fields, value } = message;
  const { result, error } = value;
  fields.set("id", how.id);
  if (isObject(error)) {
    fields.set("error", errorFor(fields.get("error") ?? "{}", error, how));
    const isBadRequest = how.modernClient && (error.code === MISSING_CAPABILITY || error.code === HEADER_MISMATCH);
    return { text: objectText(fields), status: isBadRequest ? 400 : 200 };
  }
  if (isObject(result)) fields.set("result", resultFor(message, result, how, own));
  return { text: objectText(fields), status: 200 };
}
