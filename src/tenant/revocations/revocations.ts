import { randomId } from "../../identity/seal.ts";
import type { Caller } from "../../policy/caller.ts";
import { fingerprint } from "../../policy/digest.ts";
import { isoTime } from "../../policy/fields.ts";
import { LIMITS } from "../../policy/limits.ts";
import type { Endpoint } from "../../policy/policy.ts";
import { Problem } from "../../policy/problem.ts";
import {
  isInForce,
  type Owner,
  OWNERS,
  type RevocationInput,
  type RevocationRule,
  selectorOf,
} from "../../policy/revocation.ts";
import { ruleIndex, type RuleIndex } from "../../policy/rule-index.ts";
import type { Selector } from "../../policy/selector.ts";
import { followerOf } from "../calls/in-flight.ts";
import { commit, type Committed, enforce, type InFlight } from "../commit.ts";
import { type Core, fence, perTenant, ringBy } from "../core.ts";
import type { ChangeNote } from "../record/journal.ts";
import { tally } from "../record/tally.ts";
import { table } from "../store.ts";
import { lastAllowedAt } from "./usage.ts";

export interface Revocation extends Pick<
  RevocationInput,
  "reason" | "message" | "expiresAt" | "issuedBefore" | "keepListed"
> {
  id: string;
  /** The revision from which it holds. */
  revision: number;
  at: string;
  by: string;
  owner: Owner;
  target: Selector;
  inFlight: InFlight;
  lastAllowedAt: string | null;
  status: "active" | "lifted" | "expired";
  endedAt?: string;
  endedBy?: string;
}

/** Who revokes or lifts. A user's own revocations always select that user. */
export interface Author {
  owner: Owner;
  by: string;
  /** For the owner "user". */
  user?: string;
}

/** What goes with a revocation, within its own commit. */
export interface Extras {
  /** The id that the fleet gave it. */
  id?: string;
  apply?: () => void;
}

interface Active {
  revocation: Revocation;
  rule: RevocationRule;
  /** The same for a repeat of the same request. */
  sameness: string;
}

const active = table<Revocation>("revocation");
/** Kept apart, so that opening a tenant reads only what is in force. */
const ended = table<Revocation>("ended-revocation");

function timeOf(text: string | undefined): number | undefined {
  return text === undefined ? undefined : Date.parse(text);
}

export function ruleOf(id: string, order: number, selector: Selector, terms: RevocationInput): RevocationRule {
  const { keepListed, message } = terms;
  return {
    id,
    order,
    selector,
    keepListed,
    message,
    expiresAt: timeOf(terms.expiresAt),
    issuedBefore: timeOf(terms.issuedBefore),
  };
}

export function samenessOf(owner: Owner, target: Selector, terms: RevocationInput, id: string | undefined): string {
  const tool = Array.isArray(target.tool) ? target.tool.toSorted() : target.tool && [target.tool];
  return owner === "fleet" && id
    ? id
    : fingerprint([owner, { ...target, tool }, timeOf(terms.expiresAt), timeOf(terms.issuedBefore)]);
}

function activate(revocation: Revocation): Active {
  const { id, revision, owner, target } = revocation;
  return {
    revocation,
    rule: ruleOf(id, revision, target, revocation),
    sameness: samenessOf(owner, target, revocation, id),
  };
}

function countOwned(owned: Map<string, number>, { owner, target: { user = "" } }: Revocation, change: 1 | -1): void {
  if (owner === "user") owned.set(user, (owned.get(user) ?? 0) + change);
}

const memoryOf = perTenant((core) => {
  const all = active.values(core).map(activate);
  const owned = new Map<string, number>();
  for (const { revocation } of all) countOwned(owned, revocation, 1);
  return {
    owned,
    byId: new Map(all.map((each) => [each.revocation.id, each])),
    bySameness: new Map(all.map((each) => [each.sameness, each])),
    index: ruleIndex(
      all.map(({ rule }) => rule),
      true,
    ),
    newest: all.reduce((newest, { rule }) => Math.max(newest, rule.order), 0),
  };
});

export function revocationIndex(core: Core): RuleIndex<RevocationRule> {
  return memoryOf(core).index;
}

/** The revision of the latest revocation. */
export function newestRevocation(core: Core): number {
  return memoryOf(core).newest;
}

export function activeRevocations(core: Core): Revocation[] {
  return Array.from(memoryOf(core).byId.values(), ({ revocation }) => revocation);
}

export function allRevocations(core: Core): Revocation[] {
  return [...activeRevocations(core), ...ended.values(core)].toSorted((a, b) => b.revision - a.revision);
}

export function findRevocation(core: Core, id: string): Revocation | undefined {
  return memoryOf(core).byId.get(id)?.revocation ?? ended.get(core, [id]);
}

/** Whether the whole of this upstream is revoked for a caller, so that nothing may be sent to it in their name. */
export function isCutOff(core: Core, endpoint: Endpoint, who: Caller | string): boolean {
  const caller =
    typeof who === "string"
      ? { user: who, groups: core.state.groups.get(who) ?? [], scopes: [], issuedAt: Date.now() }
      : who;
  return revocationIndex(core)
    .matching(caller, endpoint)
    .some((rule) => isInForce(rule, caller, Date.now()) && !rule.selector.when && !rule.selector.scope);
}

