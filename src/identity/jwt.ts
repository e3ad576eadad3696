import { decodeJwt, decodeProtectedHeader, errors, type JWTPayload, jwtVerify, type JWTVerifyGetKey } from "jose";
import type { Credential } from "../policy/caller.ts";
import { fingerprint, sha256 } from "../policy/digest.ts";
import { type IssuerConfig, issuerFingerprint } from "../policy/identity-config.ts";
import { IDENTITY_LIMITS, IDENTITY_TIMES } from "../policy/limits.ts";
import { Problem } from "../policy/problem.ts";
import { callerIn, unmetClaim } from "./claims.ts";
import { withKeys } from "./provider.ts";
import { type Resource, resourceUrl } from "./resource.ts";

/** `reason` is for the operator's status page. `unavailable` means that the credential may well be good. */
export interface Rejected {
  credential?: undefined;
  reason: string;
  unavailable?: boolean;
}

export interface Verified {
  credential: Credential;
  /** When the token expires, or the keys that it was checked with must be read again. */
  until: number;
}

/** A JWT that is well formed and current. Nothing in it can be believed yet. */
export interface Unverified {
  token: string;
  issuer: string;
  expiresAt: number;
}

/** Public-key algorithms only: with a shared-secret one, the issuer's public key would sign tokens. */
const ALGORITHMS = [
  ...["RS", "PS", "ES"].flatMap((family) => [256, 384, 512].map((bits) => `${family}${bits}`)),
  "EdDSA",
  "Ed25519",
];

/** Turns away what no issuer's settings could make good, at the cost of no request. */
export function readJwt(token: string): Unverified | string {
  if (token.length > IDENTITY_LIMITS.tokenLength) return `The token is over ${IDENTITY_LIMITS.tokenLength} characters.`;
  let payload: JWTPayload;
  try {
    payload = decodeJwt(token);
    if (!ALGORITHMS.includes(decodeProtectedHeader(token).alg ?? ""))
      return "The token is not signed with a public key.";
  } catch {
    return "The token is opaque: neither an API key nor a JWT. Have the provider issue JWTs for this audience, or use login.";
  }
  const { iss, exp, nbf, iat } = payload;
  const now = Date.now();
  if (typeof iss !== "string") return "The token names no issuer.";
  if (typeof exp !== "number" || !Number.isFinite(exp)) return "The token has no expiry.";
  if (exp * 1000 <= now) return "The token has expired.";
  // A time of issue in the future would also put the token out of the reach of `issuedBefore`.
  if ([nbf, iat].some((time) => typeof time === "number" && time * 1000 > now + IDENTITY_TIMES.clockSkew)) {
    return "The token is not valid yet. Check the issuer's clock.";
  }
  if (payload.cnf !== undefined) return "The token is bound to a key, so it cannot be used as a bearer token.";
  return { token, issuer: iss, expiresAt: Math.floor(exp * 1000) };
}

/** A token without a key id may fit several keys, each of which is then tried. */
async function signedClaims(token: string, find: JWTVerifyGetKey): Promise<JWTPayload> {
  const options = { algorithms: ALGORITHMS, clockTolerance: IDENTITY_TIMES.clockSkew / 1000 };
  try {
    return (await jwtVerify(token, find, options)).payload;
  } catch (error) {
    if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error;
    for await (const key of error) {
      const verified = await jwtVerify(token, key, options).catch(() => undefined);
      if (verified) return verified.payload;
    }
    throw new errors.JWSSignatureVerificationFailed();
  }
}

function audienceFault({ aud }: JWTPayload, { audience }: IssuerConfig, resource: Resource): string | undefined {
  const wanted = [audience ?? [resourceUrl({ ...resource, server: undefined }), resourceUrl(resource)]].flat();
  const stated = [aud ?? []].flat();
  if (stated.some((each) => wanted.includes(each))) return undefined;
  return `The token's audience is ${JSON.stringify(stated).slice(0, 300)}, not ${wanted[0]}. Have the provider add that audience, or set audience and claims.`;
}

function failure(error: unknown): Rejected {
  if (error instanceof Problem)
    return { reason: `The issuer's keys cannot be read. ${error.message}`, unavailable: true };
  if (error instanceof errors.JWKSNoMatchingKey) return { reason: "The token's key is not among the issuer's keys." };
  if (error instanceof errors.JWTClaimValidationFailed) return { reason: `The token's "${error.claim}" is not valid.` };
  return { reason: "The token's signature does not verify." };
}

async function verifyFor(
  jwt: Unverified,
  issuer: IssuerConfig,
  resource: Resource,
  local: boolean,
): Promise<Verified | Rejected> {
  const { result: claims, until } = await withKeys(issuer, local, (find) => signedClaims(jwt.token, find));
  const fault = audienceFault(claims, issuer, resource);
  if (fault) return { reason: fault };
  const unmet = unmetClaim(claims, issuer.claims);
  if (unmet) return { reason: `The token's "${unmet}" claim is not what the issuer's claims require.` };
  const caller = callerIn(claims, issuer);
  if (typeof caller === "string") return { reason: caller };
  const { expiresAt } = jwt;
  const holder = fingerprint([resource.tenant, issuer.issuer, caller.user, caller.agent]);
  return {
    credential: {
      kind: "token",
      holder,
      settings: issuerFingerprint(issuer),
      caller,
      expiresAt,
      digest: sha256(jwt.token),
    },
    until: Math.min(until, expiresAt),
  };
}

function unknownIssuer({ issuer }: Unverified, issuers: readonly IssuerConfig[]): Rejected {
  if (issuers.some((each) => each.issuer === `${issuer}/` || `${each.issuer}/` === issuer)) {
    return {
      reason: `The token's issuer is ${issuer}, and the config's differs by a final slash. They must be the same.`,
    };
  }
  const url = URL.parse(issuer);
  const named = url?.protocol.startsWith("http") ? ` ${(url.origin + url.pathname).slice(0, 200)}` : "";
  return { reason: `The token's issuer${named} is not one of this tenant's.` };
}

/** One issuer may be listed more than once, for different audiences. The first entry that takes the token wins. */
export async function verifyJwt(
  jwt: Unverified,
  issuers: readonly IssuerConfig[],
  resource: Resource,
  local: boolean,
): Promise<Verified | Rejected> {
  let rejected: Rejected | undefined;
  for (const issuer of issuers.filter((each) => each.issuer === jwt.issuer)) {
    const outcome = await verifyFor(jwt, issuer, resource, local).catch(failure);
    if (outcome.credential) return outcome;
    if (!rejected || outcome.unavailable) rejected = outcome;
  }
  return rejected ?? unknownIssuer(jwt, issuers);
}
