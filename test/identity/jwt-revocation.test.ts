import { expect, test } from "vitest";
import { connectAgent } from "../support/index.ts";
import { deskWithIssuer, seconds } from "./issuer.ts";
import { visitor } from "./oauth.ts";

test.for([
  { name: "a user", target: { user: "alice" } },
  { name: "a verified email address", target: { user: "ALICE@example.com" } },
  { name: "a group", target: { group: "night" } },
  { name: "an agent", target: { agent: "bot" } },
  { name: "a scope", target: { scope: "write" } },
  { name: "older tokens", target: { all: true, issuedBefore: new Date(Date.now() - 60_000).toISOString() } },
])("revoking $name cuts the running call and stops the next, and spares others", async ({ target }) => {
  const grants = ["write", "admin"].map((scope) => ({ server: "desk", scope }));
  const { mint, call, admin, upstream } = await deskWithIssuer({}, { grants });
  const email = "Alice@Example.com";
  const token = await mint({
    email,
    email_verified: true,
    groups: ["night"],
    azp: "bot",
    scope: "write",
    iat: seconds(-900),
  });
  const others = await mint({ sub: "bob", email, scope: "write admin" });
  expect(await call(token)).toSucceed();
  const running = call(token, { tool: "hang" });
  await expect.poll(() => upstream.calls).toHaveLength(2);

  await admin.revoke(target);

  expect(await running).toBeRefused("revoked", { reached: "maybe" });
  expect(await call(token)).toBeRefused("revoked", { reached: "no" });
  expect(upstream.calls).toHaveLength(2);
  expect(await call(others)).toSucceed();
});

test("removing an issuer cuts its running calls, and advertising a scope does not", async () => {
  const { mint, call, issuer, setIssuers, upstream } = await deskWithIssuer();
  const token = await mint();
  const running = call(token, { tool: "hang" });
  await expect.poll(() => upstream.calls).toHaveLength(1);
  expect((await setIssuers({ ...issuer, scopes: ["read"] })).inFlight).toEqual({ finished: 0, cut: 0, unconfirmed: 0 });

  await setIssuers();

  expect(await running).toBeRefused("revoked", { reached: "maybe" });
  await expect.poll(() => upstream.calls[0].aborted).toBe(true);
  expect((await call(token)).status).toBe(401);
  expect(upstream.calls).toHaveLength(1);
});

test("a remembered token stops at its expiry, which does not cut a call that is running", async () => {
  const { mint, call, upstream, admin } = await deskWithIssuer();
  expect(await call(mint())).toSucceed();
  const token = await mint({ exp: seconds(4) });
  const running = call(token, { tool: "hang" });
  await expect.poll(() => upstream.calls).toHaveLength(2);
  await expect.poll(async () => (await call(token)).status, { interval: 250 }).toBe(401);
  await admin.key();
  upstream.release();
  expect(await running).toSucceed();
});

test("a link opens no session for a user who is revoked by an email address that was learnt later", async () => {
  const { mint, admin } = await deskWithIssuer();
  const open = async () => visitor().step((await admin.ok("POST", "/users/alice/links")).url);
  expect((await open()).status).toBe(303);
  await admin.revoke({ user: "alice@example.com", force: true });
  const agent = await connectAgent(admin.mcpUrl(), await mint({ email: "alice@example.com", email_verified: true }));
  expect(await agent.toolNames()).toEqual([]);
  expect((await open()).status).toBe(403);
});
