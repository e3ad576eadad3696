// Reading and editing JSON as text. Parsing and printing would round 64-bit integers, so values
// that Callgate does not need stay the text that they arrived as. Every function here takes text
// that JSON.parse has already accepted.

/** The members of an object, each value as its own JSON text. */
export type Members = Map<string, string>;
export type Entry = [key: string, value: string];

/** The members of an object, and those of the one under `key`. */
export interface Opened {
  key: string;
  outer: Entry[];
  inner: Entry[];
}

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COMMA = 0x2c;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
const OPEN_BRACKET = 0x5b;
const CLOSE_BRACKET = 0x5d;
const SPACE = 0x20;

function skipSpace(text: string, from: number): number {
  let at = from;
  while (text.charCodeAt(at) <= SPACE) at++;
  return at;
}

/** A quote that may end a string. The others follow a lone backslash. */
const CLOSING_QUOTE = /[^\\]"|\\\\"/g;

function isEscaped(text: string, quote: number): boolean {
  let before = quote - 1;
  while (text.charCodeAt(before) === BACKSLASH) before--;
  return (quote - before) % 2 === 0;
}

function endOfString(text: string, open: number): number {
  let close = text.indexOf('"', open + 1);
  // Prose and JSON in a string have escaped quotes by the thousand, and the pattern passes them at twice the speed.
  while (isEscaped(text, close)) {
    CLOSING_QUOTE.lastIndex = close;
    CLOSING_QUOTE.test(text);
    close = CLOSING_QUOTE.lastIndex - 1;
  }
  return close + 1;
}

/** Where the value that begins at `start` ends, or -1 if it is nested deeper than `maxDepth`. */
function endOfValue(text: string, start: number, maxDepth: number = Infinity): number {
  let depth = 0;
  let at = start;
  while (at < text.length) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      at = endOfString(text, at);
      continue;
    }
    if (code === OPEN_BRACE || code === OPEN_BRACKET) {
      if (++depth > maxDepth) return -1;
    } else if (code === CLOSE_BRACE || code === CLOSE_BRACKET) {
      if (depth-- === 0) break;
    } else if (depth === 0 && (code === COMMA || code <= SPACE)) break;
    at++;
  }
  return at;
}

export function isDeeperThan(text: string, maxDepth: number): boolean {
  return text.length > 2 * maxDepth && endOfValue(text, skipSpace(text, 0), maxDepth) < 0;
}

/** Adds to `found` the members of the object that begins at `start`. It gives the object's end, or -1 if it is too deep. */
function readMembers(text: string, start: number, found: Entry[], maxDepth: number, opened?: Opened): number {
  let at = start;
  do {
    at = skipSpace(text, at + 1);
    if (text.charCodeAt(at) !== QUOTE) break;
    const keyEnd = endOfString(text, at);
    const spelled = text.slice(at + 1, keyEnd - 1);
    const key = spelled.includes("\\") ? (JSON.parse(`"${spelled}"`) as string) : spelled;
    const from = skipSpace(text, skipSpace(text, keyEnd) + 1);
    const inner = key === opened?.key ? (opened.inner = []) : undefined;
    const isOpened = inner !== undefined && text.charCodeAt(from) === OPEN_BRACE;
    const end = isOpened ? readMembers(text, from, inner, maxDepth - 1) : endOfValue(text, from, maxDepth - 1);
    if (end < 0) return end;
    found.push([key, text.slice(from, end)]);
    at = skipSpace(text, end);
  } while (text.charCodeAt(at) === COMMA);
  return at + 1;
}

/** An object's members in their order, duplicates included. Any other value has none. */
export function entries(text: string = ""): Entry[] {
  const found: Entry[] = [];
  const start = skipSpace(text, 0);
  if (text.charCodeAt(start) === OPEN_BRACE) readMembers(text, start, found, Infinity);
  return found;
}

/**
 * The `entries` of an object and of its member `key`, for one reading of a text that may be megabytes long.
 * Undefined if it is nested deeper than `maxDepth`.
 */
export function twoLevels(text: string, key: string, maxDepth: number = Infinity): Opened | undefined {
  const opened: Opened = { key, outer: [], inner: [] };
  const start = skipSpace(text, 0);
  const isTooDeep =
    text.charCodeAt(start) === OPEN_BRACE && readMembers(text, start, opened.outer, maxDepth, opened) < 0;
  return isTooDeep ? undefined : opened;
}

