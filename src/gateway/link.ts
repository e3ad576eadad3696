// One isolate's line to one tenant. Many requests share it, and a request's I/O cannot be used by another.
// So each trip to the object is made by one of the requests, under its own waitUntil, and the others get
// their answers as plain values.

import { TIMES } from "../policy/limits.ts";
import type { Answer, Ask, Order, Settlement } from "../tenant/calls/wire.ts";
import { within } from "../tenant/core.ts";
import type { Arrival } from "./context.ts";

/** The request that makes a trip. */
export type Carrier = Pick<Arrival, "env" | "ctx">;

/** A call as its link knows it. `order` may be called from any request. */
export interface Passenger {
  /** Set once it is admitted: when the authority last showed that it could still stop this call. */
  heardAt?: number;
  /** Whether it has run long enough to need a watch. */
  isWatched: boolean;
  order(order: Order): void;
}

interface Waiter {
  ask: Ask;
  /** Undefined: the object was not reached. */
  resolve(answer: Answer | "overloaded" | undefined): void;
}

/** One request's turn at keeping the watch. */
interface Shift {
  startedAt: number;
  askedAt: number;
}

export interface Link {
  tenant: string;
  isolate: string;
  passengers: Map<string, Passenger>;
  waiters: Waiter[];
  settlements: Settlement[];
  /** When the next batch is due to leave. One that is overdue has lost the request that was to send it. */
  dueAt: number;
  underWay: number;
  shift?: Shift;
}

/** How long an outcome waits for an admission to travel with. A change that waits for it waits this much longer. */
const SETTLE_LINGER_MS = 10;
const SETTLE_RETRY_MS = 1000;
const OVERDUE_MS = 100;
const MAX_LINGER_MS = 8;
/** Company enough. A burst would otherwise be read to its end before any timer let its first call go. */
const FULL_BATCH = 16;
const PASSENGERS_PER_LINGER_MS = 40;
/** Outcomes kept while the object cannot be reached. It records the rest as unknown. */
const SETTLEMENTS_KEPT = 10_000;
/** Characters of arguments in one batch, which must fit in an RPC message. */
const BATCH_ARGUMENTS = 8_000_000;
const WATCH_DEADLINE_MS = TIMES.watchHold + 2000;
/** Well within the 30 s that waitUntil keeps a request alive after its own call has ended. */
const SHIFT_MS = 15_000;

const links = new Map<string, Link>();

export function linkTo(tenant: string): Link {
  let link = links.get(tenant);
  if (!link) {
    const isolate = crypto.randomUUID();
    link = {
      tenant,
      isolate,
      passengers: new Map(),
      waiters: [],
      settlements: [],
      dueAt: Infinity,
      underWay: 0,
    };
    links.set(tenant, link);
  }
  return link;
}

function dropIfIdle(link: Link): void {
  const isIdle = link.passengers.size + link.waiters.length + link.settlements.length + link.underWay === 0;
  if (isIdle && links.get(link.tenant) === link) links.delete(link.tenant);
}

function nextWaiters(link: Link): Waiter[] {
  let room = BATCH_ARGUMENTS;
  const over = link.waiters.findIndex(({ ask }) => (room -= ask.call.args?.length ?? 0) < 0);
  // A call that has given up is left behind, so that it is not admitted with nobody there to end it.
  return link.waiters.splice(0, over > 0 ? over : Infinity).filter(({ ask }) => link.passengers.has(ask.id));
}

