import * as fc from "fast-check";
import { expect, test } from "vitest";
import { diffLines } from "../../src/web/diff-lines.ts";
import { indentJson } from "../../src/web/indent-json.ts";

const SEEDED = { seed: 7, numRuns: 300 };

test("JSON is laid out as JSON.stringify would, however it was spaced", async () => {
  await fc.assert(
    fc.property(fc.jsonValue({ maxDepth: 4, stringUnit: "binary" }), fc.constantFrom("", " ", "\t"), (value, space) => {
      expect(indentJson(JSON.stringify(value, null, space))).toBe(JSON.stringify(value, null, 2));
    }),
    SEEDED,
  );
});

test("numbers, escapes and repeated keys stay as they were sent", () => {
  const json = String.raw`{"id":9007199254740993,"n":1.50e+3,"s":"\u0041 \\","id":-0}`;
  expect(indentJson(json).replace(/\n */g, "").replaceAll(": ", ":")).toBe(json);
});

test("a diff holds every line of both texts, in order", async () => {
  const lines = fc.array(fc.constantFrom("a", "b", "c", ""));
  const without = (diff, left) => diff.filter(({ change }) => change !== left).map(({ text }) => text);
  await fc.assert(
    fc.property(lines, lines, (before, after) => {
      const diff = diffLines(before, after);
      expect([without(diff, "added"), without(diff, "removed")]).toEqual([before, after]);
    }),
    SEEDED,
  );
  expect(diffLines(["a", "b", "c"], ["x", "b", "y"]).map(({ change }) => change)).toEqual([
    "removed",
    "added",
    "same",
    "removed",
    "added",
  ]);
});
