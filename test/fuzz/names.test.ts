import * as fc from "fast-check";
import { expect, test } from "vitest";
import { exposedName, exposedUri, splitExposed, splitUri } from "../../src/policy/names.ts";
import { fits, selectorSchema } from "../../src/policy/selector.ts";
import { decodeHeader, encodeHeader } from "../../src/upstream/headers.ts";
import { RUNS, valueText } from "./texts.ts";

const madeOf = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 8 });
const serverName = fc.constantFrom("desk", "a", "a-b", "a_b", "s".repeat(24));

test("an exposed name is safe, leads back to its server, and is no other tool's", () => {
  const names = madeOf("a", "_", "__", "-", ".", "é", " ", "-h0123456789", "x".repeat(30));
  const property = fc.property(serverName, fc.uniqueArray(names), (name, tools) => {
    const server: any = { name, aliases: new Map(), aliased: new Map() };
    const exposed = tools.map((tool) => exposedName(server, "tool", tool));
    for (const each of exposed) {
      expect(each).toMatch(/^[A-Za-z0-9_-]{1,64}$/);
      expect(splitExposed(each)?.server).toBe(name);
    }
    // An upstream may copy the name that another of its tools was given.
    const copies = exposed.map((each) => splitExposed(each)!.name).filter((copy) => !tools.includes(copy));
    const all = [...exposed, ...copies.map((copy) => exposedName(server, "tool", copy))];
    expect(new Set(all).size).toBe(all.length);
  });
  return fc.assert(property, RUNS);
});

test("an exposed URI leads back to its server and to itself", () => {
  const uris = madeOf(
    "https:",
    "HTTP://",
    "file:",
    "//",
    "/",
    "a",
    "_",
    "__",
    ":",
    "#",
    "&",
    "#callgate=x",
    "{id}",
    "é",
  );
  const property = fc.property(serverName, uris, (server, name) => {
    expect(splitUri(exposedUri(server, name))).toEqual({ server, name });
  });
  return fc.assert(property, RUNS);
});

test("any name survives a header", () => {
  const property = fc.property(madeOf("a", " ", "\t", "\r\n", "é", "😀", "=?base64?", "?=", "\0", "\ufeff"), (name) => {
    expect(decodeHeader(new Headers({ name: encodeHeader(name) }).get("name")!)).toBe(name);
  });
  return fc.assert(property, RUNS);
});

test("a tool pattern fits what the same regular expression would", () => {
  const property = fc.property(madeOf("a", "b", "ab", "*", "*", "."), madeOf("a", "b", ".", "*"), (pattern, name) => {
    expect(fits(pattern, name)).toBe(
      new RegExp(`^${pattern.replaceAll(".", "\\.").replaceAll("*", ".*")}$`).test(name),
    );
  });
  return fc.assert(property, RUNS);
});

test("a selector is refused, or keeps every field that it was given", () => {
  const keys = fc.constantFrom("user", "tool", "server", "host", "when", "scope", "User", "tools", "__proto__");
  const values = fc.oneof(
    valueText,
    madeOf("a", "*", " ", "args.a", "==", "1", "(").map((text) => JSON.stringify(text)),
  );
  const property = fc.property(fc.array(fc.tuple(keys, values), { maxLength: 2 }), (fields) => {
    const given = JSON.parse(`{${fields.map(([key, value]) => `"${key}":${value}`).join()}}`);
    const { data } = selectorSchema.safeParse(given);
    // A field that was dropped would widen the rule.
    if (data) expect(Object.keys(data).sort()).toEqual(Object.keys(given).sort());
  });
  return fc.assert(property, RUNS);
});