async function sendBatch(link: Link, carrier: Carrier, retries: number): Promise<void> {
  const waiters = nextWaiters(link);
  const settlements = link.settlements.splice(0);
  link.dueAt = Infinity;
  if (link.waiters.length > 0) depart(link, carrier, 0);
  if (waiters.length + settlements.length === 0) return dropIfIdle(link);
  link.underWay++;
  try {
    const batch = { isolate: link.isolate, asks: waiters.map(({ ask }) => ask), settlements };
    const exchanged = carrier.env.TENANT.getByName(link.tenant).exchange(batch) as unknown as Promise<Answer[]>;
    const answers = await within(TIMES.authority, exchanged);
    if (!answers) throw new Error("The object did not answer.");
    for (const [index, waiter] of waiters.entries()) waiter.resolve(answers[index]);
  } catch (error) {
    const failure = (error as { overloaded?: boolean }).overloaded ? "overloaded" : undefined;
    for (const waiter of waiters) waiter.resolve(failure);
    link.settlements = [...settlements, ...link.settlements].slice(-SETTLEMENTS_KEPT);
    if (settlements.length > 0 && retries < TIMES.orphan / SETTLE_RETRY_MS)
      depart(link, carrier, SETTLE_RETRY_MS, retries + 1);
  } finally {
    link.underWay--;
    dropIfIdle(link);
  }
}

/** Sees to it that a batch leaves within `delay` milliseconds. */
function depart(link: Link, carrier: Carrier, delay: number, retries: number = 0): void {
  const now = Date.now();
  if (link.dueAt <= now + delay && link.dueAt > now - OVERDUE_MS) return;
  const dueAt = (link.dueAt = now + delay);
  const leave = (): Promise<void> | undefined => (link.dueAt === dueAt ? sendBatch(link, carrier, retries) : undefined);
  carrier.ctx.waitUntil(delay === 0 ? sendBatch(link, carrier, retries) : scheduler.wait(delay).then(leave));
}

/** Joins the next batch, never one that has left. A lone call leaves at once; under load it waits a moment for company. */
export function queueAsk(link: Link, carrier: Carrier, waiter: Waiter): void {
  link.waiters.push(waiter);
  const crowd = link.passengers.size - 1;
  const isDue = crowd === 0 || link.waiters.length >= FULL_BATCH;
  const linger = isDue ? 0 : 1 + link.underWay + Math.floor(crowd / PASSENGERS_PER_LINGER_MS);
  depart(link, carrier, Math.min(linger, MAX_LINGER_MS));
}

export function leave(link: Link, carrier: Carrier, id: string, settlement?: Settlement): void {
  link.passengers.delete(id);
  if (!settlement) return dropIfIdle(link);
  link.settlements.push(settlement);
  depart(link, carrier, settlement.outcome === "cut" ? 1 : SETTLE_LINGER_MS);
}

/** False if the object was not reached. */
async function watchOnce(link: Link, { env }: Carrier): Promise<boolean> {
  const watched = [...link.passengers].filter(([, { heardAt }]) => heardAt !== undefined);
  const ids = watched.map(([id]) => id);
  const watching = Promise.try(
    () => env.TENANT.getByName(link.tenant).watch(link.isolate, ids) as unknown as Promise<Order[]>,
  );
  const orders = await within(WATCH_DEADLINE_MS, watching).catch(() => undefined);
  if (!orders) return false;
  const now = Date.now();
  for (const [, passenger] of watched) passenger.heardAt = now;
  for (const order of orders) link.passengers.get(order.id)?.order(order);
  return true;
}

/** After a failure it stops, and some call's own timer starts the next, so that a dead object is not asked in a tight loop. */
async function watchOn(link: Link, carrier: Carrier, shift: Shift): Promise<void> {
  const isWanted = (): boolean => link.passengers.values().some(({ isWatched }) => isWatched);
  while ((await watchOnce(link, carrier)) && link.shift === shift && isWanted()) {
    shift.askedAt = Date.now();
    if (shift.askedAt - shift.startedAt > SHIFT_MS + WATCH_DEADLINE_MS) break;
  }
  if (link.shift === shift) link.shift = undefined;
}

/** Keeps one watch open for all the running calls of this isolate. A new shift begins before the old one ends. */
export function keepWatch(link: Link, carrier: Carrier): void {
  const now = Date.now();
  const { startedAt, askedAt } = link.shift ?? { startedAt: 0, askedAt: 0 };
  if (now - startedAt < SHIFT_MS && now - askedAt <= WATCH_DEADLINE_MS) return;
  link.shift = { startedAt: now, askedAt: now };
  carrier.ctx.waitUntil(watchOn(link, carrier, link.shift));
}
