import * as fc from "fast-check";
import { expect, test } from "vitest";
import { openCatalogue } from "../src/policy/catalogue.ts";
import { decide } from "../src/policy/decide.ts";
import { canonical } from "../src/policy/json.ts";
import { compilePolicy } from "../src/policy/policy.ts";
import { ruleIndex } from "../src/policy/rule-index.ts";
import { fits, matchesWhat, matchesWho } from "../src/policy/selector.ts";
import { cohort } from "../src/policy/versions.ts";
import { sharedGateway, startUpstream, tool } from "./support/index.ts";

const SEED = 20_270_102;
const TOOLS = ["get_a", "get_b", "put_a", "a.b", "desk"];
const one = fc.constantFrom;

const selector = fc
  .record(
    {
      user: one("alice", "bob"),
      group: one("staff", "alice"),
      agent: one("bot", "ide"),
      server: one("desk", "wiki"),
      tool: fc.oneof(one(...TOOLS, "*", "get_*", "*_a"), fc.subarray([...TOOLS, "p*"], { minLength: 1 })),
      scope: one("read", "write"),
      when: one("args.n < 5", "args.n >= 3", "'staff' in caller.groups", "'write' in caller.scopes"),
    },
    { requiredKeys: [] },
  )
  .chain((whole) =>
    fc
      .subarray(Object.entries(whole), { maxLength: Math.min(3, Object.keys(whole).length) })
      .map((fields): any => Object.fromEntries(fields)),
  );
const grants = fc.array(
  fc.tuple(one("desk", "wiki"), selector).map(([server, rest]) => ({ server, ...rest })),
  { minLength: 1, maxLength: 6 },
);
const callers = fc.record({
  user: one("alice", "bob"),
  agent: one("bot", "ide"),
  groups: fc.subarray(["staff", "alice"]),
  scopes: fc.subarray(["read", "write"]),
});
const calls = fc.record({
  server: one("desk", "wiki"),
  name: one(...TOOLS),
  args: one('{"n":1}', '{"n":4}', '{"n":9}', "{}"),
});

const catalogue = openCatalogue({
  tools: TOOLS.map((name) => ({ name })),
  prompts: [],
  resources: [],
  resourceTemplates: [],
} as any);
const servers = { desk: { url: "https://desk.example/mcp" }, wiki: { url: "https://wiki.example/mcp" } };
const rulesOf = (selectors) => selectors.map((each, order) => ({ id: `r${order}`, order, selector: each }));

function verdict(granted, revoked, caller, call) {
  const state: any = {
    ...compilePolicy({ servers, grants: granted }),
    revocations: ruleIndex(rulesOf(revoked), true),
    catalogue: () => catalogue,
    isConnected: () => true,
    outage: () => undefined,
  };
  return decide(state, caller, { stage: "new", kind: "tool", ...call }, 0).decision;
}

test("adding a revocation never allows anything", async () => {
  const seen = new Set();
  const property = fc.property(
    grants,
    fc.array(selector, { maxLength: 3 }),
    selector,
    callers,
    calls,
    (granted, revoked, added, caller, call) => {
      const [before, after] = [revoked, [...revoked, added]].map((each) => verdict(granted, each, caller, call));
      seen.add(`${before} to ${after}`);
      return after !== "allowed" || before === "allowed";
    },
  );
  await fc.assert(property, { seed: SEED, numRuns: 5000 });
  expect([...seen]).toEqual(
    expect.arrayContaining(["allowed to allowed", "allowed to revoked", "forbidden to revoked"]),
  );
});

test("the order of grants and revocations does not change a verdict", async () => {
  const shuffled = (lists) =>
    lists.chain((list) => fc.tuple(fc.constant(list), fc.shuffledSubarray(list, { minLength: list.length })));
  const property = fc.property(
    shuffled(grants),
    shuffled(fc.array(selector, { maxLength: 3 })),
    callers,
    calls,
    (granted: any, revoked: any, caller, call) => {
      expect(verdict(granted[1], revoked[1], caller, call)).toBe(verdict(granted[0], revoked[0], caller, call));
    },
  );
  await fc.assert(property, { seed: SEED, numRuns: 3000 });
});

test("the index finds exactly the rules that a scan finds", async () => {
  const property = fc.property(
    fc.array(selector, { maxLength: 30 }),
    callers,
    calls,
    fc.nat(30),
    (selectors, caller, { server, name }, removed) => {
      const rules = rulesOf(selectors);
      const index = ruleIndex(rules);
      for (const rule of rules.splice(removed)) index.remove(rule);
      const target = { server, version: "v1", host: `${server}.example`, tool: name };
      const scanned = rules.filter((rule) => matchesWho(rule.selector, caller) && matchesWhat(rule.selector, target));
      expect(index.matching(caller, target)).toEqual(scanned);
    },
  );
  await fc.assert(property, { seed: SEED, numRuns: 1000 });
});

