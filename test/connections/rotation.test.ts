import { expect, test } from "vitest";
import { startGateway, supportDesk } from "../support/index.ts";
import { payments, plainBrowser, RETURN_TO } from "./provider.ts";

const OLD = "o".repeat(40);
const NEW = "n".repeat(40);

test("after a rotation the old key can go, and nothing that was stored is lost", async () => {
  const gateway = await startGateway({ vars: { CALLGATE_ENCRYPTION_KEY: OLD } });
  const useKeys = (keys: string) => gateway.restart({ vars: { CALLGATE_ENCRYPTION_KEY: keys } });
  const desk = await supportDesk({ gateway, upstream: { token: "desk-key" } });
  const shared = { url: desk.upstream.url, auth: { type: "bearer", secret: "shared" } };
  await gateway.request("PUT", "/admin/templates/base", { servers: { desk: shared }, grants: [{ server: "desk" }] });
  await gateway.request("PUT", "/admin/templates/base/secrets/shared", { value: "desk-key" });
  async function callFromTemplate(tenant = gateway.tenant()) {
    await tenant.configure({ extends: "base" });
    return (await tenant.agent()).call("desk__echo");
  }
  const early = gateway.tenant();
  expect(await callFromTemplate(early)).toSucceed();
  const { admin, agent, provider, connect, link, remove } = await payments({ gateway });
  await connect();
  await connect("bob");
  provider.before = ({ path }, response) => path === "/revoke" && !!response.writeHead(503).end();
  const receipt = await remove("bob");
  const browser = plainBrowser();
  const { url: callback } = await browser.visit(await link("carol"), { until: "/connect/callback?" });

  await useKeys(`${NEW}, ${OLD}`);
  expect(await agent.call("stripe__echo")).toSucceed();
  await expect.poll(async () => (await gateway.request("POST", "/admin/reencrypt")).status).toBe(200);

  await useKeys(OLD);
  expect(await desk.agent.call("desk__echo")).toBeRefused("upstream_rejected");
  expect(await agent.call("stripe__echo")).toBeRefused("connection_required");

  await useKeys(NEW);
  provider.before = undefined;
  provider.access.clear();
  expect(await desk.agent.call("desk__echo")).toSucceed();
  expect(await agent.call("stripe__echo")).toSucceed();
  expect(await (await early.agent()).call("desk__echo")).toSucceed();
  expect(await callFromTemplate()).toSucceed();
  expect((await browser.visit(callback)).url).toBe(RETURN_TO);
  await connect("dave");
  expect(provider.at("/register")).toHaveLength(1);
  expect(receipt.provider).toBe("pending");
  expect((await remove("bob")).provider).toBe("revoked");
  expect((await admin.receipt(receipt.id)).provider).toBe("revoked");
});
