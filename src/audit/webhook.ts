import { Buffer } from "node:buffer";
import { createHmac } from "node:crypto";

/** At least 16 bytes. */
const KEY = /^(?:whsec_)?([A-Za-z0-9+/]{22,}={0,2})$/;

/**
 * The headers of a Standard Webhooks message, or undefined if the secret is not a key in that standard's form.
 * A secret may hold several keys with blanks between, so that a receiver can change over from one to the next.
 */
export function webhookHeaders(
  secret: string,
  id: string,
  body: string,
  now: number,
): Record<string, string> | undefined {
  const timestamp = String(Math.floor(now / 1000));
  const signatures: string[] = [];
  for (const text of secret.trim().split(/\s+/)) {
    const key = KEY.exec(text)?.[1];
    if (key === undefined) return undefined;
    const hmac = createHmac("sha256", Buffer.from(key, "base64")).update(`${id}.${timestamp}.${body}`);
    signatures.push(`v1,${hmac.digest("base64")}`);
  }
  return { "webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": signatures.join(" ") };
}
