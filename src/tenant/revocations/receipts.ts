import { recent } from "../../policy/cache.ts";
import type { Caller } from "../../policy/caller.ts";
import { isoTime } from "../../policy/fields.ts";
import { Problem } from "../../policy/problem.ts";
import { type TeardownOutcome, teardownOutcome } from "../connections/teardown.ts";
import { type Core, perTenant } from "../core.ts";
import { tally } from "../record/tally.ts";
import { sortable, table } from "../store.ts";
import { activeRevocations, allRevocations, findRevocation, newestRevocation, type Revocation } from "./revocations.ts";
import { usageExpiry } from "./usage.ts";

/** What one agent of one user has done since a revocation. */
export interface AgentReport {
  agent: string | null;
  user: string;
  attempts: number;
  lastAttemptAt: string | null;
  /** When it was sent `list_changed`. Null for an agent that had no stream open. */
  notifiedAt: string | null;
  relistedAt: string | null;
}

export interface Receipt extends Revocation {
  /** Calls that it selects and that the record shows as allowed while it held. Anything but 0 is a fault. */
  allowedSince: number;
  attemptsSince: number;
  agents: AgentReport[];
  /** For a Remove that gave up tokens: how revoking them at their provider has gone. */
  provider?: TeardownOutcome;
}

export interface StaleAgent extends AgentReport {
  revocation: string;
  target: Revocation["target"];
}

type Who = Pick<Caller, "user" | "agent">;
type Attempts = Omit<AgentReport, "notifiedAt" | "relistedAt">;

/** By revocation, user and agent. */
const reports = table<Attempts>("agent-report");
/** By revocation and revision. One row for all whom a commit told, since its messages wait for the write. */
const notified = table<{ at: string; agents: Who[] }>("notified");
const allowed = table<number>("allowed-since");
/** By user, agent and revision: the first time that it listed its tools after each revocation. */
const listings = table<string>("listing");

/** The newest revocation that anyone has listed after. A fresh receipt, made while streams wait, then looks nobody up. */
const listedAfter = table<number>("listed-after");

const listedOf = perTenant(() => recent<number>(10_000));

export function countAttempts(core: Core, id: string, { user, agent }: Who, count: number, at: string): void {
  const key = [id, user, agent ?? ""];
  const attempts = (reports.get(core, key)?.attempts ?? 0) + count;
  reports.put(core, key, { agent: agent ?? null, user, attempts, lastAttemptAt: at });
}

export function noteNotified(core: Core, id: string, told: Who[]): void {
  const agents = told.map(({ user, agent }) => ({ user, agent }));
  notified.put(core, [id, sortable(core.meta.revision)], { at: isoTime(Date.now()), agents });
}

export function countAllowed(core: Core, id: string, count: number): void {
  allowed.put(core, [id], (allowed.get(core, [id]) ?? 0) + count);
}

export function noteListing(core: Core, { user, agent = "" }: Who): void {
  const revision = newestRevocation(core);
  const key = [user, agent, sortable(revision)];
  const listed = listedOf(core);
  const who = JSON.stringify([user, agent]);
  if (revision === 0 || listed.get(who) === revision) return;
  listed.set(who, revision);
  const now = Date.now();
  if (listings.get(core, key) !== undefined) return;
  listings.put(core, key, isoTime(now), usageExpiry(now));
  if ((listedAfter.get(core, []) ?? 0) < revision) listedAfter.put(core, [], revision);
}

function agentsOf(core: Core, { id, revision }: Revocation, only?: string): AgentReport[] {
  const found = new Map<string, AgentReport>();
  const nameOf = (user: string, agent?: string | null): string => JSON.stringify([user, agent ?? ""]);
  for (const report of reports.values(core, only === undefined ? [id] : [id, only])) {
    found.set(nameOf(report.user, report.agent), { ...report, notifiedAt: null, relistedAt: null });
  }
  for (const { at, agents } of notified.values(core, [id])) {
    for (const { user, agent = null } of agents.filter((who) => only === undefined || who.user === only)) {
      const known = found.get(nameOf(user, agent)) ?? {
        agent,
        user,
        attempts: 0,
        lastAttemptAt: null,
        notifiedAt: null,
      };
      found.set(nameOf(user, agent), { ...known, notifiedAt: known.notifiedAt ?? at, relistedAt: null });
    }
  }
  const mayHaveListed = (listedAfter.get(core, []) ?? 0) >= revision;
  return [...found.values()]
    .toSorted((a, b) => (nameOf(a.user, a.agent) < nameOf(b.user, b.agent) ? -1 : 1))
    .map((report) => {
      if (!mayHaveListed) return report;
      const since = [...listings.entries(core, [report.user, report.agent ?? ""])].find(
        ([key]) => Number(key[2]) >= revision,
      );
      return { ...report, relistedAt: since?.[1] ?? null };
    });
}

/** With `user`, it counts that user's agents only. */
export function receiptOf(core: Core, revocation: Revocation, user?: string): Receipt {
  tally(core);
  const agents = agentsOf(core, revocation, user);
  const attemptsSince = agents.reduce((sum, { attempts }) => sum + attempts, 0);
  const provider = revocation.owner === "user" ? teardownOutcome(core, revocation.id) : undefined;
  return { ...revocation, allowedSince: allowed.get(core, [revocation.id]) ?? 0, attemptsSince, agents, provider };
}

export function getReceipt(core: Core, id: string): Receipt {
  const revocation = findRevocation(core, id);
  if (!revocation) throw new Problem(404, "There is no such revocation. List the revocations to find its id.");
  return receiptOf(core, revocation);
}

export interface ReceiptQuery {
  status: Revocation["status"] | "all";
  limit: number;
  /** The revision to go on before. */
  cursor?: number;
}

export function listReceipts(core: Core, query: ReceiptQuery): { revocations: Receipt[]; next: string | null } {
  const { status, limit, cursor = Infinity } = query;
  const newestFirst =
    status === "active" ? activeRevocations(core).toSorted((a, b) => b.revision - a.revision) : allRevocations(core);
  const found = newestFirst.filter((each) => each.revision < cursor && (status === "all" || each.status === status));
  const revocations = found.slice(0, limit).map((revocation) => receiptOf(core, revocation));
  return { revocations, next: found.length > limit ? String(revocations.at(-1)?.revision) : null };
}

/** Agents that try what is revoked and have not listed their tools since. The busiest come first. */
export function staleAgents(core: Core): StaleAgent[] {
  tally(core);
  return activeRevocations(core)
    .flatMap((revocation) =>
      agentsOf(core, revocation)
        .filter(({ attempts, relistedAt }) => attempts > 0 && relistedAt === null)
        .map((report) => ({ ...report, revocation: revocation.id, target: revocation.target })),
    )
    .toSorted((a, b) => b.attempts - a.attempts);
}
