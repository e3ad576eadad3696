import { log, logError } from "../../log.ts";
import { AUDIT_LIMITS } from "../../policy/limits.ts";
import { USER_AGENT } from "../../policy/protocol.ts";
import { atomically } from "../commit.ts";
import { type Core, once, perTenant, ringBy, within } from "../core.ts";
import { errand } from "../errands.ts";
import { changeOutbox, firstMessage, type Message, type Outbox, outboxOf, push, shift } from "./outbox.ts";
import { type Sink, sinksOf } from "./sinks.ts";

interface Failure {
  problem: string;
  isFinal?: boolean;
  retryAfterMs?: number;
}

const ANSWER_MS = 10_000;
/** How long one sink is sent to before it gives way to the others. */
const TURN_MS = 10_000;
const MESSAGES_PER_TURN = 500;
/** Only six requests wait for an answer at once, and sinks that hang must leave some for D1 and the upstreams. */
const SINKS_AT_ONCE = 3;
const FIRST_BACKOFF_MS = 1000;
const LONGEST_BACKOFF_MS = 300_000;
const GIVE_UP_MS = AUDIT_LIMITS.sinkDays * 86_400_000;

const turnsOf = perTenant(() => ({ running: new Map<string, Promise<void>>(), startedAt: new Map<string, number>() }));

function isCurrent(core: Core, { name, url }: Sink): boolean {
  return !core.meta.deleted && sinksOf(core).some((sink) => sink.name === name && sink.url === url);
}

async function send(core: Core, sink: Sink, message: Message): Promise<Failure | undefined> {
  const prepared = sink.prepare(message);
  if ("problem" in prepared) return prepared;
  const headers = { "content-type": "application/json", "user-agent": USER_AGENT, ...prepared.headers };
  const finished = new AbortController();
  const post = (unwanted: AbortSignal): Promise<Response> => {
    const signal = AbortSignal.any([unwanted, finished.signal]);
    return fetch(sink.url, { method: "POST", headers, body: prepared.body, redirect: "manual", signal });
  };
  try {
    const response = await within(
      ANSWER_MS,
      errand(core, () => isCurrent(core, sink), post),
    );
    if (!response) return { problem: `It did not answer within ${ANSWER_MS / 1000} s.` };
    await response.body?.cancel();
    const { ok, status } = response;
    if (ok) return undefined;
    const advice = status >= 300 && status < 400 ? " Redirects are not followed: give the final URL." : "";
    const retryAfterMs = Number(response.headers.get("retry-after")) * 1000 || 0;
    return { problem: `It answered ${status}.${advice}`, isFinal: sink.final.includes(status), retryAfterMs };
  } catch {
    return { problem: "The connection failed." };
  } finally {
    finished.abort();
  }
}

function noteFailure(core: Core, sink: string, outbox: Outbox, message: Message, failure: Failure): void {
  const now = Date.now();
  const backoff = FIRST_BACKOFF_MS * 2 ** outbox.failures++ * (0.8 + Math.random() / 5);
  outbox.retryAt = now + Math.round(Math.min(Math.max(backoff, failure.retryAfterMs ?? 0), LONGEST_BACKOFF_MS));
  outbox.problem = failure.problem;
  const dropped = failure.isFinal === true || now - message.queuedAt > GIVE_UP_MS;
  // At the back, a message that its receiver cannot take holds up no other.
  if (dropped) outbox.dropped++;
  else push(core, sink, outbox, message);
  log("sink.failed", { tenant: core.meta.name, sink, problem: failure.problem, failures: outbox.failures, dropped });
}

/** A message leaves its outbox only after the answer, so a restart in between sends it again. */
async function takeTurn(core: Core, sink: Sink): Promise<void> {
  const { name } = sink;
  const deadline = Date.now() + TURN_MS;
  for (let sent = 0; sent < MESSAGES_PER_TURN && Date.now() < deadline; sent++) {
    const before = outboxOf(core, name);
    const message = firstMessage(core, name, before);
    if (!message) return;
    const failure = await send(core, sink, message);
    if (!isCurrent(core, sink)) break;
    atomically(core, () =>
      changeOutbox(core, name, (outbox) => {
        // It may have been dropped meanwhile, to make room.
        if (firstMessage(core, name, outbox)?.id !== message.id) return;
        shift(core, name, outbox);
        if (failure) return noteFailure(core, name, outbox, message, failure);
        Object.assign(outbox, { failures: 0, retryAt: 0, problem: undefined, deliveredAt: Date.now() });
        outbox.delivered++;
      }),
    );
    if (failure) return ringBy(core, outboxOf(core, name).retryAt);
  }
  if (!core.meta.deleted) ringBy(core, Date.now());
}

/** Starts sending to the sinks that are due, without waiting for them, and says when to look again. */
export function tendSinks(core: Core, now: number): number | undefined {
  const { running, startedAt } = turnsOf(core);
  const sinks = sinksOf(core).toSorted((a, b) => (startedAt.get(a.name) ?? 0) - (startedAt.get(b.name) ?? 0));
  let due = Infinity;
  for (const sink of sinks) {
    const { first, next, retryAt } = outboxOf(core, sink.name);
    if (first === next) continue;
    if (retryAt <= now && !running.has(sink.name) && running.size < SINKS_AT_ONCE) {
      startedAt.set(sink.name, now);
      const turn = once(running, sink.name, () => takeTurn(core, sink));
      core.ctx.waitUntil(turn.catch((error: unknown) => logError("sink.turn_failed", error, core.meta.name)));
    }
    // Also for a turn that has started, since a restart would end it.
    due = Math.min(due, Math.max(retryAt, now));
  }
  return due === Infinity ? undefined : due;
}
