import type { Env } from "../env.ts";
import { sha256 } from "../policy/digest.ts";
import type { Operator } from "./route.ts";

/** Who holds this admin token now, if anyone. Digests are compared, so timing says nothing about the token. */
export async function operatorOf(env: Env, token: string): Promise<Operator | undefined> {
  return sha256(token) === sha256(env.CALLGATE_ADMIN_TOKEN.trim()) ? { name: "admin", role: "admin" } : undefined;
}
