import type { Child } from "hono/jsx";
import type { Resource } from "../identity/resource.ts";
import type { Caller } from "../policy/caller.ts";
import { isLoopback } from "../policy/url-guard.ts";
import { page } from "../web/layout.tsx";
import { Text } from "../web/text.tsx";
import type { Client } from "./clients.ts";
import type { LoginContext } from "./tenant.ts";

export interface Asking {
  client: Client;
  redirectUri: string;
  audience: Resource;
  scopes: string[];
}

function Destination({ uri }: { uri: string }): Child {
  const { protocol, host, hostname } = new URL(uri);
  if (!/^https?:$/.test(protocol)) return <>The program on this device that opens {protocol} links</>;
  return isLoopback(hostname) ? <>A program on this device, at {host}</> : <strong>{host}</strong>;
}

/** Shown for every request and never remembered: any program can use a public client's id. */
export function consentPage(c: LoginContext, asking: Asking, { user, email }: Caller): Promise<Response> {
  const { client, redirectUri, audience, scopes } = asking;
  return page(
    c,
    { title: "Allow access", context: audience.tenant, formAction: "anywhere" },
    <>
      <h1>
        Allow <Text>{client.name}</Text> to use your tools?
      </h1>
      <dl class="facts">
        <dt>Acts as</dt>
        <dd>
          <Text>{email ?? user}</Text>
        </dd>
        <dt>Can use</dt>
        <dd>{audience.server === undefined ? "Every server that you may use" : `The server ${audience.server}`}</dd>
        {scopes.length > 0 && (
          <>
            <dt>Scopes</dt>
            <dd>{scopes.join(", ")}</dd>
          </>
        )}
        <dt>Published by</dt>
        <dd>{client.publisher ?? "Unknown. The application chose its own name."}</dd>
        <dt>Access goes to</dt>
        <dd>
          <Destination uri={redirectUri} />
        </dd>
      </dl>
      <p class="notice warn">Allow this only if you have just started it yourself, in an application that you trust.</p>
      <form method="post" class="actions">
        <input type="hidden" name="user" value={encodeURIComponent(user.toWellFormed())} />
        <button name="answer" value="deny">
          Deny
        </button>
        <button name="answer" value="allow" class="primary">
          Allow
        </button>
      </form>
      <p class="muted">
        You can take access away at any time on <a href={`/t/${audience.tenant}/me`}>your page</a>.
      </p>
    </>,
  );
}
