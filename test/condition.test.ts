import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { checkCondition, evaluateCondition, readArguments, readsArguments } from "../src/policy/condition/condition.ts";

const alice = { user: "alice", email: "alice@example.com", groups: ["support"], scopes: ["read"] };
const seeded = { seed: 4, numRuns: 300 };

function evaluate(source: string, json: string) {
  expect(checkCondition(source)).toBeUndefined();
  return evaluateCondition(source, readArguments(json), alice);
}

type Row = [source: string, json: string, answer: boolean | undefined];
function table(rows: Row[]) {
  test.each(rows)("%s with %s is %s", (source, json, answer) => {
    expect(evaluate(source, json)).toBe(answer);
  });
}

describe("checking", () => {
  test.each([
    ["args.amount <=", /unexpected/i, 14],
    ["", /unexpected/i, 0],
    ["true && arg.amount > 1", /Unknown variable: arg/, 8],
    ["caller.name == 'a'", /name/, 7],
    ["has(caller.name)", /name/, 11],
    ["args.a.shout()", /Unknown function: shout/, 0],
    ["size(args.a)", /true or false/, 0],
    ["caller.user > 1", /string > int/, 0],
    ["args.a.matches('(?=a)')", /RE2/, 15],
    ["args.a.matches(args.b)", /written out/, 20],
    ["args.a.matches('a{1000}b{1000}c{1000}')", /Too costly/, 15],
    ["args.all(a, args.all(b, args.all(c, args.all(d, true))))", /Too costly/, 36],
    [`args.a == '${"x".repeat(5000)}'`, /4096 characters/, 4096],
    [`${"(".repeat(500)}true${")".repeat(500)}`, /depth/i, expect.any(Number)],
  ])("refuses mistake %#", (source, message, position) => {
    expect(checkCondition(source)).toEqual({ message: expect.stringMatching(message), position });
    expect(evaluateCondition(source, readArguments("{}"), alice)).toBeUndefined();
  });

  test("knows whether a condition reads the arguments", () => {
    expect(readsArguments("has(args.a)")).toBe(true);
    expect(readsArguments("caller.user == 'args'")).toBe(false);
    expect(readsArguments("caller.groups.exists(args, args == 'a')")).toBe(false);
  });

  test("without arguments, answers only what they cannot change", () => {
    expect(evaluateCondition("args.a > 1", undefined, alice)).toBeUndefined();
    expect(evaluateCondition("args.a > 1 && caller.user == 'bob'", undefined, alice)).toBe(false);
  });

  test("never throws, whatever is typed", async () => {
    const words = [
      "args",
      ".a",
      "caller",
      ".user",
      "(",
      ")",
      "[",
      "]",
      "{",
      "}",
      ":",
      ",",
      "?",
      "1",
      "1u",
      "1e999",
      "0x",
      "b'a'",
      "'\\u",
      "'a'",
      "+",
      "-",
      "!",
      "==",
      " in ",
      "&&",
      ".all(",
      "has(",
      ".matches(",
      "cel.bind(",
      "size(",
      ".map(",
    ];
    await fc.assert(
      fc.property(fc.array(fc.constantFrom(...words), { maxLength: 8 }), (parts) => {
        const answer = evaluateCondition(parts.join(""), readArguments('{"a":[1]}'), alice);
        expect([true, false, undefined]).toContain(answer);
      }),
      { ...seeded, numRuns: 3000 },
    );
  });
});

describe("numbers", () => {
  table([
    ["args.n <= 5000", '{"n":5000}', true],
    ["args.n <= 5000", '{"n":5000.0}', true],
    ["args.n <= 5000", '{"n":4999.5}', true],
    ["args.n <= 5000", '{"n":5e3}', true],
    ["args.n <= 5000", '{"n":5000.01}', false],
    ["args.n <= 5000", '{"n":9007199254740993}', false],
    ["args.n <= 5000", '{"n":1e400}', undefined],
    ["args.n <= 5000", '{"n":1e999999999}', undefined],
    ["args.n <= 5000", '{"n":5000.0000000000000001}', undefined],
    ["args.n < 5000", '{"n":4999.9999999999999999}', undefined],
    ["args.n <= 5000", '{"n":0.1000000000000000055}', true],
    ["args.n > 0", '{"n":1e-399}', undefined],
    ["args.n == 9007199254740993", '{"n":9007199254740993}', true],
    ["args.n == 9007199254740992", '{"n":9007199254740993}', undefined],
    ["args.n in [1, 2.5, 3]", '{"n":3.0}', true],
    ["5 in args.n", '{"n":[1,5e0]}', true],
    ["args.a + args.b == 0.3", '{"a":0.1,"b":0.2}', true],
    ["args.a * args.b <= 100", '{"a":3,"b":33.5}', false],
    ["args.a * 1.5 + 2 == 5", '{"a":2}', true],
    ["args.a * 2 == 9.0", '{"a":4.5}', true],
    ["args.cents / 100 <= 50", '{"cents":5099}', false],
    ["int(args.cents / 100) == 50", '{"cents":5099}', true],
    ["args.n % 2 == 1 && -args.n < 0", '{"n":7.0}', true],
    ["1 / args.n > 0", '{"n":0}', undefined],
    ["1 / args.n < 0", '{"n":-2}', true],
    ["double(args.n) < 2.5", '{"n":"2.25"}', true],
    ["type(args.n) == int && string(args.n) == '2'", '{"n":2.0}', true],
  ]);

  test("every spelling of a number compares and computes alike", async () => {
    const amount = fc.integer({ min: -1e9, max: 1e9 });
    await fc.assert(
      fc.property(amount, amount, fc.constantFrom("", ".0", "e0", ".000E+0"), (a, b, suffix) => {
        const json = `{"a":${a}${suffix},"b":${b}e-2}`;
        expect(evaluate("args.a <= args.b", json)).toBe(a * 100 <= b);
        expect(evaluate(`(args.a - args.b) * 100 == ${a * 100 - b}`, json)).toBe(true);
      }),
      seeded,
    );
  });
});

