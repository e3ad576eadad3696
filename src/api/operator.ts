import type { Env } from "../env.ts";
import { fleetOf } from "../fleet/remote.ts";
import { ADMIN_TOKEN, ROOT_NAME } from "../fleet/tokens.ts";
import { recent } from "../policy/cache.ts";
import { sha256 } from "../policy/digest.ts";
import { FLEET_LIMITS, TIMES } from "../policy/limits.ts";
import { Problem } from "../policy/problem.ts";
import type { Operator } from "./route.ts";

/** Digests that have worked here. This spares them the limit below, and never the lookup. */
const familiar = recent<true>(10_000);
const unknown = { second: 0, count: 0 };

/** Anyone can make up tokens, and must not be able to keep the Fleet object too busy for a revocation. */
function countUnknown(): void {
  const second = Math.floor(Date.now() / 1000);
  if (unknown.second !== second) Object.assign(unknown, { second, count: 0 });
  if (++unknown.count <= FLEET_LIMITS.unknownTokensPerSecond) return;
  throw new Problem(429, "Too many unknown admin tokens are being tried. Try again, or use the root token.");
}

/** Who holds this admin token now, if anyone. Digests are compared, so timing says nothing about the token. */
export async function operatorOf(env: Env, token: string): Promise<Operator | undefined> {
  const digest = sha256(token);
  if (digest === sha256(env.CALLGATE_ADMIN_TOKEN.trim())) return { name: ROOT_NAME, role: "admin" };
  if (!ADMIN_TOKEN.test(token)) return undefined;
  if (!familiar.has(digest)) countUnknown();
  const operator = await fleetOf(env, TIMES.authority).tokenHolder(digest);
  if (operator) familiar.set(digest, true);
  else familiar.delete(digest);
  return operator;
}
