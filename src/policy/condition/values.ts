import { CONDITION_LIMITS } from "../limits.ts";

/**
 * An exact fraction with a positive denominator. JSON has one kind of number, so 5000, 5000.0
 * and 5e3 must behave alike; CEL's separate int and double would let the agent pick the arithmetic.
 * Timestamps and durations are seconds.
 */
export type Quantity = {
  readonly kind: "number" | "timestamp" | "duration";
  readonly top: bigint;
  readonly bottom: bigint;
  /** What a parser that uses doubles reads, where that is another number. */
  readonly rounded?: Quantity;
  /** Steps for parsing it, where that takes more than any item does. */
  readonly price?: number;
};

export type List = {
  readonly kind: "list";
  readonly size: number;
  /** Steps for finding its items in the arguments' text. */
  readonly price?: number;
  at(index: number): Outcome;
};

export type Fields = {
  readonly kind: "map";
  /** Steps for finding and folding its keys in the arguments' text. */
  readonly price?: number;
  /** Undefined where parsers disagree about which keys there are. */
  keys(): readonly string[] | undefined;
  has(key: string): boolean | undefined;
  get(key: string): Outcome;
};

export type TypeName = { readonly kind: "type"; readonly name: string };
export type Value = null | boolean | string | Quantity | List | Fields | TypeName;

/** Undefined is CEL's error value. It is returned, since a throw per rule is too slow for 10,000 rules. */
export type Outcome = Value | undefined;

/** The state of one evaluation. */
export type Run = {
  steps: number;
  /** Whether numbers are read as a parser that uses doubles would read them. */
  readonly rounding: boolean;
  sawRounding: boolean;
  /** Keys that a macro has iterated over, which an upstream may match in any letter case. */
  keys?: Set<string>;
  /** Lists and maps whose price has been paid. */
  paid?: Set<List | Fields>;
  readonly variables: Outcome[];
};

/** Takes steps from the budget, and says whether the work may go ahead. */
export function spend(run: Run, steps: number): boolean {
  run.steps -= steps;
  return run.steps >= 0;
}

export function spendOnText(run: Run, characters: number): boolean {
  return spend(run, characters / CONDITION_LIMITS.charactersPerStep);
}

export function isList(value: Outcome): value is List {
  return typeof value === "object" && value?.kind === "list";
}

export function isFields(value: Outcome): value is Fields {
  return typeof value === "object" && value?.kind === "map";
}

export function isQuantity(value: Outcome): value is Quantity {
  return typeof value === "object" && value !== null && "top" in value;
}

export function isNumber(value: Outcome): value is Quantity {
  return typeof value === "object" && value?.kind === "number";
}

export function listOf(items: readonly Outcome[]): List {
  return { kind: "list", size: items.length, at: (index: number): Outcome => items[index] };
}

export function fieldsOf(entries: ReadonlyMap<string, Value>): Fields {
  return {
    kind: "map",
    keys: (): string[] => [...entries.keys()],
    has: (key: string): boolean => entries.has(key),
    get: (key: string): Outcome => entries.get(key),
  };
}

/**
 * Equal for keys that some decoder takes for the same. Go ignores case, by Unicode's rules
 * (the Kelvin sign is a k), and replaces lone surrogates; C stops reading at a NUL.
 */
export function foldKey(key: string): string {
  const nul = key.indexOf("\0");
  return (nul < 0 ? key : key.slice(0, nul)).toWellFormed().toLowerCase().toUpperCase();
}

export function whole(value: bigint | number): Quantity {
  return { kind: "number", top: BigInt(value), bottom: 1n };
}

export function isWhole(value: Quantity): boolean {
  return value.top % value.bottom === 0n;
}

/** Negative, zero or positive, as `left` is below, at or above `right`. */
export function difference(left: Quantity, right: Quantity): bigint {
  return left.top * right.bottom - right.top * left.bottom;
}

const DECIMAL = /^([+-]?\d+)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;

function exactly(text: string): Quantity | undefined {
  const [, integer, fraction = "", exponent = "0"] = DECIMAL.exec(text) ?? [];
  const shift = Number(exponent) - fraction.length;
  if (integer === undefined || Math.abs(shift) > CONDITION_LIMITS.numberDigits) return undefined;
  const digits = BigInt(integer + fraction);
  const scale = 10n ** BigInt(Math.abs(shift));
  return shift < 0 ? { kind: "number", top: digits, bottom: scale } : whole(digits * scale);
}

const SHORT_INTEGER = /^-?\d{1,15}$/;

/** Undefined for what is no decimal number, or one that a double cannot hold at all. */
export function parseNumber(text: string): Quantity | undefined {
  if (SHORT_INTEGER.test(text)) return whole(Number(text));
  // Checked first, because a number that has no value cannot be charged for.
  if (text.length > CONDITION_LIMITS.numberDigits || !Number.isFinite(Number(text))) return undefined;
  const exact = exactly(text);
  if (!exact) return undefined;
  const double = String(Number(text));
  const price = (/e/i.test(text) ? 200 : 30) + 2 * text.length;
  const rounded = double === text ? exact : exactly(double);
  const { kind, top, bottom } = exact;
  return rounded && { kind, top, bottom, price, rounded: difference(exact, rounded) === 0n ? undefined : rounded };
}

/** A value as this run reads it. Every number passes here on its way into an expression. */
export function observe(run: Run, value: Outcome): Outcome {
  if (!isNumber(value) || !value.rounded) return value;
  run.sawRounding = true;
  return run.rounding ? value.rounded : value;
}

/** Pays for parsing a value. Every run pays, though only the first does the work: a price must not depend on order. */
export function parsed(run: Run, value: Outcome): Outcome {
  if (value === undefined) spend(run, 20);
  if (typeof value !== "object" || value === null || value.kind === "type" || !value.price) return observe(run, value);
  if (isList(value) || isFields(value)) {
    if (run.paid?.has(value)) return value;
    (run.paid ??= new Set()).add(value);
  }
  return spend(run, value.price) ? observe(run, value) : undefined;
}

export function itemOf(run: Run, list: List, index: number): Outcome {
  return spend(run, 8) ? parsed(run, list.at(index)) : undefined;
}

export function fieldOf(run: Run, fields: Fields, key: string): Outcome {
  return spend(run, 8 + key.length) ? parsed(run, fields.get(key)) : undefined;
}

export function hasField(run: Run, fields: Outcome, key: Outcome): boolean | undefined {
  if (!isFields(fields) || typeof key !== "string") return undefined;
  return spend(run, 4 + key.length) ? fields.has(key) : undefined;
}

/**
 * CEL's `exists` (`decisive` is true) and `all` (false): one decisive answer wins even over errors.
 */
export function quantify(
  run: Run,
  size: number,
  decisive: boolean,
  test: (index: number) => Outcome,
): boolean | undefined {
  let failed = false;
  for (let index = 0; index < size; index++) {
    if (!spend(run, 1)) return undefined;
    const answer = test(index);
    if (answer === decisive) return decisive;
    failed ||= answer !== !decisive;
  }
  return failed ? undefined : !decisive;
}
