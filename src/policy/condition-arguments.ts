import { foldKey, parseNumber } from "./condition-values.ts";
import type { Fields, List, Outcome } from "./condition-values.ts";

// JSON.parse cannot serve here: it drops duplicate keys and rounds numbers, which are the very
// places where two parsers disagree. A full tree is no better, as 4 MiB of `{},` would fill the
// isolate's memory. So one pass notes where values end, and only what a condition reads is built.

type Document = {
  readonly text: string;
  /** At the offset where a string, array or object starts, the offset after it. */
  readonly ends: Int32Array;
  readonly values: Map<number, Outcome>;
};

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const BETWEEN_VALUES = /[\s,:]*/y;
const SCALAR = /[^\s,\]}]*/y;
const AMBIGUOUS = -1;

function findEnds(text: string): Int32Array {
  const ends = new Int32Array(text.length);
  // Until it closes, a container's slot links to its parent, so that depth needs no stack.
  let open = 0;
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') {
      const start = at++;
      while (at < text.length && text.charCodeAt(at) !== QUOTE) {
        at += text.charCodeAt(at) === BACKSLASH ? 2 : 1;
      }
      ends[start] = at + 1;
    } else if (character === "[" || character === "{") {
      ends[at] = open;
      open = at;
    } else if (character === "]" || character === "}") {
      const parent = ends[open] ?? 0;
      ends[open] = at + 1;
      open = parent;
    }
  }
  return ends;
}

function skip(pattern: RegExp, text: string, from: number): number {
  pattern.lastIndex = from;
  return pattern.test(text) ? pattern.lastIndex : text.length;
}

function endOf(document: Document, start: number): number {
  return document.ends[start] || skip(SCALAR, document.text, start + 1);
}

/** Where each child starts. In an object, keys and values alternate. */
function childrenOf(document: Document, start: number): number[] {
  const children: number[] = [];
  const close = endOf(document, start) - 1;
  let at = skip(BETWEEN_VALUES, document.text, start + 1);
  while (at < close) {
    children.push(at);
    at = skip(BETWEEN_VALUES, document.text, endOf(document, at));
  }
  return children;
}

function stringAt(document: Document, start: number): string {
  const quoted = document.text.slice(start, endOf(document, start));
  return quoted.includes("\\") ? String(JSON.parse(quoted)) : quoted.slice(1, -1);
}

function listAt(document: Document, start: number): List {
  const children = childrenOf(document, start);
  return {
    kind: "list",
    size: children.length,
    at: (index: number): Outcome => valueAt(document, children[index]),
  };
}

function fieldsAt(document: Document, start: number): Fields {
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
  // Short values are built again: keeping a million empty objects would cost far more than the text.
  if (endOf(document, start) - start < 24 && start > 0) return build(document, start);
  if (!document.values.has(start)) document.values.set(start, build(document, start));
  return document.values.get(start);
}

/** Valid JSON as a value in which whatever two parsers could read differently is undefined. */
export function viewJson(json: string): Outcome {
  const text = json.trim();
  return valueAt({ text, ends: findEnds(text), values: new Map() }, 0);
}
