import Provider from "oidc-provider";
import { expect, test } from "vitest";
import { openPage } from "../support/browser.ts";
import { denialOf, serve, sharedGateway } from "../support/index.ts";
import { startProtected } from "./provider.ts";

/** npm's oidc-provider, with registration, resource indicators, rotating refresh tokens and revocation. */
async function startOpenIdProvider() {
  const requests: string[] = [];
  const { origin } = await serve(async (request, response) => {
    requests.push(request.url!);
    if (!request.url!.startsWith("/interaction/")) return oidc.callback()(request, response);
    if (request.method === "GET") {
      return response.setHeader("content-type", "text/html").end("<form method=post><button>Allow</button></form>");
    }
    const { params } = await oidc.interactionDetails(request, response);
    const grant = new oidc.Grant({ accountId: "alice", clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    grant.addResourceScope(params.resource, "payments");
    const result = { login: { accountId: "alice" }, consent: { grantId: await grant.save() } };
    await oidc.interactionFinished(request, response, result);
  });
  const oidc = new Provider(origin, {
    scopes: ["openid", "offline_access", "payments"],
    rotateRefreshToken: true,
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: { getResourceServerInfo: (_, audience) => ({ scope: "payments", audience }) },
    },
  });
  return { origin, oidc, requests };
}

test("in a browser, against a real provider: connect, use, refresh, Remove, and connect again", async () => {
  const { origin, oidc, requests } = await startOpenIdProvider();
  const isValid = async (token: string) => token && (await oidc.AccessToken.find(token))?.aud === upstream.url;
  const upstream = await startProtected(origin, isValid, { stateful: true });
  const platform = await serve(async ({ url }, response) => {
    if (url !== "/stripe") return response.setHeader("content-type", "text/html").end("<a href=/stripe>Stripe</a>");
    const link = await admin.ok("POST", "/users/alice/connections/stripe", { returnTo });
    return response.writeHead(303, { location: link.url }).end();
  });
  const admin = (await sharedGateway()).tenant();
  const stripe = { url: upstream.url, auth: { type: "oauth" } };
  await admin.configure({ servers: { stripe }, grants: [{ server: "stripe" }] });
  const agent = await admin.agent({}, { era: "legacy" });
  const { url: agentsLink } = denialOf(await agent.call("stripe__connect"));
  const lastToken = () => upstream.calls.at(-1)!.headers.authorization!.slice(7);

  const page = await openPage();
  const returnTo = `${platform.origin}/integrations`;
  await page.goto(returnTo);
  await page.getByRole("link", { name: "Stripe" }).click();
  await page.getByRole("button", { name: "Allow" }).click();
  await page.waitForURL(returnTo);
  expect(await agent.call("stripe__echo")).toSucceed();

  await (await oidc.AccessToken.find(lastToken())).destroy();
  expect(await agent.call("stripe__echo")).toSucceed();
  expect(await isValid(lastToken())).toBe(true);

  expect(await admin.ok("DELETE", "/users/alice/connections/stripe")).toMatchObject({ provider: "revoked" });
  const heard = [upstream.requests.length, requests.length];
  expect(await isValid(lastToken())).toBe(false);
  expect(await agent.call("stripe__echo")).toBeRefused("revoked");
  expect(await agent.toolNames()).toEqual([]);
  await page.goto(agentsLink);
  await page.getByText("You removed this server").waitFor();
  expect([upstream.requests.length, requests.length]).toEqual(heard);

  await page.getByRole("button", { name: "Connect" }).click();
  await page.getByRole("button", { name: "Allow" }).click();
  await page.waitForURL(`**/t/${admin.name}/me`);
  expect(await agent.call("stripe__echo")).toSucceed();
});
