// JSON as other programs write it, which is in many more ways than JSON.stringify does.
import * as fc from "fast-check";

/** FUZZ_RUNS=100000 makes a long run of it, and FUZZ_SEED another one. */
export const RUNS = { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: Number(process.env.FUZZ_RUNS ?? 300) };

const space = fc.constantFrom("", "", "", " ", "\n", "\t\r\n ");
const spaced = (text: fc.Arbitrary<string>) => fc.tuple(space, text, space).map((parts) => parts.join(""));

const AWKWARD = [
  '"',
  "\\",
  "\\\\",
  '\\"',
  "{",
  "}",
  "[",
  "]",
  ",",
  ":",
  " ",
  "\n",
  "\u2028",
  "é",
  "😀",
  "\ud800",
  "a",
  "A",
];
export const awkwardString = fc.string({ unit: fc.constantFrom(...AWKWARD), maxLength: 5 });

const escaped = (value: string) =>
  `"${value.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)}"`;

export const stringText = (values: fc.Arbitrary<string>) =>
  fc.tuple(values, fc.nat(3)).map(([value, how]) => (how === 0 ? escaped(value) : JSON.stringify(value)));

const scalar = fc.oneof(
  stringText(awkwardString),
  fc.constantFrom("null", "true", "false", "0", "-0", "1.0", "1E+2", "1e400", "0.1", "9007199254740993"),
  fc.bigInt().map(String),
);

export const objectOf = (members: fc.Arbitrary<[string, string][]>) =>
  fc
    .tuple(members, space)
    .map(([pairs, gap]) => `{${gap}${pairs.map((pair) => pair.join(`${gap}:${gap}`)).join(`${gap},`)}${gap}}`);

/** No key holds a backslash: once Node 24's JSON.parse has seen such a key, it can misread an escaped one as it. */
const oddKey = awkwardString.map((text) => text.replaceAll("\\", "/"));
const key = stringText(fc.oneof(fc.constantFrom("a", "b", "A", "uri", "__proto__", "0"), oddKey));

export const { value: valueText, object: objectText } = fc.letrec<Record<string, string>>((tie) => ({
  value: fc.oneof({ maxDepth: 4, depthSize: "medium" }, scalar, tie("object"), tie("array")),
  object: objectOf(fc.array(fc.tuple(key, tie("value")), { maxLength: 4 })),
  array: fc
    .tuple(fc.array(spaced(tie("value")), { maxLength: 4 }), space)
    .map(([items, gap]) => `[${items.join()}${gap}]`),
}));

export const documentText = spaced(valueText);

/** The text with a stretch of it replaced, which most often leaves it no longer JSON. */
export const damaged = (texts: fc.Arbitrary<string>) =>
  fc.tuple(texts, fc.nat(), fc.nat(2), awkwardString).map(([text, place, length, filler]) => {
    const at = place % (text.length + 1);
    return text.slice(0, at) + filler + text.slice(at + length);
  });

/** As JSON.parse, but each number keeps its digits. */
export const parseExactly = (text: string) =>
  JSON.parse(text, (_key, value, context?: { source: string }) =>
    typeof value === "number" ? Symbol.for(context!.source) : value,
  );

/** The same for equal values. vitest's own comparison is not to be trusted with a key named `__proto__`. */
export { deepStrictEqual as assertSame } from "node:assert";
