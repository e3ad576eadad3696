import { expect, test } from "vitest";
import { supportDesk } from "./index.ts";

// A fault that was not really injected would let the tests of the promises pass without showing anything.

test("a fault holds for the chosen isolate and tenant only, until it is healed", async () => {
  const [broken, spared] = [await supportDesk(), await supportDesk()];
  const { gateway, admin, agent } = broken;

  await gateway.fail({ objects: "throw", tenants: [admin.name], isolate: 0 });
  expect(await agent.call("desk__echo")).toBeRefused("authority_unavailable");
  expect(await agent.call("desk__echo", {}, { url: admin.mcpUrl({ isolate: 1 }) })).toSucceed();
  expect(await spared.agent.call("desk__echo")).toSucceed();

  await gateway.heal();
  expect(await agent.call("desk__echo")).toSucceed();
});

test("D1 can be taken down for the gateway while the test still reads it", async () => {
  const { gateway, admin } = await supportDesk();

  await gateway.fail({ d1: true });
  expect(await admin.request("GET", "/audit")).toMatchObject({ status: 503 });
  expect(await gateway.d1("SELECT name FROM d1_migrations")).not.toHaveLength(0);

  await gateway.heal();
  expect(await admin.audit()).not.toHaveLength(0);
});

test("a restart is a new process on the same state and ports", async () => {
  const { gateway, admin, agent } = await supportDesk();
  const { pid } = gateway;

  await gateway.restart();

  expect(gateway.pid).not.toBe(pid);
  expect(() => process.kill(pid, 0)).toThrow("ESRCH");
  expect(await agent.call("desk__echo")).toSucceed();
  expect((await gateway.usage(admin.name)).objectRequests).toBeGreaterThan(0);
});
