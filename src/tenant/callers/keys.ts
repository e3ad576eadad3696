import type { z } from "zod";
import { API_KEY_PREFIX } from "../../identity/credential.ts";
import { randomId } from "../../identity/seal.ts";
import type { Caller } from "../../policy/caller.ts";
import { sha256 } from "../../policy/digest.ts";
import { isoTime, requireFuture } from "../../policy/fields.ts";
import { Problem } from "../../policy/problem.ts";
import type { keySchema } from "../../policy/requests.ts";
import { commit, type Committed } from "../commit.ts";
import { type Core, perTenant } from "../core.ts";
import { learn } from "../revocations/known.ts";
import { table } from "../store.ts";

export interface ApiKey extends z.output<typeof keySchema> {
  id: string;
  groups: string[];
  scopes: string[];
  createdAt: string;
  by: string;
}

/** By the hash of the key. */
const stored = table<ApiKey>("key");

const keysOf = perTenant((core) => new Map(Array.from(stored.entries(core), ([[hash = ""], key]) => [hash, key])));

const hashesOf = perTenant((core) => new Map(Array.from(keysOf(core), ([hash, { id }]) => [id, hash])));

export function callerOfKey({ id, user, agent, groups, scopes, createdAt }: ApiKey): Caller {
  return { user, agent, key: id, groups, scopes, issuedAt: Date.parse(createdAt) };
}

export function keyCaller(core: Core, hash: string, now: number): Caller | string {
  const key = keysOf(core).get(hash);
  if (!key) return "The API key is unknown or has been deleted.";
  return key.expiresAt !== undefined && Date.parse(key.expiresAt) <= now
    ? `The API key ${key.id} has expired.`
    : callerOfKey(key);
}

/** When a key stops working by itself, if it does. */
export function keyExpiry(core: Core, hash: string): number | undefined {
  const expiresAt = keysOf(core).get(hash)?.expiresAt;
  return expiresAt === undefined ? undefined : Date.parse(expiresAt);
}

export function findKey(core: Core, id: string): ApiKey | undefined {
  return keysOf(core).get(hashesOf(core).get(id) ?? "");
}

export function listKeys(core: Core): ApiKey[] {
  return [...keysOf(core).values()].toSorted(
    (a, b) => Number(b.createdAt > a.createdAt) - Number(b.createdAt < a.createdAt),
  );
}

export async function createKey(
  core: Core,
  input: z.output<typeof keySchema>,
  by: string,
): Promise<ApiKey & Committed & { key: string }> {
  requireFuture("expiresAt", input.expiresAt);
  const secret = randomId(API_KEY_PREFIX, 24);
  const hash = sha256(secret);
  const { user, agent, groups = [], scopes = [] } = input;
  const key: ApiKey = { id: randomId("key"), ...input, groups, scopes, createdAt: isoTime(Date.now()), by };
  const committed = await commit(
    core,
    { action: "key.create", by, user, agent, details: { key: key.id, groups, scopes } },
    () => {
      keysOf(core).set(hash, key);
      hashesOf(core).set(key.id, hash);
      learn(core, callerOfKey(key));
      stored.put(core, [hash], key);
    },
  );
  return { ...key, key: secret, ...committed };
}

export function deleteKey(core: Core, id: string, by: string): Promise<Committed> {
  const hash = hashesOf(core).get(id);
  const key = findKey(core, id);
  if (hash === undefined || !key) throw new Problem(404, "There is no such key. List the keys to find its id.");
  return commit(core, { action: "key.delete", by, user: key.user, agent: key.agent, details: { key: id } }, () => {
    keysOf(core).delete(hash);
    hashesOf(core).delete(id);
    stored.delete(core, [hash]);
  });
}
