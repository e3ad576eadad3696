import { expect, test } from "vitest";
import { payments } from "../connections/provider.ts";
import { startGateway, startUpstream, supportDesk, tool } from "../support/index.ts";
import { connectSdk1, connectSdk2 } from "../support/sdk.ts";
import { expectSound, PHONE, visit } from "./browser.ts";
import { consoleLink, userLink } from "./support.ts";

test("Remove stops an agent in the middle of a call, and the page says what is now true", async () => {
  const desk = await supportDesk();
  const { admin, upstream } = desk;
  const agent = await connectSdk1(admin.mcpUrl(), desk.agent.key);
  expect(await agent.call("desk__echo")).toSucceed();
  const page = await visit(await userLink(desk), { timezoneId: "Asia/Kolkata" });
  const running = agent.call("desk__hang");
  await expect.poll(() => upstream.calls.length).toBe(2);

  await page.use("button", "Remove desk");

  expect(await running).toBeRefused("revoked", { reached: "maybe" });
  const [{ at }] = (await admin.ok("GET", "/revocations")).revocations;
  const localTime = new Date(at).toLocaleTimeString("en-GB", { timeZone: "Asia/Kolkata" });
  await expect.poll(page.text).toContain(`${localTime}. 1 running call stopped. Nothing has been tried since.`);
  for (let tries = 0; tries < 3; tries++) expect(await agent.call("desk__close_ticket")).toBeRefused("revoked");
  await expect.poll(page.text).toContain("Your agent has tried 3 times since; none reached desk.");
  expect(upstream.calls).toHaveLength(2);
  await expectSound(page);

  await page.use("link", "Full receipt");
  expect(await page.text()).toMatch(
    /Last call allowed[^]*Access removed[^]*Stopped desk \/ hang([^]*?close_ticket and was refused){3}/,
  );
  await page.use("button", "Restore");
  expect(await agent.call("desk__echo")).toSucceed();
});

test("a tool's switch works from the keyboard, and keeps the focus", async () => {
  const desk = await supportDesk();
  const page = await visit(await userLink(desk), { ...PHONE, colorScheme: "dark" });
  expect(await desk.agent.call("desk__close_ticket")).toSucceed();
  const toggle = page.getByRole("switch", { name: "close_ticket" });

  await page.getByText("4 of 4 tools on").press("Enter");
  await Promise.all([page.waitForEvent("load"), toggle.press("Space")]);

  expect(await toggle.isChecked()).toBe(false);
  expect(await desk.agent.call("desk__close_ticket")).toBeRefused("revoked");
  expect(desk.upstream.calls).toHaveLength(1);
  await expectSound(page);
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Space")]);
  expect(await desk.agent.call("desk__close_ticket")).toSucceed();
});

test("an approval shows the exact arguments as text, and lets that one call through", async () => {
  const desk = await supportDesk({ config: { approvals: [{ server: "desk", tool: "close_ticket" }] } });
  const { agent, upstream } = desk;
  const args = { id: JSON.rawJSON("9007199254740993"), note: "<img src=x> report\u202Efdp.exe\u{E0041}" };
  const { denial } = await agent.call("desk__close_ticket", args);
  const page = await visit(await userLink(desk), PHONE);

  await page.use("link", "Review");

  expect(page.url()).toBe(denial.url);
  expect(await page.locator("pre").innerText()).toBe(
    `{\n  "id": 9007199254740993,\n  "note": "<img src=x> report\\u202efdp.exe\\udb40\\udc41"\n}`,
  );
  await expectSound(page);
  expect(upstream.calls).toHaveLength(0);

  await page.use("button", "Approve");

  expect(await agent.call("desk__close_ticket", args)).toSucceed();
  expect(await agent.call("desk__close_ticket", args)).toBeRefused("approval_required");
  expect(upstream.calls).toHaveLength(1);
});

test("the kill switch is two clicks from a tool, and shows first what it covers", async () => {
  const desk = await supportDesk();
  const { admin, upstream } = desk;
  const agent = await connectSdk2(admin.mcpUrl(), desk.agent.key);
  const page = await visit(await consoleLink(desk, { tenant: admin.name }));
  await page.use("link", "desk");
  const running = agent.call("desk__hang");
  await expect.poll(() => upstream.calls.length).toBe(1);
  await expectSound(page);

  await page.use("link", "Revoke desk hang");
  expect(await page.text()).toMatch(/Tools\s+desk\/hang\s+Callers\s+alice \(support-bot\)\s+Running calls\s+1/);
  expect(upstream.calls[0].aborted).toBe(false);
  await expectSound(page);
  await page.use("button", "Revoke now");

  expect(await running).toBeRefused("revoked", { reached: "maybe" });
  expect(await agent.call("desk__hang")).toBeRefused("revoked");
  expect(upstream.calls).toHaveLength(1);
  await expect
    .poll(page.text)
    .toMatch(/1 running call stopped\. One agent has tried once since[^]*Stale: still trying/);
  await expectSound(page);

  await page.setViewportSize(PHONE.viewport);
  await page.use("link", "Audit");
  await expectSound(page);
  expect(await agent.call("desk__echo")).toSucceed();
  await expect.poll(page.text).toMatch(/2 allowed\s+1 refused[^]*desk \/ echo/);
  await page.use("link", "support-bot");
  await page.use("button", "Revoke now");
  expect(await agent.call("desk__echo")).toBeRefused("revoked");
});

test("a first visit leads from a pasted token to an agent's first call", async () => {
  const gateway = await startGateway();
  const upstream = await startUpstream({ token: "upstream-secret", tools: [tool("echo")] });
  const page = await visit(`${gateway.url}/console`, { colorScheme: "dark" });
  await page.getByLabel("Admin token").fill(` ${gateway.token} `);
  await page.use("button", "Sign in");

  await page.getByLabel("Name").fill("acme");
  await page.use("button", "Make tenant");
  await expectSound(page);
  await page.getByLabel("Name").fill("desk");
  await page.getByLabel("URL").fill(upstream.url);
  await page.getByLabel("Bearer token").fill("upstream-secret");
  await page.use("button", "Add server");
  await page.use("link", "Make a key");
  await page.getByLabel("User").fill("alice");
  await page.use("button", "Make key");

  const { url, headers } = JSON.parse(await page.locator("pre").last().innerText()).mcpServers.callgate;
  const agent = await connectSdk1(url, headers.Authorization.replace("Bearer ", ""));
  expect(await agent.call("desk__echo")).toSucceed();
  expect(await page.evaluate("document.cookie")).toBe("");
});

test("Connect leads through the provider and back, and Remove says what became of the tokens", async () => {
  const shop = await payments();
  expect(await shop.agent.call("stripe__echo")).not.toSucceed();
  const page = await visit(await userLink(shop));

  await page.getByRole("button", { name: "Connect stripe" }).click();
  await page.getByRole("button", { name: "Remove stripe" }).waitFor();
  expect(await shop.agent.call("stripe__echo")).toSucceed();
  await page.use("button", "Remove stripe");

  await expect.poll(page.text).toContain("deleted here and revoked at their provider");
  expect(await shop.agent.call("stripe__echo")).toBeRefused("revoked");
  expect(shop.upstream.calls).toHaveLength(1);
  expect(page.faults).toEqual([]);
});
