import * as fc from "fast-check";
import { expect, test } from "vitest";
import {
  canonical,
  elements,
  isDeeperThan,
  isObject,
  mapStrings,
  members,
  withMembers,
} from "../../src/policy/json.ts";
import { duplicateKey } from "../../src/policy/strict-json.ts";
import { parseOutline } from "../../src/upstream/outline.ts";
import {
  assertSame,
  awkwardString,
  damaged,
  documentText,
  objectText,
  parseExactly,
  RUNS,
  valueText,
} from "./texts.ts";

const withoutStrings = (text: string) => text.replace(/"(\\.|[^"\\])*"/g, "");

test("members and elements split a text as JSON.parse reads it", () => {
  const property = fc.property(documentText, (text) => {
    const value = parseExactly(text);
    const parsed = [...members(text)].map(([key, member]) => [key, parseExactly(member)]);
    assertSame(Object.fromEntries(parsed), isObject(value) ? value : {});
    assertSame(elements(text).map(parseExactly), Array.isArray(value) ? value : []);
  });
  return fc.assert(property, RUNS);
});

test("depth is counted in brackets outside strings", () => {
  const property = fc.property(documentText, fc.nat(5), (text, limit) => {
    let depth = 0;
    const depths = Array.from(withoutStrings(text), (each) => (depth += +"[{".includes(each) - +"]}".includes(each)));
    expect(isDeeperThan(text, limit)).toBe(Math.max(0, ...depths) > limit);
  });
  return fc.assert(property, RUNS);
});

test("a key that JSON.parse would drop is found, and no other", () => {
  const countKeys = (value): number =>
    Object.values(value ?? {})
      .filter((each) => typeof each === "object")
      .reduce<number>((sum, each) => sum + countKeys(each), isObject(value) ? Object.keys(value).length : 0);
  const property = fc.property(documentText, (text) => {
    const written = withoutStrings(text).split(":").length - 1;
    expect(duplicateKey(text) !== undefined).toBe(written > countKeys(JSON.parse(text)));
  });
  return fc.assert(property, RUNS);
});

test("withMembers changes the members that it is given and no digit of the others", () => {
  const property = fc.property(objectText, valueText, (text, added) => {
    const { a: _removed, ...kept } = parseExactly(text);
    assertSame(parseExactly(withMembers(text, { a: undefined, b: added })), { ...kept, b: parseExactly(added) });
  });
  return fc.assert(property, RUNS);
});

test("mapStrings changes the strings at a path and nothing else", () => {
  function model(value, [step, ...rest]: string[], suffix: string) {
    if (step === undefined) return typeof value === "string" ? value + suffix : value;
    if (step === "*") return Array.isArray(value) ? value.map((each) => model(each, rest, suffix)) : value;
    return isObject(value) && step in value ? { ...value, [step]: model(value[step], rest, suffix) } : value;
  }
  const paths = fc.array(fc.constantFrom("*", "*", "a", "uri"), { maxLength: 3 });
  const property = fc.property(valueText, paths, awkwardString, (text, path, suffix) => {
    const changed = mapStrings(text, path, (value) => value + suffix);
    assertSame(parseExactly(changed), model(parseExactly(text), path, suffix));
  });
  return fc.assert(property, RUNS);
});

test("canonical keeps a text's meaning, and is its own canonical form", () => {
  const read = (text: string) => JSON.parse(text, (_, value) => (value === 0 ? 0 : value));
  const property = fc.property(documentText, (text) => {
    assertSame(read(canonical(text)), read(text));
    expect(canonical(canonical(text))).toBe(canonical(text));
  });
  return fc.assert(property, RUNS);
});

test("canonical ignores layout and the order of keys, and tells apart integers that a double cannot", () => {
  const values = fc.dictionary(fc.stringMatching(/^[a-z]{1,3}$/), fc.jsonValue({ maxDepth: 1 }));
  const property = fc.property(values, fc.bigInt(), (value, integer) => {
    const reversed = Object.fromEntries(Object.entries(value).reverse());
    expect(canonical(JSON.stringify(reversed, null, 2))).toBe(canonical(JSON.stringify(value)));
    expect(canonical(`[${integer}]`)).not.toBe(canonical(`[${integer + 1n}]`));
  });
  return fc.assert(property, RUNS);
});

test("an outline is refused exactly when JSON.parse refuses, and differs only in its long strings", () => {
  const attempt = (parse: () => unknown) => {
    try {
      return { value: parse() };
    } catch {
      return undefined;
    }
  };
  const property = fc.property(fc.oneof(documentText, damaged(documentText)), fc.nat(12), (text, long) => {
    const blank = (string: string) => (string.length - 1 > long ? '""' : string);
    const expected = attempt(() => (JSON.parse(text), JSON.parse(text.replace(/"(\\.|[^"\\])*"/g, blank))));
    assertSame(
      attempt(() => parseOutline(text, long)),
      expected,
    );
  });
  return fc.assert(property, RUNS);
});
