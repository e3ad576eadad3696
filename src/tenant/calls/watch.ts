import { TIMES } from "../../policy/limits.ts";
import { type Core, fence, perTenant, within } from "../core.ts";
import { callsOf, type Running } from "./running.ts";
import type { Order } from "./wire.ts";

/** An order that its Worker has not acted on for this long may have been lost, and is given again. */
const RETELL_MS = 500;

interface Watches {
  /** Calls with an order to pass on. */
  flagged: Set<Running>;
  /** Wakes the watch that each isolate has open. */
  held: Map<string, () => void>;
}

const watchesOf = perTenant((): Watches => ({ flagged: new Set(), held: new Map() }));

/** Passes on what has just been set on a running call, now or when its Worker next looks. */
export function flag(core: Core, call: Running): void {
  const { flagged, held } = watchesOf(core);
  call.toldAt = undefined;
  flagged.add(call);
  held.get(call.isolate)?.();
}

function dueOrders(core: Core, isolate: string, now: number): Order[] {
  const { flagged } = watchesOf(core);
  const { running } = callsOf(core);
  const orders: Order[] = [];
  for (const call of flagged) {
    const { id, refusal, cancel, doubted, answers } = call;
    if (!running.has(id) || !(refusal || cancel || doubted || answers)) flagged.delete(call);
    else if (call.isolate === isolate && now - (call.toldAt ?? -Infinity) >= RETELL_MS) {
      if (answers) orders.push({ id, answers });
      if (refusal || cancel || doubted) orders.push({ id, refusal, cancel });
      call.answers = undefined;
      call.toldAt = now;
    }
  }
  return orders;
}

/**
 * One isolate's watch over all of its running calls. It answers as soon as there is an order, and
 * otherwise after a few seconds, which is how the Worker knows that the authority is still there.
 */
export async function watch(core: Core, isolate: string, ids: readonly string[]): Promise<Order[]> {
  const { running } = callsOf(core);
  const now = Date.now();
  const orders = dueOrders(core, isolate, now);
  for (const id of ids) {
    const call = running.get(id);
    if (call) call.heardAt = now;
    // A change could no longer reach a call that the authority has given up on, so it must not go on.
    else orders.push({ id, refusal: { code: "outcome_unknown", note: "The gateway lost track of the call." } });
  }
  if (orders.length > 0) return orders;

  const { held } = watchesOf(core);
  const { promise: woken, resolve: wake } = Promise.withResolvers<void>();
  held.get(isolate)?.();
  held.set(isolate, wake);
  await within(TIMES.watchHold, woken);
  if (!core.meta.deleted) fence(core);
  if (held.get(isolate) !== wake) return [];
  held.delete(isolate);
  return dueOrders(core, isolate, Date.now());
}
