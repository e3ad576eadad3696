import { elements, entries } from "./json.ts";
import { fieldName } from "./problem.ts";

/** The first key that an object in this JSON text has twice. JSON.parse would silently keep the last. */
export function duplicateKey(json: string, path: PropertyKey[] = []): string | undefined {
  const seen = new Set<PropertyKey>();
  for (const [key, value] of [...entries(json), ...elements(json).entries()]) {
    if (seen.has(key)) return fieldName([...path, key]);
    seen.add(key);
    const inner = /^[[{]/.test(value) ? duplicateKey(value, [...path, key]) : undefined;
    if (inner !== undefined) return inner;
  }
  return undefined;
}
