import type { BinaryOperator } from "@marcbachmann/cel-js";
import { CONDITION_LIMITS } from "../limits.ts";
import {
  difference,
  fieldOf,
  foldKey,
  hasField,
  isFields,
  isList,
  isNumber,
  isQuantity,
  isWhole,
  itemOf,
  listOf,
  quantify,
  spend,
  spendOnText,
} from "./values.ts";
import type { Fields, List, Outcome, Quantity, Run, Value } from "./values.ts";

type Operator = (run: Run, left: Value, right: Value) => Outcome;

const LARGE = 2n ** 64n;
const TOO_LARGE = 10n ** BigInt(2 * CONDITION_LIMITS.numberDigits);

function exceeds({ top, bottom }: Quantity, bound: bigint): boolean {
  return top > bound || -top > bound || bottom > bound;
}

function spendOnNumbers(run: Run, left: Quantity, right: Quantity): boolean {
  return spend(run, exceeds(left, LARGE) || exceeds(right, LARGE) ? 100 : 4);
}

function equalText(run: Run, left: string, right: string): boolean | undefined {
  if (!spendOnText(run, Math.min(left.length, right.length))) return undefined;
  if (left === right) return true;
  if (!run.keys?.has(left) && !run.keys?.has(right)) return false;
  // `args.all(key, key != "force")` must not pass `Force`.
  const affordable = spend(run, 4 + left.length + right.length);
  return affordable && foldKey(left) !== foldKey(right) ? false : undefined;
}

function equalFields(run: Run, left: Fields, right: Fields, depth: number): boolean | undefined {
  const keys = left.keys();
  const others = right.keys();
  if (!keys || !others) return undefined;
  if (keys.length !== others.length) return false;
  // Only the side that came from the agent knows of case variants, so both sides are asked.
  if (others.some((key) => hasField(run, left, key) === undefined)) return undefined;
  return quantify(run, keys.length, false, (index) => {
    const key = keys[index] ?? "";
    if (hasField(run, right, key) === false) return false;
    return equal(run, fieldOf(run, left, key), fieldOf(run, right, key), depth + 1);
  });
}

/**
 * Values of different types are not unequal but incomparable, unless one is null: many upstreams
 * read "true" as true and "5" as 5, so `args.force != true` must not pass a string.
 */
function equal(run: Run, left: Outcome, right: Outcome, depth = 0): boolean | undefined {
  if (left === undefined || right === undefined || depth > CONDITION_LIMITS.depth) return undefined;
  if (left === null || right === null) return left === right;
  if (typeof left === "string" && typeof right === "string") return equalText(run, left, right);
  if (typeof left === "boolean" && typeof right === "boolean") return left === right;
  if (typeof left !== "object" || typeof right !== "object") return undefined;
  if (left.kind === "type" && right.kind === "type") return left.name === right.name;
  if (isFields(left) && isFields(right)) return equalFields(run, left, right, depth);
  if (isList(left) && isList(right)) {
    if (left.size !== right.size) return false;
    return quantify(run, left.size, false, (index) =>
      equal(run, itemOf(run, left, index), itemOf(run, right, index), depth + 1),
    );
  }
  const order = compare(run, left, right);
  return order === undefined ? undefined : order === 0;
}

function compare(run: Run, left: Value, right: Value): number | undefined {
  if (isQuantity(left) && isQuantity(right) && left.kind === right.kind) {
    return spendOnNumbers(run, left, right) ? Number(difference(left, right)) : undefined;
  }
  if (typeof left === "boolean" && typeof right === "boolean") return Number(left) - Number(right);
  if (typeof left !== "string" || typeof right !== "string") return undefined;
  const shared = Math.min(left.length, right.length);
  if (!spend(run, shared / 4)) return undefined;
  // By code point, as CEL says; `<` would compare UTF-16 units.
  let at = 0;
  while (at < shared && left.charCodeAt(at) === right.charCodeAt(at)) at++;
  return (left.codePointAt(at) ?? -1) - (right.codePointAt(at) ?? -1);
}

