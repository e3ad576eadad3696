import { LRUCache } from "lru-cache";
import { RE2JS } from "re2js";
import { CONDITION_LIMITS } from "../limits.ts";
import { itemsOf, toIndex } from "./operators.ts";
import {
  isFields,
  isList,
  isNumber,
  isQuantity,
  isWhole,
  listOf,
  parsed,
  parseNumber,
  spend,
  spendOnText,
  whole,
} from "./values.ts";
import type { Outcome, Run, Value } from "./values.ts";

/** A method's receiver is its first value. The library has already checked how many there are. */
type Builtin = (run: Run, first: Value, second?: Value, third?: Value) => Outcome;

const patterns = new LRUCache<string, RE2JS>({
  maxSize: CONDITION_LIMITS.cachedPatternBytes,
  // As measured, with the matcher's work space.
  sizeCalculation: (compiled: RE2JS, pattern: string): number =>
    4000 + 250 * compiled.programSize() + 100 * pattern.length,
  memoMethod: (pattern: string): RE2JS => RE2JS.compile(pattern),
});

/** Throws if the pattern is not RE2 syntax. */
export function patternSize(pattern: string): number {
  return patterns.memo(pattern).programSize();
}

function matches(run: Run, text: Value, pattern?: Value): Outcome {
  if (typeof text !== "string" || typeof pattern !== "string") return undefined;
  const compiled = patterns.memo(pattern);
  // At worst, every instruction is live at every character.
  if (!spend(run, 50 + (text.length * compiled.programSize()) / 3)) return undefined;
  // Not `test`, whose automaton keeps megabytes of states for each pattern.
  return compiled.matcher(text).find();
}

/** A function of text that passes over it once, at `weight` times the price of a native scan. */
function onText(weight: number, compute: (text: string, run: Run) => Outcome): Builtin {
  return (run, text) =>
    typeof text === "string" && spendOnText(run, weight * text.length) ? compute(text, run) : undefined;
}

function affix(test: (text: string, part: string) => boolean): Builtin {
  return (run, text, part) =>
    typeof text === "string" && typeof part === "string" && spendOnText(run, part.length)
      ? test(text, part)
      : undefined;
}

function search(compute: (text: string, part: string, run: Run) => Outcome): Builtin {
  return (run, text, part) => {
    if (typeof text !== "string" || typeof part !== "string") return undefined;
    // V8 searches in linear time only for needles of up to 250 characters.
    const work = text.length * (part.length > 250 ? part.length / 8 : 1);
    return spendOnText(run, work) ? compute(text, part, run) : undefined;
  };
}

function countCodePoints(text: string): number {
  let count = 0;
  for (let at = 0; at < text.length; at += (text.codePointAt(at) ?? 0) > 0xffff ? 2 : 1) count++;
  return count;
}

function size(run: Run, value: Value): Outcome {
  if (typeof value === "string") {
    return spendOnText(run, value.length) ? whole(countCodePoints(value)) : undefined;
  }
  const count = isFields(value) ? value.keys()?.length : isList(value) ? value.size : undefined;
  return count === undefined ? undefined : whole(count);
}

function substring(run: Run, text: Value, from?: Value, to?: Value): Outcome {
  if (typeof text !== "string" || !spend(run, text.length)) return undefined;
  const points = Array.from(text);
  const start = toIndex(from);
  const end = to === undefined ? points.length : toIndex(to);
  if (start === undefined || end === undefined || start > end || end > points.length) return undefined;
  return points.slice(start, end).join("");
}

function split(text: string, separator: string, run: Run): Outcome {
  const most = Math.floor(run.steps) + 1;
  if (separator === "") return spend(run, text.length) ? listOf(Array.from(text)) : undefined;
  const parts = text.split(separator, most);
  return spend(run, parts.length) ? listOf(parts) : undefined;
}

function join(run: Run, list: Value, separator: Value = ""): Outcome {
  const items = isList(list) ? itemsOf(run, list) : undefined;
  if (typeof separator !== "string" || !items?.every((item) => typeof item === "string")) {
    return undefined;
  }
  const length = items.reduce((total, item) => total + item.length + separator.length, 0);
  return spendOnText(run, length) ? items.join(separator) : undefined;
}

