import { createLocalJWKSet, errors, type JSONWebKeySet, type JWTVerifyGetKey } from "jose";
import type { AuthorizationServer } from "oauth4webapi";
import type { IssuerConfig } from "../policy/identity-config.ts";
import { isObject } from "../policy/json.ts";
import { IDENTITY_TIMES } from "../policy/limits.ts";
import { Problem } from "../policy/problem.ts";
import { metadataUrls } from "../upstream/oauth/discovery.ts";
import { asShown, jsonOf, reach } from "../upstream/oauth/http.ts";
import { type Read, sharedReads } from "./shared-reads.ts";

interface Keys {
  find: JWTVerifyGetKey;
  /** Whether it was read for the sake of a token that named an unknown key. */
  isSecondLook: boolean;
}

const { providerRetry, provider, keys: keysLife, unknownKey } = IDENTITY_TIMES;
const documents = sharedReads<AuthorizationServer>(providerRetry, 2 * provider);
const keySets = sharedReads<Keys>(providerRetry, 2 * provider);

function isFresh({ at }: Read<unknown>): boolean {
  return Date.now() - at < keysLife;
}

/** From a public URL, without redirects. It throws a `Problem` whose text is safe to show. */
export async function fetchDocument(url: string, local: boolean, limit?: number): Promise<Record<string, unknown>> {
  const init = { headers: { accept: "application/json" }, signal: AbortSignal.timeout(provider) };
  const response = await reach(url, init, local).catch(asShown);
  const document = await jsonOf(response, limit).catch(asShown);
  if (response.status !== 200) {
    throw new Problem(response.status === 404 ? 404 : 502, `${url} answered with status ${response.status}.`);
  }
  if (!isObject(document)) throw new Problem(502, `${url} did not answer with a JSON object.`);
  return document;
}

async function readDiscovery(issuer: string, local: boolean): Promise<AuthorizationServer> {
  // OpenID's goes first, since the other need name neither the keys nor UserInfo.
  const [oauth, , openid] = metadataUrls(new URL(issuer));
  const document = await fetchDocument(openid, local).catch((error: unknown) => {
    if (!(error instanceof Problem) || error.status !== 404) throw error;
    return fetchDocument(oauth, local);
  });
  if (document.issuer === issuer) return document as AuthorizationServer;
  const stated = String(document.issuer).slice(0, 200);
  throw new Problem(502, `The provider calls itself ${stated}, and the config has ${issuer}. They must be the same.`);
}

export async function discover(issuer: string, local: boolean): Promise<AuthorizationServer> {
  return (await documents(issuer, { accepts: isFresh, load: () => readDiscovery(issuer, local) })).value;
}

async function keysUrl({ issuer, jwksUri, cloudflareAccess }: IssuerConfig, local: boolean): Promise<string> {
  if (jwksUri !== undefined) return jwksUri;
  if (cloudflareAccess) return new URL("/cdn-cgi/access/certs", issuer).href;
  const { jwks_uri: url } = await discover(issuer, local);
  if (typeof url !== "string") throw new Problem(502, `${issuer} names no jwks_uri. Set jwksUri in the config.`);
  return url;
}

async function readKeys(url: string, local: boolean, isSecondLook: boolean): Promise<Keys> {
  const document = await fetchDocument(url, local);
  if (!Array.isArray(document.keys) || !document.keys.every(isObject))
    throw new Problem(502, `${url} is not a key set.`);
  return { find: createLocalJWKSet(document as unknown as JSONWebKeySet), isSecondLook };
}

/**
 * Runs `check` with the issuer's keys, and once more with new ones if it misses a key, as after a rotation.
 * `until` is when the keys that it passed with must be read again.
 */
export async function withKeys<T>(
  issuer: IssuerConfig,
  local: boolean,
  check: (find: JWTVerifyGetKey) => Promise<T>,
): Promise<{ result: T; until: number }> {
  const url = await keysUrl(issuer, local);
  const run = async ({ value, at }: Read<Keys>): Promise<{ result: T; until: number }> => ({
    result: await check(value.find),
    until: at + keysLife,
  });
  const first = await keySets(url, { accepts: isFresh, load: () => readKeys(url, local, false) });
  try {
    return await run(first);
  } catch (error) {
    if (!(error instanceof errors.JWKSNoMatchingKey)) throw error;
    const accepts = ({ value, at }: Read<Keys>): boolean => value.isSecondLook && Date.now() - at < unknownKey;
    return run(await keySets(url, { accepts, load: () => readKeys(url, local, true) }));
  }
}
