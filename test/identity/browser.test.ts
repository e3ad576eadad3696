import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import * as v2 from "@modelcontextprotocol/client";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { expect, test } from "vitest";
import { openPage } from "../support/browser.ts";
import { onStop, scratchFolder, serve, supportDesk } from "../support/index.ts";
import { post } from "./oauth.ts";
import { deskWithLogin, startProvider } from "./provider.ts";

const INFO = { name: "sdk-agent", version: "1.0.0" };

const SDKS = [
  {
    sdk: "1.x",
    Unauthorized: UnauthorizedError,
    client: (): any => new Client(INFO),
    transport: (url, authProvider): any => new StreamableHTTPClientTransport(new URL(url), { authProvider }),
    finish: (transport, answer) => transport.finishAuth(answer.get("code")),
  },
  {
    sdk: "2.x",
    Unauthorized: v2.UnauthorizedError,
    client: (): any => new v2.Client(INFO, { versionNegotiation: { mode: "auto" } }),
    transport: (url, authProvider): any => new v2.StreamableHTTPClientTransport(new URL(url), { authProvider }),
    finish: (transport, answer) => transport.finishAuth(answer),
  },
];

/** What an application gives an SDK: somewhere to keep things, and a callback on loopback. */
async function application() {
  const home = await serve((_request, response) => response.end("Signed in"));
  // Like many real callbacks, it sends the browser on to another origin.
  const callback = await serve(({ url }, response) => response.writeHead(302, { location: home.origin + url }).end());
  const redirectUrl = `${callback.origin}/callback`;
  const kept: Record<string, any> = {};
  const authProvider = {
    redirectUrl,
    clientMetadata: { client_name: "Desk App", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
    state: () => "state-1",
    clientInformation: () => kept.client,
    saveClientInformation: (value) => void (kept.client = value),
    tokens: () => kept.tokens,
    saveTokens: (value) => void (kept.tokens = value),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (value) => void (kept.verifier = value),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: (value) => void (kept.discovery = value),
    redirectToAuthorization: (url) => void (kept.url = url.href),
  };
  return { kept, authProvider, home: home.origin };
}

async function signInAsAlice(url: string) {
  const page = await openPage();
  await page.goto(url);
  await page.getByLabel("Account").fill("alice");
  await page.getByRole("button", { name: "Sign in" }).click();
  return page;
}

async function connectByOAuth(sdk: (typeof SDKS)[number], url: string, consent: (page) => Promise<void>) {
  const { kept, authProvider, home } = await application();
  const first = sdk.transport(url, authProvider);
  await expect(sdk.client().connect(first)).rejects.toBeInstanceOf(sdk.Unauthorized);
  const page = await signInAsAlice(kept.url);
  await consent(page);
  await page.waitForURL(`${home}/**`);
  await sdk.finish(first, new URL(page.url()).searchParams);
  const client = sdk.client();
  await client.connect(sdk.transport(url, authProvider));
  onStop(() => client.close());
  return { client, kept, page };
}

test.for(SDKS)("SDK $sdk goes from a 401 to a tool call through Callgate's own sign-in", async (sdk) => {
  const grants = [{ server: "desk", group: "support", scope: "desk" }];
  const { admin, upstream, issuer } = await deskWithLogin({ scopes: ["desk"] }, { grants });

  const { client, kept, page } = await connectByOAuth(sdk, admin.mcpUrl(), async (consent) => {
    await consent.getByRole("heading", { name: "Allow Desk App to use your tools?" }).waitFor();
    expect(await consent.locator("dl").innerText()).toContain("alice@example.com");
    expect(upstream.requests).toEqual([]);
    await consent.getByRole("button", { name: "Allow" }).click();
  });

  expect(await client.callTool({ name: "desk__close_ticket" })).toSucceed();
  expect(await admin.audit({ kind: "call" })).toMatchObject([{ user: "alice", agent: kept.client.client_id }]);

  const { refresh_token: spent } = kept.tokens;
  kept.tokens = { ...kept.tokens, access_token: "cga_stale" };
  expect(await client.callTool({ name: "desk__close_ticket" })).toSucceed();
  expect(kept.tokens.refresh_token).not.toBe(spent);

  expect((await page.goto(`${issuer}/me`))?.status()).toBe(200);
  expect(page.url()).toBe(`${issuer}/me`);

  await admin.revoke({ agent: kept.client.client_id });
  expect(await client.callTool({ name: "desk__close_ticket" })).toBeRefused("revoked");
  expect(upstream.calls).toHaveLength(2);
});

test.for(SDKS)("SDK $sdk goes from a 401 to a tool call with a JWT from the tenant's issuer", async (sdk) => {
  const getResourceServerInfo = (_context, audience) => ({ audience, scope: "desk", accessTokenFormat: "jwt" });
  const features = { registration: { enabled: true }, resourceIndicators: { enabled: true, getResourceServerInfo } };
  const { issuer } = await startProvider({ features, scopes: ["openid", "offline_access", "desk"] });
  const config = { issuers: [{ issuer, scopes: ["desk"] }], grants: [{ server: "desk", scope: "desk" }] };
  const { admin, upstream } = await supportDesk({ config });

  const { client, kept } = await connectByOAuth(sdk, admin.mcpUrl({ server: "desk" }), async () => {});

  expect(await client.callTool({ name: "close_ticket" })).toSucceed();
  expect(await admin.audit({ kind: "call" })).toMatchObject([{ user: "alice", agent: kept.client.client_id }]);
  expect(JSON.stringify(upstream.requests)).not.toContain(kept.tokens.access_token);
});

test("the authorization suite of the MCP conformance tests passes", async () => {
  const { admin, issuer } = await deskWithLogin();
  const registration = JSON.stringify({ redirect_uris: ["http://127.0.0.1/callback"] });
  const { client_id: clientId } = (await post(`${issuer}/oauth/register`, registration)).body;
  const free = await serve(() => {});
  await free.stop();

  const output = scratchFolder();
  const program = new URL("dist/index.js", import.meta.resolve("@modelcontextprotocol/conformance/package.json"));
  const options = {
    url: issuer,
    "client-id": clientId,
    resource: admin.mcpUrl(),
    port: new URL(free.origin).port,
    "output-dir": output,
  };
  const args = Object.entries(options).map(([name, value]) => `--${name}=${value}`);
  const suite = execFile(process.execPath, [fileURLToPath(program), "authorization", ...args]);
  onStop(() => suite.kill());
  let printed = "";
  suite.stdout!.on("data", (chunk) => (printed += chunk));
  await expect.poll(() => printed).toContain("Waiting");
  const page = await signInAsAlice(/http\S+\/oauth\/authorize\S+/.exec(printed)![0]);
  await page.getByRole("button", { name: "Allow" }).click();
  await page.getByText("You can close this page").waitFor();
  await page.context().close();
  await expect.poll(() => suite.exitCode).toBe(0);

  const checks = readdirSync(output).flatMap((each) =>
    JSON.parse(readFileSync(join(output, each, "checks.json"), "utf8")),
  );
  expect(Object.fromEntries(checks.map(({ id, status }) => [id, status]))).toEqual({
    "authorization-server-metadata": "SUCCESS",
    "authorization-server-metadata-cimd": "SUCCESS",
    "authorization-code-grant": "SUCCESS",
  });
});
