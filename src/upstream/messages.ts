import { createParser } from "eventsource-parser";
import { elements, type Entry, isObject, type Members, twoLevels } from "../policy/json.ts";
import { LIMITS } from "../policy/limits.ts";
import { chunksOf, mediaType, readText } from "./body.ts";
import { parseOutline } from "./outline.ts";
import { UpstreamError } from "./upstream-error.ts";

/** One JSON-RPC message, both as text and parsed in outline. Only the text is ever passed on. */
export interface Message {
  text: string;
  fields: Members;
  /** The members of its result. */
  result: Entry[];
  value: { id?: unknown; method?: unknown; params?: unknown; result?: unknown; error?: unknown };
}

/** Where an older upstream's stream got to, in case it closes the stream and asks to be polled. */
export interface StreamPosition {
  lastEventId?: string;
  retryMs?: number;
}

function tooLarge(): UpstreamError {
  return new UpstreamError(
    "outcome_unknown",
    `The server's answer is over the limit of ${LIMITS.resultBytes >> 20} MiB.`,
  );
}

function unreadable(): UpstreamError {
  return new UpstreamError("outcome_unknown", "The server's answer is not JSON-RPC.", { unreadable: true });
}

export function parseMessages(text: string): Message[] {
  let value: unknown;
  try {
    value = parseOutline(text);
  } catch {
    throw unreadable();
  }
  if (isObject(value)) {
    const levels = twoLevels(text, "result");
    return [{ text, fields: new Map(levels?.outer), result: levels?.inner ?? [], value }];
  }
  // 2025-03-26 lets a server send a batch.
  if (Array.isArray(value) && value.every(isObject)) return elements(text).flatMap(parseMessages);
  throw unreadable();
}

export function isEventStream(response: Response): boolean {
  return mediaType(response) === "text/event-stream";
}

/** The messages of an answer that is one JSON body. */
export function bodyMessages(response: Response): Promise<Message[]> {
  return readText(response, LIMITS.resultBytes).then((text) => {
    if (text === undefined) throw tooLarge();
    return parseMessages(text);
  });
}

/** The messages of an answer in either form, each as soon as it is whole. */
export async function* messagesOf(response: Response, position: StreamPosition = {}): AsyncGenerator<Message> {
  if (!isEventStream(response)) {
    yield* await bodyMessages(response);
    return;
  }
  const ready: string[] = [];
  const parser = createParser({
    maxBufferSize: LIMITS.resultBytes,
    onEvent({ id, event = "message", data }) {
      position.lastEventId = id ?? position.lastEventId;
      if (data.length > LIMITS.resultBytes) throw tooLarge();
      if (event === "message" && data.trim() !== "") ready.push(data);
    },
    onRetry(retryMs) {
      position.retryMs = retryMs;
    },
    onError({ type }) {
      if (type === "max-buffer-size-exceeded") throw tooLarge();
    },
  });
  const streamDecoder = new TextDecoder();
  const chunks = chunksOf(response);
  let chunk: Uint8Array | undefined;
  try {
    while ((chunk = await chunks.read())) {
      parser.feed(streamDecoder.decode(chunk, { stream: true }));
      for (const data of ready.splice(0)) yield* parseMessages(data);
    }
  } finally {
    if (chunk) chunks.cancel();
  }
}

/** Whether this answers the request `id`. An error that a server could not tie to a request answers it too. */
export function isAnswerTo({ value }: Message, id: string | number): boolean {
  if (value.method !== undefined) return false;
  return isObject(value.error) ? (value.id ?? id) === id : isObject(value.result) && value.id === id;
}
