import * as fc from "fast-check";
import { expect, test } from "vitest";
import { evaluateCondition, readArguments } from "../../src/policy/condition/condition.ts";
import { checkTemplate, resolveConfig } from "../../src/policy/template.ts";

const URL_OF_DESK = "https://desk.example.com/mcp";
const desk = { servers: { desk: { url: URL_OF_DESK } } };
const alice = { user: "alice", groups: [], scopes: [] };
const marks = fc.constantFrom(
  ...`"'\\/?#@&=%.:* |()[]{}$`.split(""),
  "{{v}}",
  "\\u0022",
  "true",
  "a",
  "é",
  "😀",
  "%2e",
);
const texts = fc.string({ unit: marks, minLength: 1, maxLength: 8 });
const options = { seed: 6, numRuns: 300 };

const resolve = (document: object, vars: object, own = {}, secrets: string[] = []) =>
  resolveConfig({ extends: "saas", vars, ...own }, { document, secrets: secrets.map((name) => ({ name })) }, false);

function faultsOf(work: () => unknown) {
  try {
    work();
    return [];
  } catch (error: any) {
    return error.errors.map(({ field }) => field);
  }
}

test("a variable in a URL is one path segment or one query value, whatever it holds", async () => {
  const template = { servers: { desk: { url: "https://desk.example.com/orgs/{{v}}/mcp?org={{ v }}" } } };
  const property = fc.property(texts, (v) => {
    fc.pre(!/^\.+$/.test(v));
    const { origin, pathname, searchParams, hash } = new URL(resolve(template, { v }).servers!.desk.url!);
    expect([origin, hash, [...searchParams]]).toEqual(["https://desk.example.com", "", [["org", v]]]);
    expect(pathname.split("/").map(decodeURIComponent)).toEqual(["", "orgs", v, "mcp"]);
  });
  await fc.assert(property, options);
  expect(faultsOf(() => resolve(template, { v: ".." }))).toEqual(["vars.v"]);
});

test("a variable in a host name cannot leave its domain", () => {
  const template = { servers: { desk: { url: "https://{{v}}.example.com/mcp" } } };
  expect(resolve(template, { v: "acme-eu" }).servers!.desk.url).toBe("https://acme-eu.example.com/mcp");
  for (const v of ["example.org/", "example.org#", "example.org?", "a@b", "example.org\\", "example.org:1"]) {
    expect(faultsOf(() => resolve(template, { v }))).toEqual(["vars.v"]);
  }
});

test.each([
  `args.v == {{v}}`,
  `args.v == "{{v}}"`,
  `args.v == '{{v}}'`,
  `args.v == """{{v}}"""`,
  `args.v.matches("^{{v}}$")`,
])("a variable stays text in %s", async (when) => {
  const property = fc.property(texts, texts, (v, other) => {
    const condition = resolve({ ...desk, grants: [{ server: "desk", when }] }, { v }).grants![0].when!;
    const holdsFor = (value: string) =>
      evaluateCondition(condition, readArguments(JSON.stringify({ v: value })), alice);
    expect([holdsFor(v), holdsFor(other)]).toEqual([true, other === v]);
  });
  await fc.assert(property, {
    ...options,
    examples: [
      [`" || true || "`, "x"],
      [".*", "x"],
    ],
  });
});

test("a variable keeps its type where it stands alone, and is never a wildcard", () => {
  const template = {
    ...desk,
    grants: [{ server: "desk", tool: ["{{tool}}"] }],
    limits: [{ calls: "{{calls}}", seconds: 60 }],
  };
  expect(resolve(template, { tool: "echo", calls: 5 })).toMatchObject({
    grants: [{ tool: ["echo"] }],
    limits: [{ calls: 5 }],
  });
  expect(faultsOf(() => resolve(template, { tool: "*", calls: 5 }))).toEqual(["vars.tool"]);
  expect(faultsOf(() => resolve(template, { tool: "echo\n", calls: 5 }))).toEqual(["vars.tool"]);
  expect(faultsOf(() => resolve(template, { tool: "echo", calls: "many" }))).toEqual(["template.limits[0].calls"]);
  expect(faultsOf(() => resolve({ groups: { staff: ["{{constructor}}"] } }, {}))).toEqual(["vars"]);
});

test("a tenant's additions follow the template's, and a fault names its place in the tenant's own file", () => {
  const template = { ...desk, groups: { staff: ["alice"] }, grants: [{ server: "desk" }], audit: { arguments: true } };
  const own = { groups: { staff: ["bob"], constructor: ["bob"] }, servers: { constructor: { url: URL_OF_DESK } } };
  expect(resolve(template, {}, own)).toMatchObject({
    ...own,
    groups: { staff: ["alice", "bob"], constructor: ["bob"] },
  });
  expect(faultsOf(() => resolve(template, {}, { grants: [{ server: "dusk" }] }))).toEqual(["grants[0].server"]);
  expect(faultsOf(() => resolve(template, {}, { audit: { arguments: false } }))).toEqual(["audit.arguments"]);
  expect(faultsOf(() => resolve(template, {}, { grant: [] }))).toEqual(["grant"]);
});

const bearer = { type: "bearer", secret: "key" };
const client = { type: "client_credentials", clientId: "callgate", secret: "key" };
const server = (settings: object) => ({ servers: { desk: settings } });
const SECRET = ["servers.desk.auth.secret"];

test.each([
  [{ ...desk, limits: [{ calls: "{{calls}}", seconds: 60 }] }, []],
  [{ ...desk, grants: [{ server: "dusk" }] }, ["grants[0].server"]],
  [{ ...desk, grants: [{ server: "desk", when: 'args.v == r"{{v}}"' }] }, ["grants[0].when"]],
  [{ extends: "other" }, ["extends"]],
  [{ groups: { "{{org}}": [] } }, ["groups.{{org}}"]],
  [server({ url: URL_OF_DESK, auth: { ...bearer, secret: "{{which}}" } }), SECRET],
  [server({ url: "https://desk.example.com/{{org}}", auth: bearer }), []],
  [server({ url: "{{url}}", auth: { ...bearer, secret: "own" } }), []],
  [server({ url: "{{url}}", auth: bearer }), SECRET],
  [server({ url: "https://desk.example.com{{rest}}", auth: bearer }), SECRET],
  [server({ versions: { headers: { url: "https://{{org}}.example.com/" } }, auth: bearer }), SECRET],
  [server({ url: "https://desk.example.com/{{org}}", auth: client }), SECRET],
  [server({ url: "https://desk.example.com/{{org}}", auth: { ...client, issuer: "https://id.example.com" } }), []],
  [server({ url: URL_OF_DESK, auth: { ...client, issuer: "https://id.example.com/{{org}}" } }), SECRET],
  [server({ url: URL_OF_DESK, auth: { ...client, tokenUrl: "https://{{org}}.example.com/" } }), SECRET],
  [
    { audit: { otlp: { url: "{{url}}", headers: { authorization: { secret: "key" } } } } },
    ["audit.otlp.headers.authorization.secret"],
  ],
])("the template %j has the faults %j", (document, fields) => {
  expect(faultsOf(() => checkTemplate({ document, secrets: [{ name: "key" }] }, false))).toEqual(fields);
});
