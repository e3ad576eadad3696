import { randomUUID } from "node:crypto";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { sendJson, serve } from "./http.ts";

async function signingKey(alg: string) {
  const { privateKey, publicKey } = await generateKeyPair(alg);
  return { privateKey, jwk: { ...(await exportJWK(publicKey)), kid: randomUUID(), alg, use: "sig" } };
}

/** An identity provider's public face on loopback. `path` follows its origin in `iss`: "/" or "/realms/acme", say. */
export async function startIssuer({ alg = "ES256", path = "" } = {}) {
  let keys = [await signingKey(alg)];
  const requests: string[] = [];
  const server = await serve(({ url = "" }, response) => {
    requests.push(url);
    if (url === "/jwks") return sendJson(response, { keys: keys.map(({ jwk }) => jwk) });
    if (url === `${path.replace(/\/$/, "")}/.well-known/openid-configuration`) {
      return sendJson(response, { issuer, jwks_uri: jwksUri });
    }
    sendJson(response, { error: "not_found" }, 404);
  });
  const issuer = server.origin + path;
  const jwksUri = `${server.origin}/jwks`;

  return {
    ...server,
    issuer,
    jwksUri,
    /** The paths that were asked for. */
    requests,
    /** A token for alice that lasts an hour. Give `aud`; an undefined claim is left out. */
    mint(claims = {}, header = {}) {
      const [{ privateKey, jwk }] = keys;
      const now = Math.floor(Date.now() / 1000);
      return new SignJWT({ iss: issuer, sub: "alice", iat: now, exp: now + 3600, ...claims })
        .setProtectedHeader({ alg, kid: jwk.kid, ...header })
        .sign(privateKey);
    },
    /** Signs with a new key from now on. */
    async rotate({ keepOld = false } = {}) {
      keys = [await signingKey(alg), ...(keepOld ? keys : [])];
    },
  };
}
