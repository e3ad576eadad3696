import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { localSecretsFile, makeStateFolder, randomSecret } from "./state-files.ts";

export type LocalSecrets = NonNullable<ReturnType<typeof localSecretsFile.read>>;

const SQLITE_BUSY = 5;

/** Referenced for the life of the process, because collecting a database closes it and drops its lock. */
const locks: DatabaseSync[] = [];

/**
 * Makes the folder if need be, and keeps it for this process. Two gateways on one folder would be two authorities,
 * and a revocation at one would not hold at the other. SQLite's lock, unlike a pid file, ends with its process.
 */
export function claimState(folder: string): void {
  makeStateFolder(folder);
  const lock = new DatabaseSync(join(folder, "lock"));
  try {
    lock.exec("BEGIN EXCLUSIVE");
  } catch (error) {
    if ((error as { errcode?: number }).errcode !== SQLITE_BUSY) throw error;
    throw new Error(`Another gateway is using ${folder}. Stop it, or choose another folder with --state.`);
  }
  locks.push(lock);
}

/** Generated on first use and never replaced: stored upstream credentials are encrypted under this key. */
export function loadSecrets(folder: string): LocalSecrets {
  const stored = localSecretsFile.read(folder);
  if (stored) return stored;
  const secrets = { adminToken: randomSecret(), encryptionKey: randomSecret() };
  localSecretsFile.write(folder, secrets);
  return secrets;
}
