import type { Outcome } from "../policy/events.ts";
import { TENANT_NAME } from "../policy/fields.ts";
import { TIMES } from "../policy/limits.ts";
import type { Refusal } from "../policy/refusals.ts";
import type { Answer, Ask, Order, Route, Settlement } from "../tenant/calls/wire.ts";
import { type Outgoing, type Peer, send } from "../upstream/peer.ts";
import type { Arrival } from "./context.ts";
import { keepWatch, leave, linkTo, type Passenger, queueAsk } from "./link.ts";

/** Leave to send one request, at once. Only `admit` makes one, so a skipped check does not compile. */
export interface Admission {
  is: "admitted";
  route: Route;
  /** Absent while the route has no peer. It throws if the admission is used up, too old, or overtaken by a cut. */
  send?: (outgoing: Outgoing, url?: string) => Promise<Response>;
}

export type Admitted = Admission | Exclude<Answer, { is: "admitted" | "needs_arguments" }>;

/** Why a call was stopped from outside. */
export interface Halt {
  outcome: Extract<Outcome, "cut" | "cancelled" | "failed">;
  refusal?: Refusal;
  down?: boolean;
}

/** One call, from its first ask to its outcome. */
export interface Flight {
  readonly id: string;
  readonly signal: AbortSignal;
  /** Whether the upstream may have run it. */
  sent: boolean;
  halted?: Halt;
  /** Called about twice a second once the call has run for a moment. */
  onTick?: (now: number) => void;
  /** Called with each answer that the client gives to a request of this call's. */
  onAnswer?: (answer: string) => void;
  admit(): Promise<Admitted>;
  halt(halt: Halt): void;
  /** Ends the flight, and reports how it went if it is on record as running. */
  land(ending: Omit<Settlement, "id" | "durationMs">): void;
}

/** Longer arguments stay at the edge unless a rule turns out to read them. */
const INLINE_ARGUMENTS = 1024;
/** Most calls are over by then, and never cost a watch. A change that is waiting for one waits this long at most. */
const FIRST_TICK_MS = 25;
const TICK_MS = 500;
/** A reset of the object fails the batch that was under way, and the next one finds the new instance. */
const ATTEMPTS = 2;

const UNAVAILABLE: Admitted = { is: "refused", refusal: { code: "authority_unavailable" } };
const LEASE_OVER: Refusal = {
  code: "outcome_unknown",
  note: "The gateway stopped it, having lost touch with its own authority.",
};

export function takeOff(arrival: Arrival, question: Omit<Ask, "id">): Flight {
  const link = linkTo(arrival.tenant);
  const id = crypto.randomUUID();
  const startedAt = Date.now();
  const controller = new AbortController();
  const { signal } = controller;
  let withArguments = (question.call.args?.length ?? 0) <= INLINE_ARGUMENTS;
  /** Asks that are waiting, each with the time at which it is given up. */
  const waiting = new Map<(answer: undefined) => void, number>();
  /** Whether an ask went unanswered, and so may have left a record that needs an outcome. */
  let isUnsure = false;

  // Orders arrive in another request, where this one's I/O cannot be touched. A promise carries them over.
  const inbox: Order[] = [];
  let wake: () => void;
  const listen = (): void => void new Promise<void>((resolve) => (wake = resolve)).then(readInbox);
  const passenger: Passenger = {
    isWatched: false,
    order(order: Order): void {
      if (order.refusal || order.cancel) passenger.isWatched = false;
      inbox.push(order);
      wake();
    },
  };

  function readInbox(): void {
    listen();
    for (const order of inbox.splice(0)) {
      if (!link.passengers.has(id)) return;
      if (order.refusal) flight.halt({ outcome: "cut", refusal: order.refusal });
      else if (order.cancel) flight.halt({ outcome: "cancelled" });
      else if (order.answers) for (const answer of order.answers) flight.onAnswer?.(answer);
      else void askAgain();
    }
  }

  async function askAgain(): Promise<void> {
    withArguments = true;
    const answer = await admit();
    if (answer.is !== "admitted")
      flight.halt({ outcome: "cut", refusal: answer.is === "refused" ? answer.refusal : LEASE_OVER });
  }

  function tick(): void {
    const now = Date.now();
    for (const [giveUp, deadline] of waiting) if (now >= deadline) giveUp(undefined);
    timer = setTimeout(
      tick,
      Math.min(TICK_MS, passenger.heardAt === undefined ? FIRST_TICK_MS : (now - startedAt) * 8),
    );
    if (passenger.heardAt === undefined || flight.halted) return;
    passenger.isWatched = true;
    keepWatch(link, arrival);
    if (now + TICK_MS - passenger.heardAt > TIMES.lease) flight.halt({ outcome: "cut", refusal: LEASE_OVER });
    else flight.onTick?.(now);
  }

  function admission(route: Route, askedAt: number): Admission {
    let peer: Peer | undefined = route.peer;
    const sendOnce: Admission["send"] = (outgoing, url) => {
      const to = peer;
      peer = undefined;
      if (!to || Date.now() - askedAt > TIMES.admission) throw new Error("This admission is no longer good.");
      signal.throwIfAborted();
      return send(url === undefined ? to : { ...to, url }, outgoing, signal);
    };
    return { is: "admitted", route, send: peer && sendOnce };
  }

  async function admit(): Promise<Admitted> {
    if (!TENANT_NAME.test(arrival.tenant)) return { is: "unauthenticated" };
    const deadline = Date.now() + TIMES.authority;
    for (let failures = 0; failures < ATTEMPTS && Date.now() < deadline;) {
      const askedAt = Date.now();
      const call = withArguments ? question.call : { ...question.call, args: undefined };
      const { promise, resolve } = Promise.withResolvers<Answer | "overloaded" | undefined>();
      waiting.set(resolve, deadline);
      queueAsk(link, arrival, { ask: { id, sent: flight.sent, ...question, call }, resolve });
      const answer = await promise;
      waiting.delete(resolve);
      if (answer === undefined || answer === "overloaded") {
        isUnsure = true;
        failures += answer ? ATTEMPTS : 1;
      } else if (answer.is === "needs_arguments") {
        if (withArguments) break;
        withArguments = true;
      } else if (answer.is !== "admitted") return answer;
      else {
        passenger.heardAt ??= askedAt;
        if (Date.now() - askedAt <= TIMES.admission) return admission(answer.route, askedAt);
      }
    }
    return UNAVAILABLE;
  }

  const flight: Flight = {
    id,
    signal,
    sent: false,
    onTick: undefined,
    admit,
    halt(halt: Halt): void {
      flight.halted ??= halt;
      controller.abort();
    },
    land(ending): void {
      clearTimeout(timer);
      for (const giveUp of waiting.keys()) giveUp(undefined);
      const isOnRecord = passenger.heardAt !== undefined || isUnsure;
      leave(link, arrival, id, isOnRecord ? { id, durationMs: Date.now() - startedAt, ...ending } : undefined);
    },
  };
  let timer = setTimeout(tick, FIRST_TICK_MS);
  link.passengers.set(id, passenger);
  listen();
  return flight;
}
