import { jsonResponse } from "./rpc.ts";

/** The answer to one request: plain JSON if it comes at once and alone, and otherwise an event stream. */
export interface Reply {
  response: Promise<Response>;
  /** Whether the client takes an event stream. If not, it gets the final message only. */
  canStream: boolean;
  /** Resolves when the client has taken the message, or is gone. */
  send(message: string): Promise<void>;
  /** Opens the stream if need be. A write is also the only way to notice that the client has left. */
  keepAlive(): void;
  /** Without a message, as for a cancelled request, the stream just ends. */
  end(message?: string, status?: number): void;
  /** Answers with an error of HTTP's instead, if nothing has been sent yet. */
  fail(error: unknown): boolean;
}

const STREAM_HEADERS = {
  "content-type": "text/event-stream",
  "cache-control": "no-store, no-transform",
  "x-accel-buffering": "no",
};

const encoder = new TextEncoder();

/** A line break in JSON is only ever white space, but it would end an event's data. */
function event(message: string): string {
  return `event: message\ndata: ${message.replace(/[\r\n]/g, " ")}\n\n`;
}

export function takesStream(accept: string | null): boolean {
  return accept === null || accept.includes("text/event-stream") || accept.includes("*/*");
}

export function openReply(request: Request, onGone: () => void): Reply {
  const { promise: response, resolve, reject } = Promise.withResolvers<Response>();
  const accept = request.headers.get("accept") ?? "*/*";
  const takesAny = accept.includes("*/*");
  const canStream = takesStream(accept);
  const mustStream = canStream && !takesAny && !accept.includes("application/json");
  let writer: WritableStreamDefaultWriter<Uint8Array> | undefined;
  let isOver = false;

  function write(text: string): Promise<void> {
    if (isOver || !canStream) return Promise.resolve();
    if (!writer) {
      const { readable, writable } = new IdentityTransformStream();
      writer = writable.getWriter();
      resolve(new Response(readable, { headers: STREAM_HEADERS }));
    }
    return writer.write(encoder.encode(text)).catch(onGone);
  }

  return {
    response,
    canStream,
    send: (message) => write(event(message)),
    keepAlive: () => void write(": keep-alive\n\n"),
    end(message?: string, status: number = 200): void {
      if (message !== undefined && !writer && (!mustStream || status !== 200)) resolve(jsonResponse(message, status));
      else if (!canStream) resolve(new Response(null, { status: 202 }));
      else void write(message === undefined ? ":\n\n" : event(message));
      if (!isOver) writer?.close().catch(() => undefined);
      isOver = true;
    },
    fail(error: unknown): boolean {
      if (writer) return false;
      isOver = true;
      reject(error);
      return true;
    },
  };
}
