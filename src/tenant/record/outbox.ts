import { AUDIT_LIMITS } from "../../policy/limits.ts";
import type { Core } from "../core.ts";
import { table } from "../store.ts";

export interface Message {
  /** The same on every attempt, so that a receiver can tell a repeat. */
  id: string;
  body: string;
  queuedAt: number;
}

/** What waits for one sink, and how sending to it has gone. */
export interface Outbox {
  /** The messages are numbered from `first` up to, but not including, `next`. */
  first: number;
  next: number;
  /** The characters in their bodies. */
  length: number;
  delivered: number;
  dropped: number;
  /** Attempts that have failed since one last worked. */
  failures: number;
  retryAt: number;
  problem?: string;
  deliveredAt?: number;
}

const EMPTY: Outbox = { first: 0, next: 0, length: 0, delivered: 0, dropped: 0, failures: 0, retryAt: 0 };

const outboxes = table<Outbox>("outbox");
const messages = table<Message>("outbox-message");

export function outboxOf(core: Core, sink: string): Outbox {
  return outboxes.get(core, [sink]) ?? { ...EMPTY };
}

export function changeOutbox(core: Core, sink: string, change: (outbox: Outbox) => void): void {
  const outbox = outboxOf(core, sink);
  change(outbox);
  outboxes.put(core, [sink], outbox);
}

export function firstMessage(core: Core, sink: string, { first }: Outbox): Message | undefined {
  return messages.get(core, [sink, String(first)]);
}

export function shift(core: Core, sink: string, outbox: Outbox): void {
  outbox.length -= firstMessage(core, sink, outbox)?.body.length ?? 0;
  messages.delete(core, [sink, String(outbox.first++)]);
}

/** Adds a message at the end. A sink that is long gone must not fill the object, so the oldest make room. */
export function push(core: Core, sink: string, outbox: Outbox, message: Message): void {
  messages.put(core, [sink, String(outbox.next++)], message);
  outbox.length += message.body.length;
  while (outbox.next - outbox.first > AUDIT_LIMITS.sinkMessages || outbox.length > AUDIT_LIMITS.sinkLength) {
    shift(core, sink, outbox);
    outbox.dropped++;
  }
}

/** Forgets the sinks that are not among `kept`, and lets the others be tried at once. */
export function resetOutboxes(core: Core, kept: string[]): void {
  for (const [[sink = ""], outbox] of Array.from(outboxes.entries(core))) {
    if (kept.includes(sink)) {
      if (outbox.retryAt > 0) outboxes.put(core, [sink], { ...outbox, retryAt: 0 });
      continue;
    }
    messages.clear(core, [sink]);
    outboxes.delete(core, [sink]);
  }
}
