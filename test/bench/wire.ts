import type { Socket } from "node:net";

// The load generator and the upstream share one core. On node:http they would saturate it near a bare proxy's rate,
// and every contender would look alike, so they read HTTP/1.1 straight from the socket.

// Buffers are reused, because collecting a fresh one for every read costs more than a proxy spends on large bodies.
const READ_BUFFER = Buffer.alloc(256 * 1024);
const EMPTY = Buffer.alloc(0);

/** A socket's `onread` option that calls back with each HTTP message. The body is good until the callback returns. */
export function messageReader(onMessage: (head: string, body: Buffer) => void) {
  let rest = EMPTY;
  let head: string | undefined;
  let body = EMPTY;
  let filled = 0;
  let chunked = false;
  let owed = 0;

  function finish() {
    onMessage(head!, body.subarray(0, filled));
    head = undefined;
    filled = 0;
  }

  function callback(length: number) {
    const arrived = READ_BUFFER.subarray(0, length);
    const data = rest.length > 0 ? Buffer.concat([rest, arrived]) : arrived;
    let at = 0;
    while (at < data.length) {
      if (head === undefined) {
        const end = data.indexOf("\r\n\r\n", at);
        if (end < 0) break;
        head = data.toString("latin1", at, end);
        at = end + 4;
        chunked = /\ntransfer-encoding: chunked/i.test(head);
        owed = Number(/\ncontent-length: (\d+)/i.exec(head)?.[1] ?? 0);
        if (!chunked && owed === 0) finish();
      } else if (owed > 0) {
        if (body.length < filled + owed) body = Buffer.concat([body], 2 * (filled + owed));
        const copied = data.copy(body, filled, at, Math.min(data.length, at + owed));
        filled += copied;
        at += copied;
        owed -= copied;
        if (!chunked && owed === 0) finish();
      } else {
        // The search starts past the line break that ends the chunk before.
        const end = data.indexOf("\r\n", at + 1);
        if (end < 0) break;
        const size = parseInt(data.toString("latin1", at, end), 16);
        if (size === 0 && data.length < end + 4) break;
        at = end + (size === 0 ? 4 : 2);
        owed = size;
        if (size === 0) finish();
      }
    }
    rest = at === data.length ? EMPTY : Buffer.from(data.subarray(at));
    return true;
  }

  return { buffer: READ_BUFFER, callback };
}

/** Writes a message whose body is `text`, with its FILLER mark replaced by `filler`. */
export function writeMessage(socket: Socket, head: string, text: string, filler?: Buffer) {
  if (!filler) return socket.write(`${head}content-length: ${text.length}\r\n\r\n${text}`);
  const [before, after] = text.split(FILLER);
  socket.cork();
  socket.write(`${head}content-length: ${before.length + filler.length + after.length}\r\n\r\n${before}`);
  socket.write(filler);
  socket.write(after);
  socket.uncork();
}

export const FILLER = "<filler>";

const LINE = String.raw`The customer wrote \"the printer is on fire\" at 09:41, and the desk answered within the hour.\n`;
const filler = (bytes: number) => Buffer.from(LINE.repeat(Math.floor(bytes / LINE.length)));

/** The inside of a long JSON string, with escapes as often as prose has them. */
export const LARGE = { argument: filler(1e6), result: filler(5e6) };

/** The body as text, with `filler` checked byte for byte and put back to its mark, which is far cheaper to parse. */
export function bodyText(body: Buffer, filler: Buffer) {
  const start = body.length < filler.length ? -1 : body.indexOf(LINE);
  const end = start + filler.length;
  if (start < 0 || !body.subarray(start, end).equals(filler)) return body.toString();
  return body.toString("utf8", 0, start) + FILLER + body.toString("utf8", end);
}
