import type { Context, Handler } from "hono";
import type { Child } from "hono/jsx";
import { ownEvents } from "../../api/own-audit.ts";
import type { EventPage } from "../../audit/query.ts";
import type { Env } from "../../env.ts";
import { personOf, signIn } from "../../login/session.ts";
import type { AuditQuery } from "../../policy/audit-query.ts";
import { tenantOf, type TenantRemote } from "../../tenant/remote.ts";
import type { Viewer } from "../../tenant/self-service/viewer.ts";
import { unlessUnavailable } from "../events.tsx";
import { requireSameOrigin } from "../forms.ts";
import { errorPage, messagePage, page } from "../layout.tsx";
import { Post } from "../parts.tsx";
import { REFRESH_HEADER } from "../script.ts";
import { Name } from "../text.tsx";

/** One request of a signed-in person. */
export interface Visit {
  c: Context<{ Bindings: Env }>;
  tenant: TenantRemote;
  viewer: Viewer;
  /** The path of their page. */
  home: string;
  /** Undefined while the audit cannot be read, which must not keep anyone from removing access. */
  events: (query: AuditQuery) => Promise<EventPage | undefined>;
  show: (title: string, body: Child) => Promise<Response>;
}

async function askToSignIn(c: Visit["c"], tenant: string, home: string): Promise<Response> {
  const isNavigation = c.req.method === "GET" && c.req.header(REFRESH_HEADER) === undefined;
  const toLogin = isNavigation ? await signIn(c, tenant, new URL(c.req.url).pathname) : undefined;
  const text = isNavigation
    ? "Open your page from the product that you use your agents in, or ask its administrator for a link. Then come back to this address."
    : "Your session has ended, so nothing was changed. Sign in and try again.";
  const link = isNavigation ? undefined : { label: "Sign in", href: home };
  return toLogin ?? messagePage(c, { title: "You are not signed in", status: 401, text, link });
}

/** A handler that runs only for the person themself, and for a post only from their own page. */
export function asPerson(handle: (visit: Visit) => Promise<Response>): Handler<{ Bindings: Env }> {
  return async (c) => {
    if (c.req.method === "POST") requireSameOrigin(c.req.raw);
    const name = c.req.param("tenant") ?? "";
    const home = `/t/${encodeURIComponent(name)}/me`;
    const caller = await personOf(c, name);
    if (!caller) return askToSignIn(c, name, home);
    const tenant = tenantOf(c.env, name);
    const viewer = { caller, isPerson: true };
    const account = (
      <>
        <Name>{caller.email ?? caller.user}</Name>
        <Post to={`${home}/do/sign-out`}>Sign out</Post>
      </>
    );
    return handle({
      c,
      tenant,
      viewer,
      home,
      events: (query) => unlessUnavailable(ownEvents(c.env, tenant, viewer, query)),
      show: (title, body) => page(c, { title, width: "medium", context: name, home, account }, body),
    }).catch((error: unknown) => errorPage(c, error, { label: "Back to your page", href: home }));
  };
}
