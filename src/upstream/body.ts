import { Buffer } from "node:buffer";

/** The runtime's own reader hands over 4 KiB at a time, which makes a large body cost three times as much. */
const FIRST_READ_BYTES = 4096;
const LARGEST_READ_BYTES = 256 * 1024;

/**
 * A client that is still sending sees its connection break, and not the refusal. So a request that is too large
 * is read to its end and dropped, unless it is over this many times the limit.
 */
const DISCARDED_LIMITS = 4;

const decoder = new TextDecoder();

export interface Chunks {
  /** The next bytes as soon as there are any, or undefined at the end. They are overwritten by the next read. */
  read(): Promise<Uint8Array | undefined>;
  cancel(): void;
}

export function chunksOf({ body }: Request | Response): Chunks {
  const reader = body?.getReader({ mode: "byob" });
  let buffer: ArrayBuffer | undefined;
  let size = FIRST_READ_BYTES;
  return {
    async read(): Promise<Uint8Array | undefined> {
      const next = await reader?.read(new Uint8Array(buffer?.byteLength === size ? buffer : new ArrayBuffer(size)));
      if (!next || next.done) return undefined;
      buffer = next.value.buffer;
      if (next.value.length === size) size = Math.min(size * 8, LARGEST_READ_BYTES);
      return next.value;
    },
    cancel: () => void reader?.cancel().catch(() => undefined),
  };
}

/** The body's length, if its headers say what reading it will give. */
function declaredLength({ headers }: Request | Response): number | undefined {
  const declared = headers.get("content-length");
  return declared === null || headers.has("content-encoding") ? undefined : Number(declared);
}

/** The whole body, or undefined if it is over `limit` bytes. */
export function readBytes(message: Request | Response, limit: number): Promise<ArrayBuffer | Uint8Array | undefined> {
  const declared = declaredLength(message);
  return (declared ?? Infinity) <= limit ? message.arrayBuffer() : readCounted(message, limit, declared);
}

async function readCounted(
  message: Request | Response,
  limit: number,
  declared: number | undefined,
): Promise<Uint8Array | undefined> {
  const giveUpAt = message instanceof Request ? limit * DISCARDED_LIMITS : limit;
  if (declared !== undefined && declared > giveUpAt) return undefined;
  const chunks = chunksOf(message);
  const kept: Uint8Array[] = [];
  let size = 0;
  for (let chunk = await chunks.read(); chunk; chunk = await chunks.read()) {
    size += chunk.length;
    if (size > giveUpAt) {
      chunks.cancel();
      return undefined;
    }
    if (size <= limit) kept.push(chunk.slice());
  }
  if (size > limit) return undefined;
  return kept.length === 1 ? kept[0] : Buffer.concat(kept);
}

/** As `readBytes`, for text. The runtime decodes faster than `TextDecoder` does, but cannot stop at a limit. */
export function readText(message: Response, limit: number): Promise<string | undefined> {
  const declared = declaredLength(message);
  if ((declared ?? Infinity) <= limit) return message.text();
  return readCounted(message, limit, declared).then((bytes) => bytes && decoder.decode(bytes));
}

export function mediaType(message: Request | Response): string {
  const type = message.headers.get("content-type") ?? "";
  const end = type.indexOf(";");
  return (end < 0 ? type : type.slice(0, end)).trim().toLowerCase();
}
