import { seal, unseal } from "../identity/seal.ts";
import { openSession, personOf, sessionToken, signIn } from "../login/session.ts";
import { ifTenantExists, type LoginContext } from "../login/tenant.ts";
import { serverNameField, TENANT_NAME } from "../policy/fields.ts";
import { CONNECTION_TIMES } from "../policy/limits.ts";
import { Problem } from "../policy/problem.ts";
import type { Intent } from "../tenant/connections/connect-flow.ts";
import { tenantOf } from "../tenant/remote.ts";
import { CALLBACK_PATH, clientDocumentUrl, clientMetadata } from "../upstream/oauth/authorize.ts";
import { requireSameOrigin } from "../web/forms.ts";
import { errorPage, messagePage, pageRouter } from "../web/layout.tsx";
import { confirmPage } from "./connect-page.tsx";

/** What an operator's link leaves in the URL once it is spent. It is sealed, so that `returnTo` cannot be forged. */
interface Invitation {
  version?: string;
  returnTo?: string;
  at: number;
  isFromPlatform: boolean;
}

const CONNECT_PATH = "/t/:tenant/me/connections/:server/connect";
/** An invitation stands in for the click only this soon after its link was opened. */
const STRAIGHT_ON_MS = 30_000;

export const connectRoutes = pageRouter();

function originOf(c: LoginContext): string {
  return new URL(c.req.url).origin;
}

function home(tenant: string): string {
  return `/t/${tenant}/me`;
}

/** These URLs hold links, codes and states, which no cache and no next site may see. */
function leave(c: LoginContext, url: string): Response {
  c.header("cache-control", "no-store");
  c.header("referrer-policy", "no-referrer");
  return c.redirect(new URL(url, c.req.url).href, 303);
}

/** Browsers hold every redirect after a form's post to `form-action`, and another site may redirect anywhere. */
function leaveForm(c: LoginContext, tenant: string, url: string): Response | Promise<Response> {
  const { href, host, origin } = new URL(url, c.req.url);
  if (origin === originOf(c)) return leave(c, href);
  c.header("refresh", `0; url=${href}`);
  const link = { label: "Continue", href };
  return messagePage(c, { title: "One moment", text: `Taking you to ${host}.`, context: tenant, link });
}

function intentOf(c: LoginContext, tenant: string, user: string, server: string): Intent & { isFresh: boolean } {
  const { for: addressee, version, invitation: sealed = "" } = c.req.query();
  const session = sessionToken(c, tenant) ?? "";
  const invitation = unseal<Invitation>(c.env, ["invitation", tenant, user, server], sealed);
  const age = Date.now() - (invitation?.at ?? 0);
  if (sealed === "") return { session, server, version, addressee, isFresh: false };
  if (age > CONNECTION_TIMES.flow) throw new Problem(410, "This link has expired. Go back and start again.");
  return {
    ...invitation,
    session,
    server,
    isInvited: true,
    isFresh: invitation?.isFromPlatform === true && age < STRAIGHT_ON_MS,
  };
}

/**
 * A user can pass their own link to somebody else, whose provider may approve without asking. That account would
 * then be the sender's. So a browser goes straight on only if it comes from the site that it is to return to.
 */
function isFromPlatform(c: LoginContext, returnTo: string = ""): boolean {
  if (c.req.header("sec-fetch-site") === undefined) return true;
  const from = URL.parse(c.req.header("referer") ?? "");
  return from !== null && from.origin === URL.parse(returnTo)?.origin;
}

function notSignedIn(): Problem {
  return new Problem(401, "Open this from the application that you use your agent in, which signs you in here.");
}

// It is the same for a tenant or server that does not exist, so that it gives no names away.
connectRoutes.get("/connect/:tenant/:server/client.json", (c) => {
  const role = { origin: originOf(c), ...c.req.param() };
  if (!TENANT_NAME.test(role.tenant) || !serverNameField.safeParse(role.server).success) return c.notFound();
  return c.json({ client_id: clientDocumentUrl(role), ...clientMetadata(role) });
});

connectRoutes.get("/t/:tenant/me/open", async (c) => {
  // Hono answers HEAD from here too, and a link checker must not spend the link.
  if (c.req.method === "HEAD") return c.body(null);
  const tenant = c.req.param("tenant");
  const link = await ifTenantExists(tenantOf(c.env, tenant).spendLink(c.req.query("link") ?? ""));
  if (!link) throw new Problem(410, "This link has been used or has expired. Go back and ask for a new one.");
  const { user, email, groups = [], server, version, returnTo } = link;
  await openSession(c, tenant, { user, email, groups, scopes: [] });
  if (server === undefined) return leave(c, home(tenant));
  const invitation: Invitation = { version, returnTo, at: Date.now(), isFromPlatform: isFromPlatform(c, returnTo) };
  const sealed = seal(c.env, ["invitation", tenant, user, server], invitation);
  return leave(c, `${home(tenant)}/connections/${server}/connect?invitation=${sealed}`);
});

connectRoutes.get(CONNECT_PATH, async (c) => {
  const { tenant, server } = c.req.param();
  const person = await personOf(c, tenant);
  if (!person) {
    const { pathname, search } = new URL(c.req.url);
    return (await signIn(c, tenant, pathname + search)) ?? errorPage(c, notSignedIn());
  }
  const remote = tenantOf(c.env, tenant);
  const intent = intentOf(c, tenant, person.user, server);
  const back = intent.returnTo ?? home(tenant);
  try {
    const offer = await remote.describeConnect(intent);
    if (!offer.isOAuth && !offer.isRemoved) return leave(c, back);
    if (offer.isOAuth && intent.isFresh) return leave(c, (await remote.beginConnect(intent, originOf(c))) ?? back);
    return await confirmPage(c, { tenant, user: person.user, server, offer, back });
  } catch (error) {
    return errorPage(c, error, { label: "Go back", href: back });
  }
});

connectRoutes.post(CONNECT_PATH, async (c) => {
  requireSameOrigin(c.req.raw);
  const { tenant, server } = c.req.param();
  const person = await personOf(c, tenant);
  if (!person) throw notSignedIn();
  const intent = intentOf(c, tenant, person.user, server);
  const back = intent.returnTo ?? home(tenant);
  try {
    return await leaveForm(c, tenant, (await tenantOf(c.env, tenant).beginConnect(intent, originOf(c))) ?? back);
  } catch (error) {
    return errorPage(c, error, { label: "Go back", href: back });
  }
});

connectRoutes.get(CALLBACK_PATH, async (c) => {
  const [tenant = ""] = (c.req.query("state") ?? "").split(".", 1);
  if (!TENANT_NAME.test(tenant)) throw new Problem(400, "This address is only for coming back from an OAuth provider.");
  const session = sessionToken(c, tenant);
  const finishing = session && tenantOf(c.env, tenant).finishConnect(session, new URL(c.req.url).search);
  const finished = finishing && (await ifTenantExists(finishing));
  if (!finished) throw new Problem(403, "Finish connecting in the browser that you began in. Nothing was connected.");

  const { server, returnTo, outcome, problem = "" } = finished;
  const back = new URL(returnTo ?? home(tenant), c.req.url);
  if (outcome !== "connected" && returnTo !== undefined) {
    back.searchParams.set("error", outcome === "declined" ? "access_denied" : "connection_failed");
  }
  if (outcome !== "failed") return leave(c, back.href);
  const link = { label: "Go back", href: back.href };
  return messagePage(c, { title: `${server} was not connected`, text: problem, status: 400, context: tenant, link });
});