function toNumber(run: Run, value: Value): Outcome {
  if (!spend(run, 20)) return undefined;
  if (typeof value === "string") return parsed(run, parseNumber(value));
  return isNumber(value) ? value : undefined;
}

function toInteger(run: Run, value: Value): Outcome {
  const number = isQuantity(value) && spend(run, 20) ? value : toNumber(run, value);
  return isQuantity(number) ? whole(number.top / number.bottom) : undefined;
}

function toText(run: Run, value: Value): Outcome {
  if (typeof value === "string" || typeof value === "boolean") return String(value);
  if (!isNumber(value) || !spend(run, 100)) return undefined;
  return String(isWhole(value) ? value.top / value.bottom : Number(value.top) / Number(value.bottom));
}

function typeName(value: Value): string {
  if (value === null) return "null_type";
  if (typeof value !== "object") return typeof value === "string" ? "string" : "bool";
  if (isNumber(value)) return isWhole(value) ? "int" : "double";
  return value.kind;
}

const RFC_3339 = /^(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(\.\d{1,9})?(Z|[+-]\d\d:\d\d)$/;

function timestamp(run: Run, value: Value): Outcome {
  if (isNumber(value)) return { ...value, kind: "timestamp" };
  if (typeof value !== "string" || !spend(run, 80)) return undefined;
  const [, day, time, fraction = "", zone] = RFC_3339.exec(value) ?? [];
  const milliseconds = Date.parse(`${day}T${time}${zone}`);
  // Date.parse takes 30 February for a day in March.
  if (!day || Number.isNaN(milliseconds) || !new Date(day).toISOString().startsWith(day)) {
    return undefined;
  }
  const nanoseconds = BigInt(fraction.slice(1).padEnd(9, "0"));
  return { kind: "timestamp", top: BigInt(milliseconds) * 10n ** 6n + nanoseconds, bottom: 10n ** 9n };
}

const MILLISECONDS: Readonly<Record<string, number>> = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

function duration(text: string, run: Run): Outcome {
  if (!spend(run, 80) || !/^(?:\d{1,9}(?:\.\d{1,3})?(?:h|ms|m|s)){1,4}$/.test(text)) return undefined;
  let top = 0n;
  for (const [, amount, unit = ""] of text.matchAll(/([\d.]+)([a-z]+)/g)) {
    top += BigInt(Math.round(Number(amount) * 1000)) * BigInt(MILLISECONDS[unit] ?? 0);
  }
  return { kind: "duration", top, bottom: 10n ** 6n };
}

/** The functions whose cost is known, each with the most values that it takes. */
export const FUNCTIONS: ReadonlyMap<string, readonly [Builtin, number]> = new Map<string, readonly [Builtin, number]>([
  ["size", [size, 1]],
  ["matches", [matches, 2]],
  ["startsWith", [affix((text, part) => text.startsWith(part)), 2]],
  ["endsWith", [affix((text, part) => text.endsWith(part)), 2]],
  ["contains", [search((text, part) => text.includes(part)), 2]],
  ["split", [search(split), 2]],
  ["join", [join, 2]],
  ["substring", [substring, 3]],
  ["trim", [onText(1, (text) => text.trim()), 1]],
  ["lowerAscii", [onText(16, (text) => text.replace(/[A-Z]+/g, (part) => part.toLowerCase())), 1]],
  ["upperAscii", [onText(16, (text) => text.replace(/[a-z]+/g, (part) => part.toUpperCase())), 1]],
  ["int", [toInteger, 1]],
  ["double", [toNumber, 1]],
  ["string", [toText, 1]],
  ["timestamp", [timestamp, 1]],
  ["duration", [onText(0, duration), 1]],
  ["type", [(run, value) => (spend(run, 10) ? { kind: "type", name: typeName(value) } : undefined), 1]],
  ["dyn", [(_run, value) => value, 1]],
]);
