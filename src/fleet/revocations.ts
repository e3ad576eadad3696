import { randomId } from "../identity/seal.ts";
import { isoTime } from "../policy/fields.ts";
import { Problem } from "../policy/problem.ts";
import { type RevocationInput, selectorOf } from "../policy/revocation.ts";
import type { Selector } from "../policy/selector.ts";
import { type Core, perTenant, ringBy } from "../tenant/core.ts";
import type { ReceiptQuery } from "../tenant/revocations/receipts.ts";
import { newRevocation, noteOf, samenessOf } from "../tenant/revocations/revocations.ts";
import { table } from "../tenant/store.ts";
import { changeFleet } from "./change.ts";
import { type Coverage, forgetJob, type Progress, progressOf, resumeJob, startJob, type Topic } from "./jobs.ts";
import type { FleetRevocation, Tally } from "./wire.ts";

export interface FleetReceipt extends FleetRevocation, Omit<Tally, "resealed" | "unreadable"> {
  /** Who has confirmed the revocation or, once it is lifted, the lift. */
  tenants: Coverage;
}

interface Entry {
  revocation: FleetRevocation;
  /** Names the request both as it was written and as it was understood, so that either form is a repeat. */
  forms: string[];
  /** How far it had got when it ended. */
  final?: Progress;
}

const active = table<Entry>("fleet-revocation");
const ended = table<Entry>("ended-fleet-revocation");

const activeOf = perTenant((core) => new Map(active.values(core).map((entry) => [entry.revocation.id, entry])));

function topicOf(id: string): Topic {
  return { kind: "revocation", name: id };
}

function requireEntry(core: Core, id: string): Entry {
  const entry = activeOf(core).get(id) ?? ended.get(core, [id]);
  if (!entry) throw new Problem(404, "There is no such fleet revocation. List them to find its id.");
  return entry;
}

export function requireRevocation(core: Core, id: string): FleetRevocation {
  return requireEntry(core, id).revocation;
}

export function revocationsInForce(core: Core): FleetRevocation[] {
  return Array.from(activeOf(core).values(), ({ revocation }) => revocation).toSorted(
    (a, b) => a.revision - b.revision,
  );
}

function formOf(target: Selector, input: RevocationInput): string {
  return samenessOf("fleet", target, input, undefined);
}

/** The id of the revocation in force that this request repeats, if there is one. Its job is taken up again. */
export function repeatRevocation(core: Core, input: RevocationInput): string | undefined {
  const form = formOf(selectorOf(input), input);
  const id = [...activeOf(core).values()].find(({ forms }) => forms.includes(form))?.revocation.id;
  if (id !== undefined) resumeJob(core, topicOf(id));
  return id;
}

/** Stores a revocation of `target`, which is how `input` was understood. `advance` then delivers it. */
export function revokeFleet(core: Core, input: RevocationInput, target: Selector, by: string): string {
  const repeated = repeatRevocation(core, input) ?? repeatRevocation(core, { ...input, ...target });
  if (repeated !== undefined) return repeated;
  const id = randomId("rev");
  const revocation: FleetRevocation = newRevocation(core, id, { owner: "fleet", by }, target, input);
  changeFleet(core, noteOf("revocation.create", by, revocation), () => {
    const entry = { revocation, forms: [formOf(selectorOf(input), input), formOf(target, input)] };
    activeOf(core).set(id, entry);
    active.put(core, [id], entry);
    startJob(core, topicOf(id));
    if (input.expiresAt !== undefined) ringBy(core, Date.parse(input.expiresAt));
  });
  return id;
}

function end(core: Core, { revocation }: Entry, status: "lifted" | "expired", by: string): number {
  const { id } = revocation;
  const note = noteOf(status === "lifted" ? "revocation.lift" : "revocation.expire", by, revocation);
  return changeFleet(core, note, (revision) => {
    const final = progressOf(core, topicOf(id));
    const over = { ...revocation, status, endedAt: isoTime(Date.now()), endedBy: by };
    activeOf(core).delete(id);
    active.delete(core, [id]);
    ended.put(core, [id], { revocation: over, forms: [], final });
    // Each tenant ends an expired one by its own clock.
    if (status === "lifted") startJob(core, topicOf(id));
    else forgetJob(core, topicOf(id));
    return revision;
  });
}

/** Gives the revision of the lift. Lifting one that has ended only tries its pending tenants again. */
export function liftFleet(core: Core, id: string, by: string): number {
  const entry = requireEntry(core, id);
  if (entry.revocation.status === "active") return end(core, entry, "lifted", by);
  resumeJob(core, topicOf(id));
  return core.meta.revision;
}

export function expireFleetRevocations(core: Core, now: number): number {
  let next = Infinity;
  for (const entry of activeOf(core).values()) {
    const { expiresAt } = entry.revocation;
    const due = expiresAt === undefined ? Infinity : Date.parse(expiresAt);
    if (due <= now) end(core, entry, "expired", "callgate");
    else next = Math.min(next, due);
  }
  return next;
}

/** Its counts are as of each tenant's confirmation. */
function receiptOf(core: Core, { revocation, final }: Entry): FleetReceipt {
  const { tally, tenants } =
    final && revocation.status === "expired" ? final : progressOf(core, topicOf(revocation.id));
  const { allowedSince, attemptsSince, agents } = tally;
  const { inFlight, lastAllowedAt } = final?.tally ?? tally;
  return { ...revocation, inFlight, lastAllowedAt, allowedSince, attemptsSince, agents, tenants };
}

export function getFleetReceipt(core: Core, id: string): FleetReceipt {
  expireFleetRevocations(core, Date.now());
  return receiptOf(core, requireEntry(core, id));
}

export function listFleetReceipts(
  core: Core,
  { status, limit, cursor = Infinity }: ReceiptQuery,
): { revocations: FleetReceipt[]; next: string | null } {
  expireFleetRevocations(core, Date.now());
  const found = [...activeOf(core).values(), ...(status === "active" ? [] : ended.values(core))]
    .filter(({ revocation }) => revocation.revision < cursor && (status === "all" || revocation.status === status))
    .toSorted((a, b) => b.revocation.revision - a.revocation.revision);
  const revocations = found.slice(0, limit).map((entry) => receiptOf(core, entry));
  return { revocations, next: found.length > limit ? String(revocations.at(-1)?.revision) : null };
}
