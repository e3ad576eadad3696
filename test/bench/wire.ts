import type { Socket } from "node:net";

// The load generator and the upstream share one core. On node:http they would saturate it near a bare proxy's rate,
// and every contender would look alike, so they read HTTP/1.1 straight from the socket.

const EMPTY = Buffer.alloc(0);

/** Calls back with the head and body of each HTTP message that arrives. */
export function readMessages(socket: Socket, onMessage: (head: string, body: Buffer[]) => void) {
  let rest: Buffer = EMPTY;
  let head: string | undefined;
  let parts: Buffer[] = [];
  let chunked = false;
  let owed = 0;

  function finish() {
    const [wholeHead, body] = [head!, parts];
    head = undefined;
    parts = [];
    onMessage(wholeHead, body);
  }

  socket.setNoDelay(true).on("data", (arrived: Buffer) => {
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
        const part = data.subarray(at, at + owed);
        parts.push(part);
        at += part.length;
        owed -= part.length;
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
    rest = at === data.length ? EMPTY : data.subarray(at);
  });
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

const ENVELOPE_BYTES = 2048;

/**
 * The body as text, with `filler` checked byte for byte and put back to its mark. Joining and parsing megabytes would
 * cost more than a proxy spends on them.
 */
export function bodyText(body: Buffer[], filler: Buffer) {
  const length = body.reduce((total, part) => total + part.length, 0);
  if (length < filler.length) return (body.length === 1 ? body[0] : Buffer.concat(body)).toString();
  const opening = Buffer.concat(body, ENVELOPE_BYTES);
  const start = opening.indexOf(LINE);
  if (start < 0) return opening.toString();
  let text = opening.toString("utf8", 0, start) + FILLER;
  let offset = -start;
  for (const part of body) {
    const [from, to] = [Math.max(0, -offset), Math.min(part.length, filler.length - offset)];
    if (from < to && part.compare(filler, offset + from, offset + to, from, to) !== 0) return opening.toString();
    text += part.toString("utf8", Math.max(0, to));
    offset += part.length;
  }
  return text;
}
