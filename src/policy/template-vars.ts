import * as z from "zod";
import { isObject } from "./json.ts";
import { FLEET_LIMITS } from "./limits.ts";
import { fieldName, invalid, type Problem } from "./problem.ts";

const varText = z
  .string()
  .min(1, "This must not be empty.")
  .max(FLEET_LIMITS.varLength)
  .regex(/^[^\p{Cc}\p{Cs}]*$/u, "Take out the line breaks and control characters.");
const varNumber = z.number().refine((value) => Math.abs(value) <= Number.MAX_SAFE_INTEGER, {
  error: "Digits of a number this large are lost. Give it as a string.",
});

export const varsSchema = z.record(
  z.string().regex(/^[A-Za-z][\w-]*$/, "Start with a letter, and go on with letters, digits, dashes and underscores."),
  z.union([varText, varNumber, z.boolean()], "Give a string, a number, true or false."),
);
export type Vars = z.output<typeof varsSchema>;

export type Path = readonly (string | number)[];
type Lookup = (name: string) => Vars[string];

const PLACEHOLDER = /\{\{\s*([\w-]+)\s*\}\}/g;
const LONE_PLACEHOLDER = new RegExp(`^${PLACEHOLDER.source}$`);
const ORIGIN = /^(?:https?:\/\/+[^/?#\\]*|[^]*)/i;
const HOST_PART = /^[a-z\d][a-z\d-]*(\.[a-z\d-]+)*$/i;
/** A comment, a raw string, any other string, or a placeholder that is outside all of those. */
const CEL_PART = new RegExp(
  String.raw`//.*|[bB]?[rR][bB]?("""|'''|"|')[^]*?\1|[bB]?("""|'''|"|')(?:\\[^]|[^\\])*?\2|${PLACEHOLDER.source}`,
  "g",
);

export function hasPlaceholder(text: string): boolean {
  return text.search(PLACEHOLDER) >= 0;
}

export function isLonePlaceholder(text: string): boolean {
  return LONE_PLACEHOLDER.test(text);
}

/** Whether a variable has a say in which host this URL names. */
export function hasOpenOrigin(url: string): boolean {
  return hasPlaceholder(ORIGIN.exec(url)?.[0] ?? url);
}

/** A copy of a JSON value in which `change` has replaced each string. */
export function mapText(value: unknown, change: (text: string, path: Path) => unknown, path: Path = []): unknown {
  if (typeof value === "string") return change(value, path);
  if (Array.isArray(value)) return value.map((item, index) => mapText(item, change, [...path, index]));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapText(item, change, [...path, key])]));
}

/** What the string at this place in a config is. */
export function meaningOf(path: Path): "url" | "secret" | "condition" | "tool" | "text" {
  const [key, parent] = path.toReversed().map(String);
  const isFreeKey = path.length > 3 && path.at(-3) !== "versions" && /^(claims|aliases|headers)$/.test(parent ?? "");
  if (key === undefined || isFreeKey) return "text";
  if (/^(url|issuer|\w+(Uri|Url|Endpoint))$/.test(key)) return "url";
  if (/^(secret|\w+Secret)$/.test(key)) return "secret";
  if (key === "when") return "condition";
  return key === "tool" || (parent === "tool" && typeof path.at(-1) === "number") ? "tool" : "text";
}

function misfit(name: string, path: Path, rule: string): Problem {
  return invalid([{ field: `vars.${name}`, message: `The template puts this in ${fieldName(path)}. ${rule}` }]);
}

function fillUrl(url: string, path: Path, lookup: Lookup): string {
  const originLength = ORIGIN.exec(url)?.[0].length ?? 0;
  return url.replace(PLACEHOLDER, (_, name: string, at: number) => {
    const value = String(lookup(name));
    if (at < originLength && !HOST_PART.test(value)) throw misfit(name, path, "Use letters, digits, dashes and dots.");
    // No escape stops a URL's parser from reading dots alone as a step up.
    if (/^\.+$/.test(value)) throw misfit(name, path, "It cannot be dots alone.");
    return encodeURIComponent(value);
  });
}

function celText(text: string): string {
  return text.replace(/["'\\]/g, (mark) => `\\u00${mark.charCodeAt(0).toString(16)}`);
}

function fillCondition(source: string, path: Path, lookup: Lookup): string {
  const fillPart = (part: string, _raw: unknown, _quote: unknown, name: string | undefined, at: number): string => {
    if (part.startsWith("//") || !hasPlaceholder(part)) return part;
    if (/^[rb]/i.test(part)) {
      throw invalid([
        { field: fieldName(path), message: "Put the variable in a plain string, not a raw or byte one." },
      ]);
    }
    const isPattern = /\bmatches\s*\([^)]*$/.test(source.slice(0, at));
    const inString = (value: string): string =>
      celText(isPattern ? value.replace(/[\\^$.*+?()[\]{}|-]/g, "\\$&") : value);
    if (name === undefined) return part.replace(PLACEHOLDER, (_, inner: string) => inString(String(lookup(inner))));
    const value = lookup(name);
    return typeof value === "string" ? `"${inString(value)}"` : `(${value})`;
  };
  return source.replace(CEL_PART, fillPart);
}

/** One string of a template with its variables put in, such that no value can be read as syntax. */
export function fill(text: string, path: Path, lookup: Lookup): unknown {
  if (!hasPlaceholder(text)) return text;
  const meaning = meaningOf(path);
  if (meaning === "secret") {
    throw invalid([{ field: fieldName(path), message: "A variable cannot choose a secret. Write its name." }]);
  }
  if (meaning === "condition") return fillCondition(text, path, lookup);
  const lone = LONE_PLACEHOLDER.exec(text)?.[1];
  if (lone !== undefined && meaning !== "tool") return lookup(lone);
  if (meaning === "url") return fillUrl(text, path, lookup);
  return text.replace(PLACEHOLDER, (_, name: string) => {
    const value = String(lookup(name));
    if (meaning === "tool" && value.includes("*")) throw misfit(name, path, "It cannot hold a wildcard.");
    return value;
  });
}
