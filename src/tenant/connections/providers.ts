import { isLocal } from "../../env.ts";
import { sealAtRest, type Sealed, unsealAtRest } from "../../identity/seal.ts";
import type { OAuthConfig, ProviderConfig } from "../../policy/auth-config.ts";
import { recent } from "../../policy/cache.ts";
import { fingerprint } from "../../policy/digest.ts";
import { TIMES } from "../../policy/limits.ts";
import { clientDocumentUrl, register, scopeToAsk } from "../../upstream/oauth/authorize.ts";
import { discover, type Metadata, type Provider } from "../../upstream/oauth/discovery.ts";
import { rejected } from "../../upstream/oauth/http.ts";
import { type OAuthClient, usualMethod } from "../../upstream/oauth/tokens.ts";
import { secretValue } from "../config/secrets.ts";
import { type Core, once, perTenant } from "../core.ts";
import { table } from "../store.ts";

/** A registration younger than this is not suspected of having been forgotten by its provider. */
const TRUSTED_REGISTRATION_MS = 3_600_000;

/** By server, issuer, origin and scope. */
const registrations = table<{ at: number; client: Sealed }>("oauth-registration");
/** By server URL and client id: the issuer that a configured client was first used with. */
const clientIssuers = table<string>("oauth-client-issuer");

const memoryOf = perTenant(() => ({
  providers: recent<{ provider: Provider; at: number }>(500),
  discovering: new Map<string, Promise<Provider>>(),
  registering: new Map<string, Promise<OAuthClient>>(),
}));

/** Without the line break that a value read from a file ends in. */
export function requireSecret(core: Core, name: string): string {
  const value = secretValue(core, name)?.trim();
  if (!value) throw rejected(`The secret "${name}", which the server's auth names, is not set.`);
  return value;
}

/** A server that names a new provider must not thereby get the client's secret sent there. */
function holdToIssuer(core: Core, url: string, auth: ProviderConfig, { issuer }: Metadata): void {
  if (auth.clientId === undefined || (auth.issuer ?? auth.tokenUrl) !== undefined || core.meta.deleted) return;
  const first = clientIssuers.get(core, [url, auth.clientId]);
  if (first === undefined) clientIssuers.put(core, [url, auth.clientId], issuer);
  else if (first !== issuer) {
    throw rejected("The server names another OAuth provider than its client was set up with. Set auth.issuer.");
  }
}

export async function providerOf(core: Core, url: string, auth: ProviderConfig): Promise<Provider> {
  const { providers, discovering } = memoryOf(core);
  const key = fingerprint([url, auth]);
  const known = providers.get(key);
  if (known && Date.now() - known.at < TIMES.catalogueAge) return known.provider;
  return once(discovering, key, async () => {
    const provider = await discover(url, auth, isLocal(core.env));
    holdToIssuer(core, url, auth, provider.metadata);
    providers.set(key, { provider, at: Date.now() });
    return provider;
  });
}

export function configuredClient(core: Core, auth: ProviderConfig, id: string, metadata: Metadata): OAuthClient {
  const secret = auth.secret === undefined ? undefined : requireSecret(core, auth.secret);
  return { id, secret, method: auth.clientAuth ?? usualMethod(metadata.token_endpoint_auth_methods_supported) };
}

/**
 * The configured client, else the metadata document, else a registration that all of the server's users share.
 * A provider that has forgotten a registration shows the user an error and never tells Callgate, so a user
 * who is trying again (`isRetry`) gets a new one.
 */
export async function clientFor(
  core: Core,
  auth: OAuthConfig,
  provider: Provider,
  { origin, server, isRetry }: { origin: string; server: string; isRetry: boolean },
): Promise<OAuthClient> {
  const { metadata } = provider;
  if (auth.clientId !== undefined) return configuredClient(core, auth, auth.clientId, metadata);
  const role = { origin, tenant: core.meta.name, server };
  // The document describes a client without a secret.
  const needsSecret = metadata.token_endpoint_auth_methods_supported?.includes("none") === false;
  const prefersRegistration = needsSecret && metadata.registration_endpoint !== undefined;
  if (metadata.client_id_metadata_document_supported && origin.startsWith("https:") && !prefersRegistration) {
    return { id: clientDocumentUrl(role), method: "post" };
  }
  const scope = scopeToAsk(provider, auth);
  const key = [server, metadata.issuer, origin, scope];
  const context = ["oauth-registration", core.meta.id, ...key];
  const stored = registrations.get(core, key);
  const isSuspect = isRetry && Date.now() - (stored?.at ?? 0) > TRUSTED_REGISTRATION_MS;
  const known = stored && !isSuspect ? unsealAtRest<OAuthClient>(core.env, context, stored.client) : undefined;
  if (known) return known;
  return once(memoryOf(core).registering, JSON.stringify(key), async () => {
    const { client, expiresAt } = await register(metadata, role, scope, isLocal(core.env));
    const registration = { at: Date.now(), client: sealAtRest(core.env, context, client) };
    if (!core.meta.deleted) registrations.put(core, key, registration, expiresAt);
    return client;
  });
}

/** For when a provider says that it does not know the client. Connections keep their own copy of theirs. */
export function forgetRegistrations(core: Core, server: string): void {
  registrations.clear(core, [server]);
}
