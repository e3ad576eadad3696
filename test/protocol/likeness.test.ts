import * as fc from "fast-check";
import { expect, test } from "vitest";
import { openCatalogue } from "../../src/policy/catalogue.ts";
import { effectsOn, routingKey } from "../../src/policy/likeness.ts";
import { grantedServers, list } from "../../src/policy/listing.ts";
import { compilePolicy } from "../../src/policy/policy.ts";
import { ruleIndex } from "../../src/policy/rule-index.ts";

const CALLERS = ["alice", "bob", "carol"].flatMap((user) =>
  [[], ["ops"]].flatMap((groups) =>
    [[], ["write"]].flatMap((scopes) => [1, 9].map((issuedAt) => ({ user, groups, scopes, issuedAt }))),
  ),
);
const CONDITIONS = ['caller.user == "bob"', '"write" in caller.scopes || caller.user == "alice"', "args.n < 5"];

const some = (fields) =>
  fc.record(
    Object.fromEntries(Object.entries<unknown[]>(fields).map(([key, values]) => [key, fc.constantFrom(...values)])),
    { requiredKeys: [] },
  );
const SELECTOR = { user: ["alice"], group: ["ops"], tool: ["a", "b*"], scope: ["write"], when: CONDITIONS };

function stateOf(grants, revocations, pins): any {
  const versions = { v1: { url: "https://one.example/mcp" }, v2: { url: "https://two.example/mcp" } };
  const desk = { versions, default: "v1", canary: { version: "v2", percent: 50 }, pins };
  const items = (version: string) => ["a", "b"].map((name) => ({ name, json: name + version, digest: name }));
  const empty = { prompts: [], resources: [], resourceTemplates: [] };
  return {
    ...compilePolicy({ servers: { desk }, grants: grants.map((grant) => ({ ...grant, server: "desk" })) } as any),
    revocations: ruleIndex(
      revocations.map(([selector, rest], order) => ({ id: `${order}`, order, selector, ...rest })),
      true,
    ),
    catalogue: ({ version }) => openCatalogue({ ...empty, tools: items(version) } as any),
    isConnected: () => true,
  };
}

test("callers who are taken to be alike are shown the same list", async () => {
  const grants = fc.array(some({ ...SELECTOR, version: ["v1"] }), { minLength: 1, maxLength: 3 });
  const terms = some({ keepListed: [true], issuedBefore: [5], expiresAt: [5, 50] });
  const revocations = fc.array(fc.tuple(some(SELECTOR), terms), { maxLength: 2 });
  const pins = fc.array(
    some({ ...SELECTOR, when: CONDITIONS.slice(0, 1) }).map((pin) => ({ ...pin, version: "v2" })),
    { maxLength: 1 },
  );
  let shared = 0;
  await fc.assert(
    fc.property(grants, revocations, pins, (...rules) => {
      const state = stateOf(...rules);
      const shown = new Map<string, string>();
      for (const caller of CALLERS) {
        const key = JSON.stringify([effectsOn(state, caller, 10), routingKey(state.servers.get("desk"), caller)]);
        const names = list(state, caller, grantedServers(state, caller), "tools", 10).map(({ item }) => item.json);
        if (shown.has(key) && names.length > 0) shared++;
        expect(names.join()).toBe(shown.get(key) ?? names.join());
        shown.set(key, names.join());
      }
    }),
    { seed: 7, numRuns: 400 },
  );
  expect(shared).toBeGreaterThan(400);
});
