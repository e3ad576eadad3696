import type { Env } from "../env.ts";
import { fleetOf } from "../fleet/remote.ts";
import { ADMIN_TOKEN, ROOT_NAME } from "../fleet/tokens.ts";
import { sha256 } from "../policy/digest.ts";
import { TIMES } from "../policy/limits.ts";
import type { Operator } from "./route.ts";

/** Who holds this admin token now, if anyone. Digests are compared, so timing says nothing about the token. */
export async function operatorOf(env: Env, token: string): Promise<Operator | undefined> {
  const digest = sha256(token);
  if (digest === sha256(env.CALLGATE_ADMIN_TOKEN.trim())) return { name: ROOT_NAME, role: "admin" };
  return ADMIN_TOKEN.test(token) ? fleetOf(env, TIMES.authority).tokenHolder(digest) : undefined;
}