function ordering(holds: (order: number) => boolean): Operator {
  return (run, left, right) => {
    const order = compare(run, left, right);
    return order === undefined ? undefined : holds(order);
  };
}

/** `kinds` maps the operands' kinds to the result's; `compute` gives its top and bottom. */
function arithmetic(
  kinds: Readonly<Record<string, Quantity["kind"]>>,
  compute: (left: Quantity, right: Quantity) => readonly [bigint, bigint],
): Operator {
  return (run, left, right) => {
    if (!isQuantity(left) || !isQuantity(right)) return undefined;
    const kind = isNumber(left) && isNumber(right) ? "number" : kinds[`${left.kind} ${right.kind}`];
    if (!kind || !spend(run, 4) || !spendOnNumbers(run, left, right)) return undefined;
    const [top, bottom] = compute(left, right);
    const result = bottom < 0n ? { kind, top: -top, bottom: -bottom } : { kind, top, bottom };
    return bottom === 0n || exceeds(result, TOO_LARGE) ? undefined : result;
  };
}

const SHIFTS = { "timestamp duration": "timestamp", "duration duration": "duration" } as const;

const sum = arithmetic({ ...SHIFTS, "duration timestamp": "timestamp" }, (a, b) => [
  a.top * b.bottom + b.top * a.bottom,
  a.bottom * b.bottom,
]);

export function itemsOf(run: Run, list: List): Outcome[] | undefined {
  if (!spend(run, list.size)) return undefined;
  return Array.from({ length: list.size }, (_, index) => itemOf(run, list, index));
}

function add(run: Run, left: Value, right: Value): Outcome {
  if (typeof left === "string" && typeof right === "string") {
    return spendOnText(run, left.length + right.length) ? left + right : undefined;
  }
  if (!isList(left) || !isList(right)) return sum(run, left, right);
  const first = itemsOf(run, left);
  const second = itemsOf(run, right);
  return first && second && listOf(first.concat(second));
}

/** The number as a position in a list or a string. */
export function toIndex(value: Outcome): number | undefined {
  if (!isNumber(value) || exceeds(value, LARGE) || value.top < 0n || !isWhole(value)) return undefined;
  return Number(value.top / value.bottom);
}

export function select(run: Run, from: Outcome, key: Outcome): Outcome {
  if (isFields(from)) return typeof key === "string" ? fieldOf(run, from, key) : undefined;
  const index = toIndex(key);
  return isList(from) && index !== undefined ? itemOf(run, from, index) : undefined;
}

export function not(value: Outcome): boolean | undefined {
  return typeof value === "boolean" ? !value : undefined;
}

export const OPERATORS: Readonly<Record<BinaryOperator | "[]", Operator>> = {
  "[]": select,
  "==": (run, left, right) => equal(run, left, right),
  "!=": (run, left, right) => not(equal(run, left, right)),
  "<": ordering((order) => order < 0),
  "<=": ordering((order) => order <= 0),
  ">": ordering((order) => order > 0),
  ">=": ordering((order) => order >= 0),
  in: (run, item, within) =>
    isList(within)
      ? quantify(run, within.size, true, (index) => equal(run, item, itemOf(run, within, index)))
      : hasField(run, within, item),
  "+": add,
  "-": arithmetic({ ...SHIFTS, "timestamp timestamp": "duration" }, (a, b) => [difference(a, b), a.bottom * b.bottom]),
  "*": arithmetic({}, (a, b) => [a.top * b.top, a.bottom * b.bottom]),
  "/": arithmetic({}, (a, b) => [a.top * b.bottom, a.bottom * b.top]),
  "%": arithmetic({}, (a, b) =>
    b.top === 0n ? [0n, 0n] : [(a.top * b.bottom) % (b.top * a.bottom), a.bottom * b.bottom],
  ),
};
