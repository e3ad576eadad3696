import { expect, test } from "vitest";
import { supportDesk } from "../support/index.ts";
import { asAgent, asPerson } from "./support.ts";

async function deskWithPayroll() {
  const desk = await supportDesk();
  const { servers } = desk.config;
  await desk.admin.configure({
    servers: { ...servers, payroll: { url: `${servers.desk.url}/payroll` } },
    grants: [{ server: "desk" }, { server: "payroll", user: "bob" }],
  });
  return desk;
}

test("the audit does not tell an agent which of the servers that it guessed exist", async () => {
  const desk = await deskWithPayroll();
  for (const name of ["payroll__echo", "payrol__echo"]) await desk.agent.call(name);

  const [missing, hidden] = (await asAgent(desk, desk.agent.key).get("/audit?kind=call")).body.events;

  expect(hidden).toMatchObject({ server: "payroll", decision: "unknown_tool" });
  expect(Object.keys(hidden)).toEqual(Object.keys(missing));
});

test("a revocation whose receipt is withheld is not in the user's activity either", async () => {
  const desk = await deskWithPayroll();
  const who = { user: "alice", agent: "support-bot" };
  const shown = await desk.admin.revoke({ ...who, server: "desk" });
  await desk.admin.revoke({ ...who, server: "payroll" });

  for (const viewer of [await asPerson(desk), asAgent(desk, desk.agent.key)]) {
    const { body, text } = await viewer.get("/audit?action=revocation.create");
    expect(body.events).toMatchObject([{ revocation: shown.id }]);
    expect(text).not.toContain("payroll");
  }
});

test("an approval names no operator to a user, and no approver to an agent", async () => {
  const desk = await supportDesk({ config: { approvals: [{ server: "desk", approvers: { group: "finance" } }] } });
  const ask = async (args) => `/approvals/${(await desk.agent.call("desk__echo", args)).denial.approval}`;
  const [first, second] = [await ask({ n: 1 }), await ask({ n: 2 })];
  await desk.admin.ok("POST", `${first}/deny`);
  await (await asPerson(desk, "bob", { groups: ["finance"] })).send("POST", `${second}/approve`);
  const [alice, agent] = [await asPerson(desk), asAgent(desk, desk.agent.key)];

  expect((await alice.get(first)).body.decidedBy).toBe("operator");
  expect((await alice.get(second)).body.decidedBy).toBe("user:bob");
  expect((await agent.get(second)).body.decidedBy).toBe("approver");
  expect((await agent.get("/approvals")).text).not.toMatch(/bob|admin/);
});