test("the index finds every pattern that fits, by a tool's own name or its exposed one", async () => {
  const text = (...units) => fc.string({ unit: one(...units), minLength: 1, maxLength: 5 });
  const patterns = fc.array(text("a", "b", "*", "*", "desk__"), { minLength: 1, maxLength: 2 });
  const property = fc.property(fc.array(patterns), text("a", "b", "*"), fc.boolean(), (tools, tool, generous) => {
    const rules = rulesOf(tools.map((each) => ({ tool: each })));
    const target = { server: "desk", version: "v1", host: "desk.example", tool, exposed: `desk__${tool}` };
    expect(ruleIndex(rules, generous).matching({ user: "alice", groups: [], scopes: [] }, target)).toEqual(
      rules.filter(({ selector }) => matchesWhat(selector, target, generous)),
    );
  });
  await fc.assert(property, { seed: SEED, numRuns: 2000 });
});

test("a pattern fits what the same regular expression does", async () => {
  const text = (...units) => fc.string({ unit: one(...units), maxLength: 7 });
  const property = fc.property(text("a", "b", "*"), text("a", "b"), (pattern, name) => {
    return fits(pattern, name) === new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(name);
  });
  await fc.assert(property, { seed: SEED, numRuns: 10_000 });
});

test("a canary gets its share of users whose names are much alike", () => {
  const share =
    Array.from({ length: 20_000 }, (_, n) => cohort("search", `user${n}`)).filter((place) => place < 10).length / 200;
  expect(Math.abs(share - 10)).toBeLessThan(0.7);
});

test("list, call and explain agree", async () => {
  const gateway = await sharedGateway();
  const upstream = await startUpstream({ tools: TOOLS.map((name) => tool(name)) });
  const seen = new Set();
  const property = fc.asyncProperty(
    grants,
    fc.array(selector, { maxLength: 2 }),
    callers,
    async (granted, revoked, caller) => {
      const admin = gateway.tenant();
      await admin.configure({ servers: { desk: { url: upstream.url }, wiki: { url: upstream.url } }, grants: granted });
      for (const each of revoked) await admin.revoke({ ...each, force: true, all: true });
      const agent = await admin.agent(caller);
      const listed = await agent.toolNames();
      const { servers: status } = await admin.status();
      const checks = ["desk", "wiki"].flatMap((server) =>
        status[server].versions.v1.tools.map(async ({ name, exposed }) => {
          const decisions: string[] = [];
          for (const n of [1, 9]) {
            const { decision } = await admin.explain({ ...caller, server, tool: name, arguments: { n } });
            expect((await agent.call(exposed, { n })).denial?.code ?? "allowed").toBe(decision);
            decisions.push(decision);
            seen.add(decision);
          }
          if (decisions.includes("allowed")) expect(listed).toContain(exposed);
          // What is listed and yet refused both times must be down to a condition on the arguments.
          else if (listed.includes(exposed)) expect(JSON.stringify([granted, revoked])).toContain("args.");
          if (decisions.includes("unknown_tool")) expect(listed).not.toContain(exposed);
        }),
      );
      await Promise.all(checks);
    },
  );
  await fc.assert(property, { seed: SEED, numRuns: 30 });
  expect(seen).toEqual(new Set(["allowed", "unknown_tool", "revoked", "forbidden"]));
});

test("what a condition found for a task stops counting once the group that it saw is taken away", () => {
  const state: any = {
    ...compilePolicy({ servers, grants: [{ server: "desk", when: "args.n < 5 || 'staff' in caller.groups" }] }),
    revocations: ruleIndex([]),
    catalogue: () => catalogue,
    isConnected: () => true,
  };
  const staff = { user: "alice", groups: ["staff"], scopes: [] };
  const call = { stage: "running", kind: "tool", server: "desk", name: "get_a" } as const;
  const { facts } = decide(state, staff, { ...call, args: '{"n":9}' }, 0) as any;

  expect(decide(state, staff, { ...call, facts }, 0).decision).toBe("allowed");
  expect(decide(state, staff, { ...call, known: facts }, 0).decision).toBe("allowed");
  expect(decide(state, { ...staff, groups: [] }, { ...call, facts }, 0).decision).toBe("forbidden");
  expect(decide(state, { ...staff, groups: [] }, { ...call, known: facts }, 0).decision).toBe("needs_arguments");
});

test("canonical JSON has the same value, and one spelling whatever the key order and white space", async () => {
  await fc.assert(
    fc.property(fc.dictionary(fc.stringMatching(/^[a-z"\\,:{]{0,3}$/), fc.jsonValue()), (value) => {
      const text = canonical(JSON.stringify(value));
      expect(JSON.parse(text)).toEqual(JSON.parse(JSON.stringify(value)));
      const reversed = Object.fromEntries(Object.entries(value).toReversed());
      expect(canonical(` ${JSON.stringify(reversed, null, 2)} `)).toBe(text);
    }),
    { seed: SEED },
  );
  expect(canonical('{"b":1.50,"a":["\\u0061",9007199254740993]}')).toBe('{"a":["a",9007199254740993],"b":1.5}');
});
