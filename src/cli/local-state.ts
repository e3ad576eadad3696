import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { z } from "zod";

const secretsSchema = z.object({ adminToken: z.string(), encryptionKey: z.string(), demoKey: z.string().optional() });

export type LocalSecrets = z.output<typeof secretsSchema>;

const SQLITE_BUSY = 5;

/** Referenced for the life of the process, because collecting a database closes it and drops its lock. */
const locks: DatabaseSync[] = [];

export function randomSecret(): string {
  return randomBytes(32).toString("base64url");
}

/**
 * Makes the folder if need be, and keeps it for this process. Two gateways on one folder would be two authorities,
 * and a revocation at one would not hold at the other. SQLite's lock, unlike a pid file, ends with its process.
 */
export function claimState(folder: string): void {
  const created = mkdirSync(folder, { recursive: true, mode: 0o700 });
  if (created !== undefined) writeFileSync(join(folder, ".gitignore"), "*\n");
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
  const file = secretsFile(folder);
  if (!existsSync(file)) saveSecrets(folder, { adminToken: randomSecret(), encryptionKey: randomSecret() });
  try {
    return secretsSchema.parse(JSON.parse(readFileSync(file, "utf8")));
  } catch {
    // The parser's own message would quote the secrets.
    throw new Error(`${file} cannot be read as JSON with "adminToken" and "encryptionKey". Mend or restore it.`);
  }
}

export function saveSecrets(folder: string, secrets: LocalSecrets): void {
  const file = secretsFile(folder);
  writeFileSync(`${file}.new`, `${JSON.stringify(secrets, null, 2)}\n`, { mode: 0o600, flush: true });
  renameSync(`${file}.new`, file);
}

function secretsFile(folder: string): string {
  return join(folder, "secrets.json");
}
