import { exportJWK, generateKeyPair } from "jose";
import Provider from "oidc-provider";
import { readText, serve, sharedGateway, supportDesk } from "../support/index.ts";
import { oauthClient } from "./oauth.ts";

export const ACCOUNTS = {
  alice: { email: "Alice@Example.com", email_verified: true, groups: ["support"], org: "acme" },
  bob: { email: "bob@example.com", email_verified: true, groups: [], org: "other" },
  unverified: { email: "ceo@example.com", email_verified: false },
  outsider: { email: "eve@notexample.com", email_verified: true },
};

const CLIENT_SECRET = "a secret + with/awkward:characters";
const FORM = `<!doctype html><title>Company sign-in</title><form method="post"><input name="login" aria-label="Account"><button>Sign in</button></form>`;
const key = generateKeyPair("RS256", { extractable: true }).then(({ privateKey }) => exportJWK(privateKey));

/** A real OpenID provider on loopback. Its sign-in page is ours, since the built-in one loads a font from the web. */
export async function startProvider(configuration = {}) {
  let refusesUserInfo = false;
  const server = await serve(async (request, response) => {
    if (request.url === "/me" && refusesUserInfo) return void response.writeHead(401).end();
    if (!request.url?.startsWith("/interaction/")) return provider.callback()(request, response);
    if (request.method === "GET") return response.writeHead(200, { "content-type": "text/html" }).end(FORM);
    const accountId = new URLSearchParams(await readText(request)).get("login");
    const { params } = await provider.interactionDetails(request, response);
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope ?? "openid");
    if (params.resource) grant.addResourceScope(params.resource, params.scope);
    const result = { login: { accountId }, consent: { grantId: await grant.save() } };
    return provider.interactionFinished(request, response, result);
  });
  const provider = new Provider(server.origin, {
    jwks: { keys: [await key] },
    cookies: { keys: ["test"] },
    claims: { email: ["email", "email_verified"], profile: ["groups", "org"] },
    findAccount: (_context, sub) => ({ accountId: sub, claims: () => ({ sub, ...ACCOUNTS[sub] }) }),
    renderError: (context, out) => void (context.body = out),
    ttl: { AccessToken: 600, IdToken: 600, Grant: 600, Interaction: 600, Session: 600 },
    ...configuration,
    features: { devInteractions: { enabled: false }, ...configuration["features"] },
  });
  return { ...server, issuer: server.origin, refuseUserInfo: () => (refusesUserInfo = true) };
}

/** The support desk, with Callgate as its authorization server and a provider behind that. */
export async function deskWithLogin(settings = {}, extra = {}) {
  const desk = await supportDesk({ gateway: await sharedGateway(), config: extra });
  const issuer = `${desk.gateway.url}/t/${desk.admin.name}`;
  const client = { client_id: "callgate", client_secret: CLIENT_SECRET, redirect_uris: [`${issuer}/login/callback`] };
  const provider = await startProvider({ clients: [client] });
  const allow = { domains: ["example.com"] };
  const login = { issuer: provider.issuer, clientId: "callgate", secret: "login", allow, ...settings };
  const config = { ...desk.config, login };
  // With the line break that a secret read from a file ends in.
  await desk.admin.secret("login", `${CLIENT_SECRET}\n`);
  await desk.admin.configure(config);
  return { ...desk, config, login, issuer, provider, client: await oauthClient(issuer) };
}
