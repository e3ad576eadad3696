import { Buffer } from "node:buffer";
import type { HeaderParam } from "../policy/catalogue.ts";
import { isObject, members, stringOf } from "../policy/json.ts";

const ENCODED = /^=\?base64\?(.*)\?=$/s;
const PLAIN = /^[\x21-\x7e]([\x20-\x7e]*[\x21-\x7e])?$/;
const TOKEN = /^[!#$%&'*+.^_`|~\w-]+$/;
const DECIMAL = /^-?\d+(\.\d+)?$/;

export const PARAM_PREFIX = "mcp-param-";

/** The parameter that `Mcp-Name` mirrors, by method. */
export const NAME_FIELDS = new Map([
  ["tools/call", "name"],
  ["prompts/get", "name"],
  ["resources/read", "uri"],
  ["tasks/get", "taskId"],
  ["tasks/update", "taskId"],
  ["tasks/cancel", "taskId"],
]);

export function encodeHeader(value: string): string {
  return PLAIN.test(value) && !ENCODED.test(value) ? value : `=?base64?${Buffer.from(value).toString("base64")}?=`;
}

/** Undefined for Base64 that another reader might decode differently. */
export function decodeHeader(header: string): string | undefined {
  const base64 = ENCODED.exec(header)?.[1];
  if (base64 === undefined) return header;
  const value = Buffer.from(base64, "base64").toString("utf8");
  return Buffer.from(value).toString("base64") === base64 ? value : undefined;
}

/** The arguments that an input schema marks with `x-mcp-header`, or why clients would reject the marks. */
export function headerParamsOf(
  schema: unknown,
  path: string[] = [],
  found: HeaderParam[] = [],
): HeaderParam[] | string {
  if (!isObject(schema)) return found;
  const header = schema["x-mcp-header"];
  if (header !== undefined) {
    const where = `x-mcp-header on "${path.join(".")}"`;
    if (typeof header !== "string" || !TOKEN.test(header)) return `${where} is not a valid header name.`;
    if (!["string", "integer", "boolean", "number"].includes(String(schema.type))) {
      return `${where} needs a string, integer or boolean.`;
    }
    if (found.some((other) => other.header === header.toLowerCase())) return `${where} repeats another header's name.`;
    found.push({ header: header.toLowerCase(), path });
  }
  for (const [key, inner] of Object.entries(isObject(schema.properties) ? schema.properties : {})) {
    const result = headerParamsOf(inner, [...path, key], found);
    if (typeof result === "string") return result;
  }
  return found;
}

function argumentAt(args: string, path: string[]): { value: string; isNumber: boolean } | undefined {
  const json = path.reduce<string | undefined>((text, key) => members(text).get(key), args);
  if (json === undefined || /^[n[{]/.test(json)) return undefined;
  const isNumber = /^[-\d]/.test(json);
  return {
    value: stringOf(json) ?? (isNumber && Number.isSafeInteger(Number(json)) ? String(Number(json)) : json),
    isNumber,
  };
}

/** The `Mcp-Param-*` headers that these arguments give. They are made from the body, so they cannot say anything else. */
export function paramHeaders(params: readonly HeaderParam[], args: string): Record<string, string> {
  return Object.fromEntries(
    params.flatMap(({ header, path }) => {
      const argument = argumentAt(args, path);
      return argument ? [[PARAM_PREFIX + header, encodeHeader(argument.value)]] : [];
    }),
  );
}

/** The first header that a 2026-07-28 client left out, or that disagrees with its arguments. */
export function mismatchedParam(
  params: readonly HeaderParam[],
  args: string,
  sent: Record<string, string>,
): string | undefined {
  return params.find(({ header, path }) => {
    const argument = argumentAt(args, path);
    const given = sent[PARAM_PREFIX + header];
    if (!argument || given === undefined) return argument !== undefined || given !== undefined;
    const value = decodeHeader(given) ?? "";
    if (argument.isNumber && DECIMAL.test(value)) return Number(value) !== Number(argument.value);
    return decodeHeader(given) !== argument.value;
  })?.header;
}
