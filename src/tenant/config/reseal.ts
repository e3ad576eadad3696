import {
  currentKeyId,
  encryptionKeys,
  type Keyring,
  sealAtRest,
  type Sealed,
  unsealAtRest,
} from "../../identity/seal.ts";
import { isObject } from "../../policy/json.ts";
import { Problem } from "../../policy/problem.ts";
import { type Key, type Storage, table } from "../store.ts";

export interface Resealed {
  /** Values that were under an older key, and are now under the first. */
  resealed: number;
  /** Values that open under none of the keys. They are left as they are. */
  unreadable: number;
}

/** A record in several parts is always read, since the mark may lie across two of them. */
const CANDIDATES = `SELECT DISTINCT kind, key, expires FROM records WHERE part > 0 OR instr(value, '"$sealed":') > 0`;

function sealedIn(value: unknown): Sealed[] {
  if (Array.isArray(value)) return value.flatMap(sealedIn);
  if (!isObject(value)) return [];
  const isSealed = typeof value.$sealed === "string" && Array.isArray(value.context);
  return isSealed ? [value as unknown as Sealed] : Object.values(value).flatMap(sealedIn);
}

/**
 * Puts all that one object has sealed at rest under the first key. `keyId` is the Worker's `currentKeyId`:
 * a deploy leaves busy objects on the old secrets for minutes, and such an object must not report that it is done.
 */
export function reseal(storage: Storage & { env: Keyring }, keyId: string): Resealed {
  const { sql, env } = storage;
  if (currentKeyId(env) !== keyId) throw new Problem(503, "The new key has not reached every object yet. Try again.");
  const first = { CALLGATE_ENCRYPTION_KEY: encryptionKeys(env)[0] ?? "" };
  const counts: Resealed = { resealed: 0, unreadable: 0 };
  for (const row of sql.exec<{ kind: string; key: string; expires: number | null }>(CANDIDATES).toArray()) {
    const records = table<unknown>(row.kind);
    const key = JSON.parse(row.key) as Key;
    const record = records.get(storage, key);
    const before = counts.resealed;
    for (const sealed of sealedIn(record)) {
      if (unsealAtRest(first, sealed.context, sealed) !== undefined) continue;
      const value = unsealAtRest(env, sealed.context, sealed);
      counts[value === undefined ? "unreadable" : "resealed"]++;
      if (value !== undefined) Object.assign(sealed, sealAtRest(first, sealed.context, value));
    }
    if (counts.resealed > before) records.put(storage, key, record, row.expires ?? undefined);
  }
  return counts;
}