describe("arguments that an upstream could read differently", () => {
  table([
    ["args.amount < 9", '{"amount":1,"amount":99}', undefined],
    ["args.amount < 9", '{"amount":1,"\\u0061mount":99}', undefined],
    ["args.amount < 9", '{"amount":1,"Amount":99}', undefined],
    ["args.amount < 9", '{"amount":1,"amount\\u0000":99}', undefined],
    ["args.amount < 9", '{"amount":1,"note":1,"note":2}', true],
    ["!has(args.amount)", '{"Amount":99}', undefined],
    ["'risk' in args", '{"ri\u017f\u212a":1}', undefined],
    ["args.a[0].b == 1", '{"a":[{"b":1,"B":2}]}', undefined],
    ["args.all(key, key != 'force')", '{"Force":true}', undefined],
    ["args.all(key, key != 'force')", '{"other":true}', true],
    ["args.a == {'x': 1, 'y': 2}", '{"a":{"y":2,"X":1}}', undefined],
    ["{'x': 1, 'y': 2} == args.a", '{"a":{"y":2,"X":1}}', undefined],
    ["size(args) == 1", '{"a":1,"a":2}', undefined],
    ["!has(args.force)", '{"__proto__":{"force":true}}', undefined],
    ["has(args.constructor)", "{}", false],
    ["args.path != 'etc'", '{"path":"e\\ud800tc"}', undefined],
    ["args.force != true", '{"force":"true"}', undefined],
    ["args.path != 'etc'", '{"path":["etc"]}', undefined],
    ["args.force != true", '{"force":null}', true],
  ]);

  test("any other JSON is read as JSON.parse reads it", async () => {
    const key = fc.stringMatching(/^[a-z"\\{}[\],: ]{0,4}$/);
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        fc.oneof(
          key,
          fc.integer(),
          fc.boolean(),
          fc.constant(null),
          fc.integer().map((n) => n / 8),
        ),
        fc.array(tie("value"), { maxLength: 4 }),
        fc.dictionary(key, tie("value"), { maxKeys: 4 }),
      ),
    }));
    await fc.assert(
      fc.property(value, fc.constantFrom("", "\t", " \r\n"), (a, indent) => {
        const json = ` ${JSON.stringify({ before: a, a, after: 1 }, null, indent)} `;
        expect(evaluate(`args.a == ${JSON.stringify(a)} && args.after == 1`, json)).toBe(true);
      }),
      seeded,
    );
  });
});

describe("the language", () => {
  table([
    ["'support' in caller.groups && caller.email.endsWith('@example.com')", "{}", true],
    ["has(caller.agent)", "{}", false],
    ["caller.agent == 'bot'", "{}", undefined],
    ["args.owner == caller.user", '{"owner":"alice"}', true],
    ["args.missing > 1 || true", "{}", true],
    ["args.missing > 1 || false", "{}", undefined],
    ["args.flag", '{"flag":1}', undefined],
    ["has(args.a) ? args.a > 1 : true", "{}", true],
    ["args.to.all(a, a.matches('^[a-z]+@example\\\\.com$'))", '{"to":["bob@example.com"]}', true],
    ["args.a.matches('^ok$')", '{"a":"ok\\n"}', false],
    ["args.a.exists(n, n > 1)", '{"a":["x",2]}', true],
    ["args.a.exists_one(n, n > 1)", '{"a":[2,3]}', false],
    ["args.a.filter(n, n > 1).map(n, n * 2) + [0] == [4, 6, 0]", '{"a":[1,2,3]}', true],
    ["args.a.map(n, n > 2, n + 1) == [4]", '{"a":[1,2,3]}', true],
    ["args.a.trim().lowerAscii().split('/').join('-') == 'a-É'", '{"a":" A/É "}', true],
    ["size(args.a) == 2 && args.a.substring(1) == 'b' && args.a > '\\uffff'", '{"a":"😀b"}', true],
    ["args['a-b'].contains('x') && args['a-b'].upperAscii().startsWith('A')", '{"a-b":"axb"}', true],
    [
      "timestamp(args.b) - timestamp(args.a) <= duration('1h30m')",
      '{"a":"2026-01-01T00:00:00Z","b":"2026-01-01T02:30:00+01:00"}',
      true,
    ],
    ["timestamp(args.a) > timestamp(0)", '{"a":"2026-02-30T00:00:00Z"}', undefined],
  ]);
});

