import { CONDITION_LIMITS } from "../limits.ts";
import { foldKey, isFields, parseNumber } from "./values.ts";
import type { Fields, List, Outcome } from "./values.ts";

// JSON.parse cannot serve here: it drops duplicate keys and rounds numbers, which are the very
// places where two parsers disagree. A full tree is no better, as 4 MiB of `{},` would fill the
// isolate's memory. So one pass notes where values end, and only what a condition reads is built.

type Document = {
  readonly text: string;
  /** Where a string, array or object starts, the offset after it. Where one of the last two closes, its weight. */
  readonly ends: Int32Array;
  readonly values: Map<number, Outcome>;
};

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COMMA = 0x2c;
const COLON = 0x3a;
const SPACE = 0x20;
/** With `CASE` set, a square bracket has the code of its brace. */
const CASE = 0x20;
const OPEN = 0x7b;
const CLOSE = 0x7d;
const AMBIGUOUS = -1;
/** Steps for setting up a list or a map, for each key of a map, and for each character of a key. */
const PRICES = { container: 20, key: 16, keyCharacter: 2 };

/** An array's weight is the number of its commas. An object's adds the price of its keys. */
function findEnds(text: string): Int32Array {
  const ends = new Int32Array(text.length);
  const outerWeights: number[] = [];
  // Until it closes, a container's slot links to its parent.
  let open = 0;
  let weight = 0;
  let string = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === COMMA) weight++;
    else if (code === QUOTE) {
      string = at++;
      for (let inner; at < text.length && (inner = text.charCodeAt(at)) !== QUOTE;) at += inner === BACKSLASH ? 2 : 1;
      ends[string] = at + 1;
    } else if (code === COLON) weight += PRICES.key + PRICES.keyCharacter * (at - string);
    else if ((code | CASE) === OPEN) {
      ends[at] = open;
      open = at;
      outerWeights.push(weight);
      weight = 0;
    } else if ((code | CASE) === CLOSE) {
      const parent = ends[open] ?? 0;
      ends[open] = at + 1;
      ends[at] = weight;
      open = parent;
      weight = outerWeights.pop() ?? 0;
    }
  }
  return ends;
}

function isBetweenValues(code: number): boolean {
  return code <= SPACE || code === COMMA || code === COLON;
}

function endOf({ text, ends }: Document, start: number): number {
  let end = ends[start] ?? 0;
  if (end > 0) return end;
  // A scalar is looked at no further than the longest number, so that reading one has a bounded cost.
  const last = Math.min(text.length, start + CONDITION_LIMITS.numberDigits + 1);
  for (end = start; end < last && isInScalar(text.charCodeAt(end));) end++;
  return end;
}

function isInScalar(code: number): boolean {
  return !isBetweenValues(code) && (code | CASE) !== CLOSE;
}

function weightOf(document: Document, start: number): number {
  return document.ends[endOf(document, start) - 1] ?? 0;
}

/** Where each child starts. In an object, keys and values alternate. */
function childrenOf({ text, ends }: Document, start: number): number[] {
  const children: number[] = [];
  const close = (ends[start] ?? 0) - 1;
  for (let at = start + 1; at < close;) {
    if (isBetweenValues(text.charCodeAt(at))) at++;
    else {
      children.push(at);
      at = ends[at] || at;
      while (at < close && !isBetweenValues(text.charCodeAt(at))) at++;
    }
  }
  return children;
}

function stringAt(document: Document, start: number): string {
  const quoted = document.text.slice(start, endOf(document, start));
  return quoted.includes("\\") ? String(JSON.parse(quoted)) : quoted.slice(1, -1);
}

function listAt(document: Document, start: number): List {
  const commas = weightOf(document, start);
  let children = commas === 0 ? childrenOf(document, start) : undefined;
  return {
    kind: "list",
    size: children?.length ?? commas + 1,
    price: PRICES.container + commas,
    at: (index: number): Outcome => valueAt(document, (children ??= childrenOf(document, start))[index]),
  };
}

/** Its keys are read only when it is used, which is after its price has been paid. */
function fieldsAt(document: Document, start: number): Fields {
  let read: Fields | undefined;
  const fields = (): Fields => (read ??= readFields(document, start));
  return {
    kind: "map",
    price: 2 * PRICES.container + weightOf(document, start),
    keys: () => fields().keys(),
    has: (key) => fields().has(key),
    get: (key) => fields().get(key),
  };
}

function readFields(document: Document, start: number): Fields {
  const children = childrenOf(document, start);
  const keys: string[] = [];
  const places = new Map<string, number>();
  // An upstream that copies this object with `Object.assign` inherits whatever `__proto__` holds.
  let inherits = false;
  let clean = true;
  for (let child = 0; child < children.length; child += 2) {
    const key = stringAt(document, children[child] ?? 0);
    const folded = foldKey(key);
    inherits ||= key === "__proto__";
    const doubtful = places.has(folded) || key === "__proto__" || key.includes("\0") || !key.isWellFormed();
    clean &&= !doubtful;
    places.set(folded, doubtful ? AMBIGUOUS : keys.length);
    keys.push(key);
  }
  return {
    kind: "map",
    keys: (): string[] | undefined => (clean ? keys : undefined),
    has(key: string): boolean | undefined {
      const place = places.get(foldKey(key));
      if (place === undefined) return inherits ? undefined : false;
      return keys[place] === key || undefined;
    },
    get(key: string): Outcome {
      const place = places.get(foldKey(key)) ?? AMBIGUOUS;
      return keys[place] === key ? valueAt(document, children[2 * place + 1]) : undefined;
    },
  };
}

function build(document: Document, start: number): Outcome {
  switch (document.text.charAt(start)) {
    case "{":
      return fieldsAt(document, start);
    case "[":
      return listAt(document, start);
    case '"': {
      // Decoders keep, replace or drop a lone surrogate.
      const text = stringAt(document, start);
      return text.isWellFormed() ? text : undefined;
    }
    case "t":
      return true;
    case "f":
      return false;
    case "n":
      return null;
    default:
      return parseNumber(document.text.slice(start, endOf(document, start)));
  }
}

function valueAt(document: Document, start: number | undefined): Outcome {
  if (start === undefined) return undefined;
  // Short scalars are built again: keeping them would cost more than the work.
  const isContainer = (document.text.charCodeAt(start) | CASE) === OPEN;
  if (!isContainer && endOf(document, start) - start < 64) return build(document, start);
  if (!document.values.has(start)) document.values.set(start, build(document, start));
  return document.values.get(start);
}

/** Valid JSON as a value in which whatever two parsers could read differently is undefined. */
export function viewJson(json: string): Outcome {
  const text = json.trim();
  const value = valueAt({ text, ends: findEnds(text), values: new Map() }, 0);
  return isFields(value) && (value.price ?? 0) > CONDITION_LIMITS.topLevelSteps ? undefined : value;
}
