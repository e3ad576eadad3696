import { createHash } from "node:crypto";
import { canonical } from "./json.ts";

export function sha256(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}

/** A short name for a value that does not depend on the order of its keys. */
export function fingerprint(value: unknown): string {
  return sha256(canonical(JSON.stringify(value))).slice(0, 32);
}