describe("cost", () => {
  const numbers = (count: number) => JSON.stringify({ a: Array.from({ length: count }, (_, n) => n) });

  test("a loop within a loop works on a small list and gives up on a large one", () => {
    const source = "args.a.all(x, args.a.all(y, x + y >= 0))";
    expect(evaluate(source, numbers(50))).toBe(true);
    expect(evaluate(source, numbers(50_000))).toBeUndefined();
  });

  test("a pattern that would backtrack for ever is answered", () => {
    expect(evaluate("args.a.matches('^(a+)+$')", `{"a":"${"a".repeat(5000)}!"}`)).toBe(false);
  });

  test("large and deep arguments do not hinder a condition on the rest", () => {
    const deep = `${"[".repeat(500_000)}${"]".repeat(500_000)}`;
    const json = `{"deep":${deep},"text":"${"x".repeat(3_000_000)}","n":1}`;
    expect(evaluate("args.n == 1 && !args.text.contains('secret')", json)).toBe(true);
    expect(evaluate("args.deep == args.deep", json)).toBeUndefined();
  });

  test("costly conditions share a call's budget, and an earlier one takes nothing from a later one", () => {
    const source = "args.a.all(x, x >= 0)";
    const among = (count, rival) =>
      readArguments(numbers(1000), () => Array.from({ length: count }, (_, n) => [rival(n), alice]));
    const args = among(20, (n) => `args.a.all(x, x >= -${n})`);
    expect(evaluateCondition("args.a.all(x, args.a.all(y, true))", args, alice)).toBeUndefined();
    expect(evaluateCondition(source, args, alice)).toBe(true);
    expect(
      evaluateCondition(
        source,
        among(100, (n) => `args.a.all(x, x >= -${n})`),
        alice,
      ),
    ).toBeUndefined();
    expect(
      evaluateCondition(
        source,
        among(2000, (n) => `args.b == ${n}`),
        alice,
      ),
    ).toBe(true);
  });

  test("ten thousand conditions on a nested field each have an answer", () => {
    const customer = { ...Object.fromEntries(Array.from({ length: 9 }, (_, n) => [`field_${n}`, n])), id: 7 };
    const sources = Array.from({ length: 10_000 }, (_, n) => `args.customer.id == ${n}`);
    const args = readArguments(JSON.stringify({ customer }), () => sources.map((source) => [source, alice]));
    expect(evaluateCondition(sources[8], args, alice)).toBe(false);
  });

  test("parsing is paid for, so a huge map or list has no answer, and does no harm beside what is read", () => {
    const map = JSON.stringify(Object.fromEntries(Array.from({ length: 50_000 }, (_, n) => [`k${n}`, 1])));
    const json = `{"map":${map},"list":[${"0,".repeat(1_500_000)}0],"n":1}`;
    expect(evaluate("args.n == 1", json)).toBe(true);
    expect(evaluate("args.map.k1 == 1", json)).toBeUndefined();
    expect(evaluate("args.list[0] == 0", json)).toBeUndefined();
    expect(evaluate("args.k1 == 1", map)).toBeUndefined();
  });

  test("a thousand recipients can be checked, as text or as objects", () => {
    const to = Array.from({ length: 1000 }, (_, n) => ({ name: `Person ${n}`, email: `person${n}@example.com` }));
    const json = JSON.stringify({ to, body: "x".repeat(3_000_000) });
    expect(evaluate("args.to.all(a, a.email.endsWith('@example.com'))", json)).toBe(true);
    expect(evaluate("args.to.all(a, a.email.matches('^[a-z0-9.]+@example[.]com$'))", json)).toBe(true);
  });
});

describe("docs/conditions.md", () => {
  const page = readFileSync(new URL("../docs/conditions.md", import.meta.url), "utf8");
  const rows = [...page.matchAll(/^\| `(.+?)` +\| `(\{.*?)` +\| (true|false|none) /gm)];
  table(rows.map(([, source, json, answer]) => [source, json, answer === "none" ? undefined : answer === "true"]));

  test("a full budget covers what the page says", () => {
    expect(evaluate("args.a.all(n, n <= 5)", JSON.stringify({ a: Array(20_000).fill(1) }))).toBe(true);
    expect(evaluate("args.a.contains('y')", JSON.stringify({ a: "x".repeat(4 << 20) }))).toBe(false);
    expect(evaluate("args.a.matches('(?i)drop +table')", JSON.stringify({ a: "x".repeat(50_000) }))).toBe(false);
  });
});