export function noteOf(
  action: string,
  by: string,
  { id, target, owner, reason }: Pick<Revocation, "id" | "target" | "owner" | "reason">,
): ChangeNote {
  const { user, agent, server, tool, version } = target;
  const details = { target, owner, reason };
  return {
    action,
    by,
    revocation: id,
    user,
    agent,
    server,
    tool: typeof tool === "string" ? tool : undefined,
    version,
    details,
  };
}

function save(core: Core, revocation: Revocation): void {
  if (!core.meta.deleted) (revocation.status === "active" ? active : ended).put(core, [revocation.id], revocation);
}

function checkRoom(core: Core, user: string): void {
  if ((memoryOf(core).owned.get(user) ?? 0) < LIMITS.revocationsPerUser) return;
  throw new Problem(
    429,
    `With ${LIMITS.revocationsPerUser} revocations in force, a user can switch off no more tools. Restore some, or remove whole servers.`,
  );
}

/** A revocation as the next change will store it, in a tenant or in the fleet. */
export function newRevocation(
  core: Core,
  id: string,
  { owner, by }: Author,
  target: Selector,
  { reason, message, expiresAt, issuedBefore, keepListed }: RevocationInput,
): Omit<Revocation, "inFlight" | "lastAllowedAt"> {
  const made = { id, revision: core.meta.revision + 1, at: isoTime(Date.now()), by, owner, target };
  return { ...made, status: "active", reason, message, expiresAt, issuedBefore, keepListed };
}

/** Whether this owner has this very revocation in force. */
export function isRepeat(core: Core, input: RevocationInput, { owner }: Author): boolean {
  return memoryOf(core).bySameness.has(samenessOf(owner, selectorOf(input), input, undefined));
}

/** Commits a revocation whose selector has been checked. A repeat of one in force waits for its calls again. */
export async function revoke(
  core: Core,
  input: RevocationInput,
  author: Author,
  extras: Extras = {},
): Promise<Revocation> {
  const { owner, by } = author;
  const target = selectorOf(input);
  const memory = memoryOf(core);
  const repeated = memory.bySameness.get(samenessOf(owner, target, input, extras.id))?.revocation;
  // Removing a server or an agent is never refused, or an agent could use up the room and so keep itself.
  if (!repeated && author.user !== undefined && target.tool !== undefined) checkRoom(core, author.user);

  tally(core);
  const id = extras.id ?? randomId("rev");
  const revocation: Revocation = repeated ?? {
    ...newRevocation(core, id, author, target, input),
    inFlight: { finished: 0, cut: 0, unconfirmed: 0 },
    lastAllowedAt: lastAllowedAt(core, ruleOf(id, 0, target, input)),
  };
  const follow = followerOf(revocation, () => save(core, revocation));

  let committed: Promise<Committed>;
  if (repeated && !extras.apply) {
    fence(core);
    committed = enforce(core, repeated.id, follow);
  } else {
    const apply = (): void => {
      extras.apply?.();
      if (repeated) return;
      const added = activate(revocation);
      memory.byId.set(id, added);
      memory.bySameness.set(added.sameness, added);
      memory.index.add(added.rule);
      countOwned(memory.owned, revocation, 1);
      memory.newest = revocation.revision;
      save(core, revocation);
      ringBy(core, added.rule.expiresAt ?? Infinity);
    };
    committed = commit(core, noteOf("revocation.create", by, revocation), apply, follow);
  }
  await committed;
  return revocation;
}

function endRevocation(
  core: Core,
  { revocation, rule, sameness }: Active,
  status: "lifted" | "expired",
  by: string,
): Promise<Committed> {
  // What was allowed while it held is counted against the revocations in force, so count before it goes.
  tally(core);
  return commit(core, noteOf(status === "lifted" ? "revocation.lift" : "revocation.expire", by, revocation), () => {
    const { byId, bySameness, index, owned } = memoryOf(core);
    countOwned(owned, revocation, -1);
    byId.delete(revocation.id);
    bySameness.delete(sameness);
    index.remove(rule);
    active.delete(core, [revocation.id]);
    save(core, Object.assign(revocation, { status, endedAt: isoTime(Date.now()), endedBy: by }));
  });
}

/** Lifting one that has ended already changes nothing. */
export function lift(core: Core, id: string, { owner, by, user }: Author): Promise<Committed> {
  const revocation = findRevocation(core, id);
  if (!revocation || (revocation.owner === "user" && owner === "user" && revocation.target.user !== user)) {
    throw new Problem(404, "There is no such revocation. List the revocations to find its id.");
  }
  if (OWNERS.indexOf(revocation.owner) > OWNERS.indexOf(owner)) {
    throw new Problem(403, `This revocation belongs to the ${revocation.owner}, and can be lifted only at that level.`);
  }
  const found = memoryOf(core).byId.get(id);
  return found ? endRevocation(core, found, "lifted", by) : enforce(core, id);
}

/** `decide` stops counting a revocation at its expiry by itself. This records that, and tells the agents. */
export function expireRevocations(core: Core, now: number): number {
  let next = Infinity;
  for (const each of memoryOf(core).byId.values()) {
    const { expiresAt = Infinity } = each.rule;
    if (expiresAt <= now) void endRevocation(core, each, "expired", "callgate");
    else next = Math.min(next, expiresAt);
  }
  return next;
}
