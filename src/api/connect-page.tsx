import type { Context } from "hono";
import type { Offer } from "../tenant/connections/connect-flow.ts";
import { page } from "../web/layout.tsx";
import { Text } from "../web/text.tsx";

export interface Question {
  tenant: string;
  user: string;
  server: string;
  offer: Offer;
  /** Where Cancel leads. */
  back: string;
}

/** Opening a link changes nothing, since an agent or another site can make a browser open one. This click does. */
export function confirmPage(c: Context, { tenant, user, server, offer, back }: Question): Promise<Response> {
  const verb = offer.isOAuth ? "Connect" : "Restore";
  const title = `${verb} ${server}`;
  return page(
    c,
    { title, context: tenant },
    <form method="post">
      <h1>{title}</h1>
      <p class="muted">
        {offer.isOAuth
          ? "You will be asked to approve this at the server's own site. Your agents can then act there as you, until you remove it."
          : "Your agents will be able to use this server again."}
      </p>
      {offer.isOAuth && offer.isRemoved && <p class="notice warn">You removed this server. Connecting undoes that.</p>}
      {offer.isOAuth && offer.isConnected && <p class="notice">It is connected already. This replaces the account.</p>}
      <dl class="facts">
        <dt>Signed in as</dt>
        <dd>
          <Text>{user}</Text>
        </dd>
        <dt>Server</dt>
        <dd>{offer.host}</dd>
      </dl>
      <div class="actions">
        <button class="primary">{verb}</button>
        <a class="button" href={back}>
          Cancel
        </a>
      </div>
    </form>,
  );
}