/** Of duplicate keys the last one counts, as in JSON.parse. */
export function members(text: string | undefined): Members {
  return new Map(entries(text));
}

/** An array's elements. Any other value has none. */
export function elements(text: string | undefined): string[] {
  const found: string[] = [];
  if (text === undefined) return found;
  let at = skipSpace(text, 0);
  if (text.charCodeAt(at) !== OPEN_BRACKET) return found;
  do {
    const start = skipSpace(text, at + 1);
    const end = endOfValue(text, start);
    if (end === start) break;
    found.push(text.slice(start, end));
    at = skipSpace(text, end);
  } while (text.charCodeAt(at) === COMMA);
  return found;
}

export function objectText(fields: Members | Entry[]): string {
  let text = "";
  const add = (value: string, key: string): void => void (text += `${text ? "," : ""}${JSON.stringify(key)}:${value}`);
  if (Array.isArray(fields)) for (const [key, value] of fields) add(value, key);
  else fields.forEach(add);
  return `{${text}}`;
}

/** The object with these members set to these JSON texts, or removed where the text is undefined. */
export function withMembers(object: string | Entry[] | undefined, changes: Record<string, string | undefined>): string {
  const fields = Array.isArray(object) ? new Map(object) : members(object);
  for (const [key, value] of Object.entries(changes)) {
    if (value === undefined) fields.delete(key);
    else fields.set(key, value);
  }
  return objectText(fields);
}

/** The value with every string at `path` changed. A `*` in the path stands for each element of an array. */
export function mapStrings(text: string, path: readonly string[], change: (value: string) => string): string {
  const step = path[0];
  if (step === undefined) {
    const value = stringOf(text);
    return value === undefined ? text : JSON.stringify(change(value));
  }
  const rest = path.slice(1);
  if (step === "*") {
    return text.startsWith("[")
      ? `[${elements(text)
          .map((element) => mapStrings(element, rest, change))
          .join()}]`
      : text;
  }
  const fields = members(text);
  const inner = fields.get(step);
  return inner === undefined ? text : objectText(fields.set(step, mapStrings(inner, rest, change)));
}

export function stringOf(text: string | undefined): string | undefined {
  return text?.charCodeAt(0) === QUOTE ? (JSON.parse(text) as string) : undefined;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Go's decoder, among others, matches keys without regard to case, and takes `ſ` for `s` and the Kelvin sign for `k`. */
export function foldKey(key: string): string {
  return key.toUpperCase().toLowerCase();
}

/** Strings, and short numbers that may have another spelling. */
const RESPELLED = /^("|(?=.*[-.])[-\d.]{1,15}$)/;

/**
 * One spelling for equal values: keys sorted, no white space, strings and short numbers as RFC 8785 prints them.
 * Long numbers keep their digits, and keys that some reader takes for one key keep their order,
 * so two texts that any upstream reads differently never become the same.
 */
export function canonical(text: string): string {
  // One pass: splitting level by level would read deeply nested text once for each level.
  let at = 0;
  function value(): string {
    const start = (at = skipSpace(text, at));
    const code = text.charCodeAt(start);
    if (code === OPEN_BRACKET) return `[${children(value).join()}]`;
    if (code === OPEN_BRACE) {
      const sorted = children(member).toSorted((a, b) => Number(a.folded > b.folded) - Number(a.folded < b.folded));
      return `{${sorted.map(({ json }) => json).join()}}`;
    }
    const scalar = text.slice(start, (at = code === QUOTE ? endOfString(text, start) : endOfValue(text, start)));
    return RESPELLED.test(scalar) ? JSON.stringify(JSON.parse(scalar)) : scalar;
  }
  function member(): { folded: string; json: string } {
    const key = value();
    at = skipSpace(text, at) + 1;
    return { folded: foldKey(JSON.parse(key) as string), json: `${key}:${value()}` };
  }
  function children<T>(read: () => T): T[] {
    const found: T[] = [];
    at = skipSpace(text, at + 1);
    while (text.charCodeAt(at) !== CLOSE_BRACE && text.charCodeAt(at) !== CLOSE_BRACKET && at < text.length) {
      if (found.length > 0) at++;
      found.push(read());
      at = skipSpace(text, at);
    }
    at++;
    return found;
  }
  return value();
}
