// 2026-07-28 allows schemas in a tool's definition over which an older client rejects the whole list.

import { entries, isObject, members, objectText, withMembers } from "../policy/json.ts";

const TYPES = new Set<unknown>(["object", "array", "string", "number", "integer", "boolean", "null"]);
/** Keywords that hold a schema or a list of them, and those that hold schemas by name. */
const NESTED =
  /^(items|prefixItems|additional(Items|Properties)|contains|propertyNames|(all|any|one)Of|not|if|then|else)$/;
const NAMED = /^(properties|patternProperties|\$defs|definitions)$/;
const NUMERIC = /^((exclusiveM|m)(in|ax)imum|(min|max)(Length|Items|Properties)|multipleOf)$/;

function succeeds(attempt: () => unknown): boolean {
  try {
    return attempt() !== undefined;
  } catch {
    return false;
  }
}

function pointedAt(root: unknown, reference: string): unknown {
  const [start, ...steps] = decodeURIComponent(reference).split("/");
  if (start !== "#") return undefined;
  const keys = steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
  return keys.reduce((value, key) => (value as Record<string, unknown>)[key], root);
}

/** SDK 1.x compiles every output schema while it lists, and these are the usual mistakes that make that throw. */
function compiles(schema: unknown, root: unknown): boolean {
  if (Array.isArray(schema)) return schema.every((each) => compiles(each, root));
  if (!isObject(schema)) return true;
  const isPattern = (pattern: unknown): boolean => typeof pattern === "string" && succeeds(() => RegExp(pattern, "u"));
  return Object.entries(schema).every(([keyword, value]) => {
    if (keyword === "$ref") return typeof value === "string" && succeeds(() => pointedAt(root, value));
    if (keyword === "type") return [value].flat().every((type) => TYPES.has(type));
    if (keyword === "pattern") return isPattern(value);
    if (keyword === "required") return Array.isArray(value) && value.every((name) => typeof name === "string");
    if (keyword === "enum") return Array.isArray(value) && value.length > 0;
    // Both are habits of OpenAPI 3.0 and of JSON Schema's draft 4.
    if (keyword === "nullable" || keyword === "id") return keyword === "nullable" && "type" in schema;
    if (NUMERIC.test(keyword)) return typeof value === "number";
    if (!NAMED.test(keyword)) return !NESTED.test(keyword) || compiles(value, root);
    if (!isObject(value) || (keyword === "patternProperties" && !Object.keys(value).every(isPattern))) return false;
    return compiles(Object.values(value), root);
  });
}

function hasBareProperty(schema: unknown): boolean {
  return isObject(schema) && isObject(schema.properties) && !Object.values(schema.properties).every(isObject);
}

/** `true` and `false` are schemas too, but an older client wants the objects that mean the same. */
function spelledOut(schema: string | undefined): string {
  const properties = entries(members(schema).get("properties")).map(([name, property]): [string, string] => [
    name,
    property.startsWith("{") ? property : property === "false" ? '{"not":{}}' : "{}",
  ]);
  return withMembers(schema, { properties: objectText(properties) });
}

/** What to set in a tool's definition for an older client, as JSON texts. An empty one removes its member. */
export function olderSchemas(json: string, tool: Record<string, unknown>): Record<string, string> | undefined {
  const changes: Record<string, string> = {};
  for (const key of ["inputSchema", "outputSchema"]) {
    if (hasBareProperty(tool[key])) changes[key] = spelledOut(members(json).get(key));
  }
  const { outputSchema: output } = tool;
  if (isObject(output) && (output.type !== "object" || !compiles(output, output))) changes.outputSchema = "";
  return Object.keys(changes).length > 0 ? changes : undefined;
}

export function forOlderClient(json: string, older: Record<string, string>): string {
  return withMembers(json, Object.fromEntries(Object.entries(older).map(([key, text]) => [key, text || undefined])));
}
