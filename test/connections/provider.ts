import { createHash, randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import { expect } from "vitest";
import { readText, sendJson, serve, sharedGateway, startUpstream, type Gateway } from "../support/index.ts";
import type { UpstreamOptions } from "../support/upstream.ts";

type Logged = { path: string; form: Record<string, string>; authorization?: string };
type Grant = { account: string; resource?: string; scope?: string };

export const RETURN_TO = "https://platform.example/integrations?tab=payments";

/** A strict OAuth provider whose refresh tokens are single-use, and which logs every request. */
export async function startProvider() {
  const codes = new Map<string, Record<string, string>>();
  const server = await serve(async (request, response) => {
    const url = new URL(request.url!, server.origin);
    const text = await readText(request);
    const isJson = request.headers["content-type"]?.includes("json");
    const form = isJson ? JSON.parse(text) : Object.fromEntries(text ? new URLSearchParams(text) : url.searchParams);
    const logged = { path: url.pathname, form, authorization: request.headers.authorization };
    provider.requests.push(logged);
    if ((await provider.before?.(logged, response)) === true) return;
    const route = routes[url.pathname];
    if (route) route(form, response);
    else sendJson(response, {}, 404);
  });
  const { origin } = server;

  const provider = {
    ...server,
    requests: [] as Logged[],
    access: new Map<string, Grant>(),
    refresh: new Map<string, Grant>(),
    /** Who is signed in at the provider. */
    account: "alice-at-stripe",
    /** Whether revoking one token ends every other as well, as it does where consents add up to one grant. */
    sharesGrant: false,
    metadata: {
      issuer: origin,
      authorization_endpoint: `${origin}/authorize`,
      token_endpoint: `${origin}/token`,
      revocation_endpoint: `${origin}/revoke`,
      registration_endpoint: `${origin}/register`,
      code_challenge_methods_supported: ["S256"],
      token_endpoint_auth_methods_supported: ["client_secret_basic"],
      authorization_response_iss_parameter_supported: true,
    } as Record<string, unknown>,
    /** Laid over each token answer. */
    answer: {} as Record<string, unknown>,
    /** Runs first. It returns true if it has answered. */
    before: undefined as undefined | ((request: Logged, response: ServerResponse) => unknown),
    grants: (type: string) => provider.requests.filter(({ form }) => form.grant_type?.endsWith(type)),
    at: (path: string) => provider.requests.filter((request) => request.path === path),
    /** Keeps requests of this grant type waiting until the returned function is called. */
    hold(type: string) {
      const { promise, resolve } = Promise.withResolvers<void>();
      provider.before = ({ form }) => (form.grant_type?.endsWith(type) ? promise : undefined);
      return resolve;
    },
  };

  function issue(response: ServerResponse, grant: Grant, withRefresh: boolean) {
    const body = {
      access_token: `at-${randomUUID()}`,
      refresh_token: withRefresh ? `rt-${randomUUID()}` : undefined,
      token_type: "Bearer",
      expires_in: 3600,
      scope: grant.scope,
      ...provider.answer,
    };
    provider.access.set(body.access_token, grant);
    if (body.refresh_token) provider.refresh.set(body.refresh_token, grant);
    sendJson(response, body);
  }

  const routes: Record<string, (form: Record<string, string>, response: ServerResponse) => unknown> = {
    "/.well-known/oauth-authorization-server": (_, response) => sendJson(response, provider.metadata),
    "/register": (_, response) => sendJson(response, { client_id: randomUUID(), client_secret: "dcr-secret" }, 201),
    "/authorize": (form, response) => {
      const code = randomUUID();
      codes.set(code, { ...form, account: provider.account });
      const query = new URLSearchParams({ code, state: form.state, iss: origin });
      response.writeHead(302, { location: `${form.redirect_uri}?${query.toString()}` }).end();
    },
    "/token": (form, response) => {
      const { grant_type: type, resource, scope } = form;
      if (type === "client_credentials") return issue(response, { account: "machine", resource, scope }, false);
      if (type.endsWith("token-exchange")) return issue(response, { account: form.subject_token, resource }, false);
      const asked = codes.get(form.code);
      const challenge = createHash("sha256").update(`${form.code_verifier}`).digest("base64url");
      const isProven = asked?.code_challenge === challenge && asked.redirect_uri === form.redirect_uri;
      const grant = isProven ? (asked as Grant) : provider.refresh.get(form.refresh_token);
      codes.delete(form.code);
      provider.refresh.delete(form.refresh_token);
      if (grant && grant.resource === resource) return issue(response, grant, true);
      sendJson(response, { error: "invalid_grant" }, 400);
    },
    "/revoke": ({ token }, response) => {
      for (const tokens of [provider.access, provider.refresh]) {
        if (provider.sharesGrant) tokens.clear();
        else tokens.delete(token);
      }
      response.end();
    },
  };
  return provider;
}

/** An upstream that names its provider as RFC 9728 says, and takes only the tokens that `isValid` accepts. */
export async function startProtected(issuer: string, isValid: (token: string) => unknown, options?: UpstreamOptions) {
  const upstream = await startUpstream(options);
  const metadata = { resource: upstream.url, authorization_servers: [issuer], scopes_supported: ["payments"] };
  upstream.intercept("*", async ({ path, headers }, response) => {
    if (path === "/metadata") return sendJson(response, metadata);
    if (await isValid(headers.authorization?.replace("Bearer ", "") ?? "")) return false;
    response.writeHead(401, { "www-authenticate": `Bearer resource_metadata="${upstream.origin}/metadata"` }).end();
  });
  return Object.assign(upstream, { metadata });
}

/** Keeps cookies and follows redirects, but never off loopback: it stops there, or wherever `until` says. */
export function plainBrowser() {
  const cookies = new Map<string, string>();
  async function visit(url: string, { method = "GET", until = "", headers = {} } = {}) {
    if (new URL(url).hostname !== "127.0.0.1" || (until && url.includes(until))) return { url, status: 0, text: "" };
    const cookie = [...cookies.values()].join("; ");
    const response = await fetch(url, { method, redirect: "manual", headers: { cookie, ...headers } });
    for (const line of response.headers.getSetCookie()) cookies.set(line.split("=")[0], line.split(";")[0]);
    const next = response.headers.get("location") ?? response.headers.get("refresh")?.replace("0; url=", "");
    const text = await response.text();
    return next ? visit(new URL(next, url).href, { until }) : { url, status: response.status, text };
  }
  const submit = (url: string, how = {}) =>
    visit(url, { method: "POST", headers: { origin: new URL(url).origin }, ...how });
  return { visit, submit };
}

/** A tenant with one server, "stripe", that each user connects, and alice's agent. */
export async function payments(options: { gateway?: Gateway; auth?: object; upstream?: UpstreamOptions } = {}) {
  const gateway = options.gateway ?? (await sharedGateway());
  const provider = await startProvider();
  const upstream = await startProtected(provider.origin, (token) => provider.access.has(token), options.upstream);
  const admin = gateway.tenant();
  const stripe = { url: upstream.url, auth: { type: "oauth", ...options.auth } };
  const config = { servers: { stripe }, grants: [{ server: "stripe" }] };
  await admin.configure(config);
  const agent = await admin.agent();
  const link = async (user = "alice") =>
    (await admin.ok("POST", `/users/${user}/connections/stripe`, { returnTo: RETURN_TO })).url as string;

  return {
    gateway,
    provider,
    upstream,
    admin,
    agent,
    config,
    link,
    connect: async (user = "alice") =>
      expect(await plainBrowser().visit(await link(user))).toMatchObject({ url: RETURN_TO }),
    remove: (user = "alice") => admin.ok("DELETE", `/users/${user}/connections/stripe`),
    connection: async (user = "alice") => (await admin.ok("GET", `/users/${user}/connections`)).connections[0],
    /** A browser that is signed in as the user. */
    browserOf: async (user: string) => {
      const browser = plainBrowser();
      await browser.visit((await admin.ok("POST", `/users/${user}/links`)).url);
      return browser;
    },
  };
}
