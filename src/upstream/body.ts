import { Buffer } from "node:buffer";

/** The whole body, or undefined as soon as it is known to be over `limit` bytes. */
export async function readBytes(message: Request | Response, limit: number): Promise<Uint8Array | undefined> {
  const declared = message.headers.get("content-length");
  if (declared !== null && !message.headers.has("content-encoding")) {
    return Number(declared) > limit ? undefined : new Uint8Array(await message.arrayBuffer());
  }
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of (message.body ?? []) as AsyncIterable<Uint8Array>) {
    size += chunk.length;
    if (size > limit) return undefined;
    chunks.push(chunk);
  }
  return chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
}

export function mediaType(message: Request | Response): string {
  const [type = ""] = (message.headers.get("content-type") ?? "").split(";", 1);
  return type.trim().toLowerCase();
}
