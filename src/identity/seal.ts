import { Buffer } from "node:buffer";
import { createCipheriv, createDecipheriv, createHmac, randomBytes } from "node:crypto";

const SALT_BYTES = 24;
const TAG_BYTES = 16;
/** Each value gets a key of its own from a random salt, so no key ever meets this nonce twice. */
const NONCE = new Uint8Array(12);

export interface Keyring {
  CALLGATE_ENCRYPTION_KEY: string;
}

/** What a sealed value is for and whom it belongs to, as in `["secret", tenant, name]`. It opens under no other. */
export type SealContext = readonly string[];

export function encryptionKeys({ CALLGATE_ENCRYPTION_KEY: keys }: Keyring): string[] {
  return keys.split(",").map((key) => key.trim());
}

function valueKey(key: string, salt: Uint8Array, context: SealContext): Uint8Array {
  return createHmac("sha256", key).update(salt).update(JSON.stringify(context)).digest();
}

/** Encrypts and authenticates a JSON value. It is synchronous, so that an admission can open a secret in its own turn. */
export function seal(keyring: Keyring, context: SealContext, value: unknown): string {
  const [key = ""] = encryptionKeys(keyring);
  const salt = randomBytes(SALT_BYTES);
  const cipher = createCipheriv("aes-256-gcm", valueKey(key, salt, context), NONCE);
  const body = [cipher.update(JSON.stringify(value), "utf8"), cipher.final()];
  return Buffer.concat([salt, ...body, cipher.getAuthTag()]).toString("base64url");
}

/** The value, or undefined if the text was not sealed for this context under any of the keys. */
export function unseal<T>(keyring: Keyring, context: SealContext, sealed: string): T | undefined {
  const bytes = Buffer.from(sealed, "base64url");
  if (bytes.length < SALT_BYTES + TAG_BYTES || bytes.toString("base64url") !== sealed) return undefined;
  for (const key of encryptionKeys(keyring)) {
    const decipher = createDecipheriv("aes-256-gcm", valueKey(key, bytes.subarray(0, SALT_BYTES), context), NONCE);
    decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
    try {
      const body = [decipher.update(bytes.subarray(SALT_BYTES, -TAG_BYTES)), decipher.final()];
      return JSON.parse(Buffer.concat(body).toString("utf8")) as T;
    } catch {
      continue;
    }
  }
  return undefined;
}

/** A sealed value as it is stored, anywhere in a record. A key rotation finds it by its shape. */
export interface Sealed {
  $sealed: string;
  /** For the rotation alone. A reader states the context itself, so a value moved to another record does not open. */
  context: SealContext;
}

/** Whatever is stored encrypted is sealed by this, and whatever is handed out by `seal`. */
export function sealAtRest(keyring: Keyring, context: SealContext, value: unknown): Sealed {
  return { $sealed: seal(keyring, context, value), context };
}

export function unsealAtRest<T>(keyring: Keyring, context: SealContext, { $sealed }: Sealed): T | undefined {
  return unseal<T>(keyring, context, $sealed);
}

/** Names the key that encrypts, and gives nothing of it away. */
export function currentKeyId(keyring: Keyring): string {
  const [key = ""] = encryptionKeys(keyring);
  return createHmac("sha256", key).update("key id").digest("hex").slice(0, 16);
}

/** An id such as `rev_…`, or with more bytes a secret token. */
export function randomId(prefix: string, bytes: number = 10): string {
  return `${prefix}_${randomBytes(bytes).toString("hex")}`;
}
