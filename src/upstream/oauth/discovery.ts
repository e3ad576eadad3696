import * as z from "zod";
import type { ProviderConfig } from "../../policy/auth-config.ts";
import { FIELD_LIMITS } from "../../policy/limits.ts";
import { jsonOf, reachPublic, rejected } from "./http.ts";

/** A field that a provider fills wrongly is as good as absent. */
const text = z.string().optional().catch(undefined);
const texts = z.array(z.string()).optional().catch(undefined);
const flag = z.boolean().optional().catch(undefined);

const resourceSchema = z.object({ resource: z.string(), authorization_servers: texts, scopes_supported: texts });

const metadataSchema = z.object({
  issuer: z.string(),
  token_endpoint: z.string(),
  authorization_endpoint: text,
  revocation_endpoint: text,
  registration_endpoint: text,
  scopes_supported: texts,
  grant_types_supported: texts,
  token_endpoint_auth_methods_supported: texts,
  code_challenge_methods_supported: texts,
  client_id_metadata_document_supported: flag,
  authorization_response_iss_parameter_supported: flag,
});
export type Metadata = z.output<typeof metadataSchema>;

/** Who issues tokens for one upstream, and what to ask it for. */
export interface Provider {
  metadata: Metadata;
  /** The RFC 8707 resource. */
  resource?: string;
  scopes: string[];
}

interface ResourceHints {
  issuer?: string;
  resource?: string;
  scopes?: string[];
}

function withoutSlash(url: string): string {
  return url.replace(/\/$/, "");
}

/** The first of these addresses that serves a document of this shape. */
async function firstDocument<T>(urls: string[], schema: z.ZodType<T>, local: boolean): Promise<T | undefined> {
  for (const url of new Set(urls)) {
    const response = await reachPublic(url, { headers: { accept: "application/json" } }, local);
    if (!response.ok) await response.body?.cancel();
    const document = response.ok ? schema.safeParse(await jsonOf(response)).data : undefined;
    if (document) return document;
  }
  return undefined;
}

export function challengeParameter(challenge: string, name: string): string | undefined {
  const parameters = challenge.matchAll(/(?:^|[\s,])([\w-]+) ?= ?(?:"((?:[^"\\]|\\.)*)"|([^\s,"]+))/g);
  const [, , quoted, bare] = parameters.find(([, key]) => key?.toLowerCase() === name) ?? [];
  return quoted?.replace(/\\(.)/g, "$1") ?? bare;
}

/** Whether a resource is the server, or a path above it. Otherwise a server could ask for tokens meant for another. */
export function isResourceOf(resource: string, serverUrl: string): boolean {
  const named = URL.parse(resource);
  const server = new URL(serverUrl);
  return named?.origin === server.origin && `${server.pathname}/`.startsWith(`${withoutSlash(named.pathname)}/`);
}

/** RFC 9728: what the server says about itself, in its 401 and its metadata. */
async function describeResource(url: string, local: boolean): Promise<ResourceHints> {
  const headers = { accept: "application/json, text/event-stream", "content-type": "application/json" };
  const body = JSON.stringify({ jsonrpc: "2.0", id: 0, method: "ping" });
  const probe = await reachPublic(url, { method: "POST", headers, body }, local);
  await probe.body?.cancel();
  const challenge = probe.headers.get("www-authenticate") ?? "";
  const scopes = challengeParameter(challenge, "scope")?.split(" ").filter(Boolean);

  const { origin, pathname } = new URL(url);
  const wellKnown = `${origin}/.well-known/oauth-protected-resource`;
  const named = challengeParameter(challenge, "resource_metadata");
  const places = [...(named ? [URL.parse(named, url)?.href ?? named] : []), wellKnown + withoutSlash(pathname)];
  const document = await firstDocument([...places, wellKnown], resourceSchema, local);
  if (!document) return { scopes };
  const { resource, authorization_servers: issuers, scopes_supported: supported } = document;
  return { issuer: issuers?.[0], resource, scopes: scopes ?? supported };
}

/** Where an issuer's metadata may be, by RFC 8414 and OpenID Connect, in the order that MCP sets. */
export function metadataUrls({ origin, pathname }: URL): [oauth: string, inserted: string, openid: string] {
  const path = withoutSlash(pathname);
  return [
    `${origin}/.well-known/oauth-authorization-server${path}`,
    `${origin}/.well-known/openid-configuration${path}`,
    `${origin}${path}/.well-known/openid-configuration`,
  ];
}

async function describeIssuer(issuer: string, local: boolean): Promise<Metadata> {
  const url = URL.parse(issuer);
  if (!url) throw rejected("The server's OAuth metadata names an issuer that is not a URL. Set auth.issuer.");
  const seen: string[] = [];
  const own = metadataSchema.refine((metadata) => {
    seen.push(metadata.issuer);
    return withoutSlash(metadata.issuer) === withoutSlash(issuer);
  });
  const metadata = await firstDocument(metadataUrls(url), own, local);
  if (metadata) return metadata;
  const named = URL.parse(seen[0] ?? "");
  if (named) {
    const other = withoutSlash(named.origin + named.pathname).slice(0, FIELD_LIMITS.textLength);
    throw rejected(
      `The OAuth metadata at ${url.host} names another issuer, ${other}. If you trust it, set auth.issuer.`,
    );
  }
  throw rejected(`${url.host} publishes no OAuth metadata for this issuer. Set auth.issuer, or auth.tokenUrl.`);
}

/** What the server says about itself, as far as the config leaves it open. */
async function hintsFor(url: string, auth: ProviderConfig, local: boolean): Promise<ResourceHints> {
  if (auth.tokenUrl !== undefined) return {};
  if (auth.issuer !== undefined && (auth.type !== "oauth" || auth.resource !== undefined)) {
    const needsScopes = auth.scopes === undefined && auth.type !== "token_exchange";
    return needsScopes ? { scopes: (await describeResource(url, local)).scopes } : {};
  }
  const hints = await describeResource(url, local);
  if (hints.resource === undefined || isResourceOf(hints.resource, url)) return hints;
  throw rejected(
    "The server's OAuth metadata describes another resource. Check its url, or set auth.issuer and auth.resource.",
  );
}

/** Finds the provider of the server at `url`. What the config states is not looked up. No request carries a credential. */
export async function discover(url: string, auth: ProviderConfig, local: boolean): Promise<Provider> {
  const { issuer, tokenUrl } = auth;
  const { authorizationUrl, revocationUrl } = auth.type === "oauth" ? auth : {};
  const hints = await hintsFor(url, auth, local);
  // Before RFC 9728 was part of MCP, a server was its own provider.
  const metadata: Metadata =
    tokenUrl === undefined
      ? await describeIssuer(issuer ?? hints.issuer ?? new URL(url).origin, local)
      : { issuer: issuer ?? tokenUrl, token_endpoint: tokenUrl, authorization_endpoint: authorizationUrl };
  metadata.revocation_endpoint = revocationUrl ?? metadata.revocation_endpoint;
  const byDefault = auth.audience === undefined ? (hints.resource ?? url.replace(/[?#].*/, "")) : undefined;
  const resource = auth.resource === false ? undefined : (auth.resource ?? byDefault);
  return { metadata, resource, scopes: auth.scopes ?? hints.scopes ?? [] };
}
