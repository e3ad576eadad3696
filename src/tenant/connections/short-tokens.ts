// Tokens from client credentials and token exchange. They can be got again at any time, so they live in memory only.

import { isLocal } from "../../env.ts";
import type { ProviderConfig } from "../../policy/auth-config.ts";
import { recent } from "../../policy/cache.ts";
import { fingerprint, sha256 } from "../../policy/digest.ts";
import type { Endpoint } from "../../policy/policy.ts";
import { rejected } from "../../upstream/oauth/http.ts";
import { isFresh, requestTokens } from "../../upstream/oauth/tokens.ts";
import { secretValue } from "../config/secrets.ts";
import { type Core, fence, once, perTenant } from "../core.ts";
import { isCutOff } from "../revocations/revocations.ts";
import { configuredClient, providerOf } from "./providers.ts";
import type { Issued } from "./store.ts";
import { discard } from "./teardown.ts";

export type ShortConfig = Exclude<ProviderConfig, { type: "oauth" }>;

interface Held extends Issued {
  /** The client secret that it was got with. Replacing or deleting the secret ends its use. */
  secret: string | undefined;
  settings: string;
}

const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
const TOKEN_TYPE = "urn:ietf:params:oauth:token-type:";
/** Exchanged tokens kept for one user at one server: one for each of their own tokens in use. */
const TOKENS_PER_USER = 20;

/**
 * By server and user, then by version and the digest of the token that was exchanged. By user alone, an agent with
 * few scopes, or with only an API key, would be sent with the token that another of the user's agents had earned.
 */
const memoryOf = perTenant(() => ({
  held: recent<Map<string, Held>>(5000),
  flights: new Map<string, Promise<void>>(),
}));

const settings = new WeakMap<Endpoint, string>();

function settingsOf(endpoint: Endpoint): string {
  let known = settings.get(endpoint);
  if (known === undefined) settings.set(endpoint, (known = fingerprint([endpoint.url, endpoint.auth])));
  return known;
}

function shelfName({ server, perUser }: Endpoint, user: string): string {
  return perUser ? `${server}/${user}` : server;
}

function slotName(endpoint: Endpoint, digest: string = ""): string {
  return settingsOf(endpoint) + (endpoint.perUser ? digest : "");
}

function isUsable(core: Core, endpoint: Endpoint, auth: ShortConfig, held: Held): boolean {
  return (
    held.settings === settingsOf(endpoint) && held.secret === secretValue(core, auth.secret) && isFresh(held.tokens)
  );
}

/** `digest` is that of the caller's own token. */
export function shortToken(
  core: Core,
  endpoint: Endpoint,
  auth: ShortConfig,
  user: string,
  digest?: string,
): string | undefined {
  const held = memoryOf(core).held.get(shelfName(endpoint, user))?.get(slotName(endpoint, digest));
  return held && isUsable(core, endpoint, auth, held) ? held.tokens.access : undefined;
}

/** The newest token exchanged for this user. It is for reading their catalogue, which all of their agents share. */
export function anyShortToken(core: Core, endpoint: Endpoint, auth: ShortConfig, user: string): string | undefined {
  const shelf = memoryOf(core).held.get(shelfName(endpoint, user))?.values() ?? [];
  return [...shelf].findLast((held) => isUsable(core, endpoint, auth, held))?.tokens.access;
}

/** Forgets and returns the tokens exchanged for a user at a server that are still good. */
export function takeShortTokens(core: Core, user: string, server: string): Issued[] {
  const { held } = memoryOf(core);
  const shelf = [...(held.get(`${server}/${user}`)?.values() ?? [])];
  held.delete(`${server}/${user}`);
  return shelf.filter(({ tokens }) => isFresh(tokens));
}

/** Gets a new token, once for all who ask together. */
export async function fetchShortToken(
  core: Core,
  endpoint: Endpoint,
  auth: ShortConfig,
  user: string,
  { subjectToken, signal }: { subjectToken?: string; signal: AbortSignal },
): Promise<void> {
  const isExchange = auth.type === "token_exchange";
  if (isExchange && subjectToken === undefined) {
    throw rejected("It needs the user's own token from an identity provider to exchange, and this caller has none.");
  }
  const { metadata, resource, scopes } = await providerOf(core, endpoint.url, auth);
  signal.throwIfAborted();
  const { held, flights } = memoryOf(core);
  const name = shelfName(endpoint, user);
  const slot = slotName(endpoint, sha256(subjectToken ?? ""));
  await once(flights, slot + name, async () => {
    const source = { metadata, client: configuredClient(core, auth, auth.clientId, metadata) };
    const secret = secretValue(core, auth.secret);
    const subject = isExchange && {
      subject_token: subjectToken,
      subject_token_type: TOKEN_TYPE + (auth.subjectTokenType ?? "access_token"),
      requested_token_type: `${TOKEN_TYPE}access_token`,
    };
    const parameters = { resource, audience: auth.audience, scope: scopes.join(" "), ...subject };
    fence(core);
    const tokens = await requestTokens(
      source,
      isExchange ? EXCHANGE : "client_credentials",
      parameters,
      isLocal(core.env),
    );
    if (isExchange && tokens.access === subjectToken) {
      throw rejected("The OAuth provider returned the caller's own token, which is never passed on to a server.");
    }
    if (isExchange && isCutOff(core, endpoint, user)) {
      return discard(core, { user, server: endpoint.server }, { ...source, tokens });
    }
    const others = [...(held.get(name) ?? [])].filter(([each]) => each !== slot).slice(1 - TOKENS_PER_USER);
    held.set(name, new Map(others).set(slot, { ...source, tokens, secret, settings: settingsOf(endpoint) }));
  });
}
