import { Hono } from "hono";
import { cors } from "hono/cors";
import { asProblem } from "../api/problems.ts";
import type { Env } from "../env.ts";
import { type Resource, RESOURCE_METADATA } from "../identity/resource.ts";
import { IDENTITY_LIMITS } from "../policy/limits.ts";
import { Problem } from "../policy/problem.ts";
import { readBytes } from "../upstream/body.ts";
import { pageRouter } from "../web/layout.tsx";
import { authorize } from "./authorize.ts";
import { register } from "./clients.ts";
import { resourceMetadata, serverMetadata } from "./metadata.ts";
import { beginLogin, finishLogin } from "./oidc.ts";
import { OAuthError } from "./parameters.ts";
import { openSession } from "./session.ts";
import { type LoginContext, requireLogin, resourceOf } from "./tenant.ts";
import { issueTokens, revokeToken } from "./token.ts";

async function bodyOf(c: LoginContext): Promise<string> {
  const bytes = await readBytes(c.req.raw, IDENTITY_LIMITS.clientBytes);
  if (!bytes) throw new Problem(413, `The request is over ${IDENTITY_LIMITS.clientBytes} bytes.`);
  return new TextDecoder().decode(bytes);
}

async function registerClient(c: LoginContext, { tenant }: Resource): Promise<Response> {
  await requireLogin(c, tenant);
  const text = await bodyOf(c);
  try {
    return c.json(register(JSON.parse(text)), 201);
  } catch (error) {
    const message = error instanceof Problem ? error.message : "The body is not JSON.";
    throw new OAuthError(
      message.startsWith("redirect_uris") ? "invalid_redirect_uri" : "invalid_client_metadata",
      message,
    );
  }
}

/** An outage must not read as a bad grant, on which a client throws its tokens away. */
function errorResponse(error: unknown, c: LoginContext): Response {
  if (error instanceof OAuthError) return c.json({ error: error.code, error_description: error.message }, 400);
  const { status, message } = asProblem(error);
  return c.json(
    { error: status < 500 ? "invalid_request" : "temporarily_unavailable", error_description: message },
    status,
  );
}

/** What programs call. No cookie counts here, so a page at any origin may. */
const endpoints = new Hono<{ Bindings: Env }>({ strict: false }).onError(errorResponse);

function endpoint(
  method: string,
  path: string,
  handle: (c: LoginContext, resource: Resource) => Promise<Response>,
): void {
  endpoints.on([method, "OPTIONS"], path, cors({ allowMethods: [method], maxAge: 3600 }), (c) => {
    c.header("cache-control", "no-store");
    return handle(c, resourceOf(c, c.req.param("tenant") ?? "", c.req.param("server")));
  });
}

endpoint("GET", `${RESOURCE_METADATA}/t/:tenant/mcp`, resourceMetadata);
endpoint("GET", `${RESOURCE_METADATA}/t/:tenant/servers/:server/mcp`, resourceMetadata);
endpoint("GET", "/.well-known/oauth-authorization-server/t/:tenant", serverMetadata);
endpoint("POST", "/t/:tenant/oauth/register", registerClient);
endpoint("POST", "/t/:tenant/oauth/token", async (c, resource) =>
  issueTokens(c, resource, new URLSearchParams(await bodyOf(c))),
);
endpoint("POST", "/t/:tenant/oauth/revoke", async (c, resource) =>
  revokeToken(c, resource, new URLSearchParams(await bodyOf(c))),
);

const pages = pageRouter();

pages.on(["GET", "POST"], "/t/:tenant/oauth/authorize", (c) => authorize(c, c.req.param("tenant")));
pages.get("/t/:tenant/login", async (c) => {
  const tenant = c.req.param("tenant");
  return beginLogin(c, tenant, await requireLogin(c, tenant), c.req.query("returnTo") ?? `/t/${tenant}/me`, true);
});
pages.get("/t/:tenant/login/callback", (c) => {
  const tenant = c.req.param("tenant");
  return finishLogin(c, tenant, (caller, login) => openSession(c, tenant, caller, login));
});

export const loginRoutes = new Hono<{ Bindings: Env }>().route("/", endpoints).route("/", pages);
