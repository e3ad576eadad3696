import * as fc from "fast-check";
import { expect, test } from "vitest";
import { cefLine, CSV_HEADER, csvLine } from "../../src/audit/formats.ts";
import { supportDesk } from "../support/index.ts";
import { exported, idOf, settled } from "./desk.ts";

const cellsOf = (line: string) =>
  Array.from(
    line.trimEnd().matchAll(/(?:^|,)(?:"((?:[^"]|"")*)"|([^,"]*))/g),
    ([, quoted, plain]) => quoted?.replaceAll('""', '"') ?? plain,
  );

test("CSV and CEF carry each event, and a caller's text stays text", async () => {
  const { admin, agent } = await supportDesk({ caller: { user: '=HYPERLINK("x")', agent: "a|b\\c\nact=allowed" } });
  await agent.call("desk__echo");
  await settled(admin);

  const [header, ...rows] = (await exported(admin, { format: "csv", kind: "call" }))
    .trimEnd()
    .split("\r\n")
    .map(cellsOf);
  expect(rows.map((cells) => Object.fromEntries(cells.map((cell, index) => [header[index], cell])))).toMatchObject([
    { user: `'=HYPERLINK("x")`, tool: "echo", decision: "allowed", outcome: "ok" },
  ]);
  const cef = await exported(admin, { format: "cef", kind: "call" });
  expect(cef).toMatch(/^CEF:0\|Callgate\|Callgate\|1\|call\.allowed\|call\.allowed\|1\|rt=\d+ [^\n]*\n$/);
  expect(cef).toContain(String.raw` suser=\=HYPERLINK("x") act=allowed `);
  expect(cef).toContain(String.raw` cs1Label=agent cs1=a|b\\c\nact\=allowed `);
  expect(await exported(admin, { user: "nobody" })).toBe("");
});

test("no text adds a cell, a line, a formula or a CEF field", async () => {
  const text = fc.string({ unit: fc.constantFrom(...'=+-@＝ \t\r\n\0\x1b",;|\\a'.split("")) });
  const event = (user): any => ({ seq: 1, at: "2030-01-01T00:00:00.000Z", kind: "change", action: "key.create", user });
  const fields = (line: string) => line.replaceAll(/\\./g, "").split("=").length;
  const property = fc.property(text, (user) => {
    const [csv, cef] = [csvLine(event(user)), cefLine(event(user), "acme")];
    expect(csv).toMatch(/^\P{Cc}*\r\n$/u);
    expect(cellsOf(csv)).toHaveLength(cellsOf(CSV_HEADER).length);
    expect(cellsOf(csv)[3]).not.toMatch(/(^|;)\s*[=+\-@＝]/);
    expect(cef).toMatch(/^\P{Cc}*\n$/u);
    expect(fields(cef)).toBe(fields(cefLine(event("alice"), "acme")));
  });
  await fc.assert(property, { seed: 6, numRuns: 500 });
});

test("an export goes through many pages, and breaks off visibly if D1 fails on the way", async () => {
  const { gateway, admin } = await supportDesk();
  const rows = 40_000;
  await gateway.d1(
    `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${rows})
     INSERT INTO events (tenant, at, seq, user, hash, body) SELECT ?1, ?2, i, 'bulk', '',
       json_object('seq', i, 'user', 'bulk', 'name', printf('%.600c', 'x')) FROM n`,
    await idOf(gateway, admin),
    "2021-01-01T00:00:00.000Z",
  );
  const lines = (await exported(admin, { user: "bulk" })).trimEnd().split("\n");
  expect(lines).toHaveLength(rows);
  expect(lines.every((line, index) => line.startsWith(`{"seq":${index + 1},`))).toBe(true);

  const url = `${gateway.url}/admin/tenants/${admin.name}/audit/export?user=bulk`;
  const unread = await fetch(url, { headers: { authorization: `Bearer ${gateway.token}` } });
  await gateway.fail({ d1: true });
  await expect(unread.text().finally(() => gateway.heal())).rejects.toThrow("terminated");
});
