import { randomId } from "../identity/seal.ts";
import { isoTime } from "../policy/fields.ts";
import { Problem } from "../policy/problem.ts";
import { type Core, fence, perTenant } from "../tenant/core.ts";
import { BEING_DELETED } from "../tenant/lifecycle.ts";
import { record } from "../tenant/record/journal.ts";
import { type Returned, returned, tenantOf } from "../tenant/remote.ts";
import { table } from "../tenant/store.ts";
import { retrySoon } from "./jobs.ts";
import { launch } from "./lanes.ts";
import { revocationsInForce } from "./revocations.ts";
import { requireTemplate } from "./templates.ts";
import type { Welcome } from "./wire.ts";

export interface Member {
  name: string;
  id: string;
  createdAt: string;
  /** The template that it extends comes last. Until a move is settled, it hears of the earlier one too. */
  templates: string[];
  /** Rises each time that the tenant joins, so that a report from before then can be told apart and ignored. */
  ticket: number;
  /** Set from the request to delete it until its object is empty. */
  deletedBy?: string;
}

export interface TenantInfo extends Pick<Member, "name" | "id" | "createdAt"> {
  template: string | null;
  status: "active" | "deleting";
}

const stored = table<Member>("member");

const memoryOf = perTenant((core): { byName: Map<string, Member>; sorted?: string[] } => ({
  byName: new Map(stored.values(core).map((member) => [member.name, member])),
}));

export function memberNamed(core: Core, name: string): Member | undefined {
  return memoryOf(core).byName.get(name);
}

/** In order: every tenant's name, or the names of those that extend a template. */
export function memberNames(core: Core, template?: string): readonly string[] {
  const memory = memoryOf(core);
  memory.sorted ??= [...memory.byName.keys()].toSorted();
  if (template === undefined) return memory.sorted;
  return memory.sorted.filter((name) => memory.byName.get(name)?.templates.includes(template));
}

export function saveMember(core: Core, member: Member): void {
  const memory = memoryOf(core);
  if (!memory.byName.has(member.name)) memory.sorted = undefined;
  memory.byName.set(member.name, member);
  stored.put(core, [member.name], member);
}

export function removeMember(core: Core, name: string): void {
  const memory = memoryOf(core);
  memory.byName.delete(name);
  memory.sorted = undefined;
  stored.delete(core, [name]);
}

/**
 * A tenant's object calls this before it creates the tenant or takes a template. One turn both enters it
 * in the roster and reads what is in force, so each change is either in the answer or delivered later.
 */
export function join(core: Core, name: string, by: string, extended?: string): Welcome {
  const known = memberNamed(core, name);
  if (known?.deletedBy) throw new Problem(409, BEING_DELETED);
  const template = extended === undefined ? undefined : requireTemplate(core, extended, "extends");
  const { id = randomId("ten"), createdAt = isoTime(Date.now()), templates: earlier = [] } = known ?? {};
  const templates = template ? [...earlier.filter((each) => each !== template.name), template.name] : earlier;
  const ticket = ++core.meta.revision;
  fence(core);
  saveMember(core, { name, id, createdAt, templates, ticket });
  if (!known) record(core, { action: "tenant.create", by, details: { tenant: name, id } });
  // Its new config may be one that the template's last change fits.
  for (const each of templates) retrySoon(core, { kind: "template", name: each }, name);
  return { id, ticket, revocations: revocationsInForce(core), template };
}

/** What came of joining: the templates that the tenant extends, or undefined if it does not exist after all. */
export function settleMembership(core: Core, name: string, ticket: number, templates: string[] | undefined): void {
  const member = memberNamed(core, name);
  if (member?.ticket !== ticket || member.deletedBy) return;
  if (templates) saveMember(core, { ...member, templates });
  else removeMember(core, name);
}

export interface TenantQuery {
  limit: number;
  /** The name to go on after. */
  cursor?: string;
  /** Only the tenant of this name. */
  only?: string;
  /** Only the tenants that extend this template. */
  template?: string;
}

export interface TenantPage {
  tenants: TenantInfo[];
  total: number;
  next: string | null;
}

export function listTenants(core: Core, { limit, cursor = "", only, template }: TenantQuery): TenantPage {
  const names = memberNames(core, template).filter((name) => name === (only ?? name));
  const rest = names.filter((name) => name > cursor);
  const tenants = rest
    .slice(0, limit)
    .flatMap((name) => memberNamed(core, name) ?? [])
    .map(({ name, id, createdAt, templates, deletedBy }): TenantInfo => {
      return { name, id, createdAt, template: templates.at(-1) ?? null, status: deletedBy ? "deleting" : "active" };
    });
  return { tenants, total: names.length, next: rest.length > limit ? (tenants.at(-1)?.name ?? null) : null };
}

export interface Question extends TenantQuery {
  operation: string;
  args: unknown[];
  deadlineMs: number;
  /** Tenants not to ask. */
  except?: string[];
}

/** Runs one operation on a page of tenants. The page is this request's share of subrequests. */
export async function askTenants(
  core: Core,
  { operation, args, deadlineMs, except, ...query }: Question,
): Promise<Omit<TenantPage, "tenants"> & { answers: [tenant: string, Returned][] }> {
  const { tenants, total, next } = listTenants(core, query);
  const skipped = new Set(except);
  const answers = new Map<string, Returned>();
  const names = tenants.map(({ name }) => name).filter((name) => !skipped.has(name));
  const { ended } = await launch(names, async (name) => {
    const tenant = tenantOf(core.env, name, deadlineMs) as unknown as Record<string, (...args: unknown[]) => unknown>;
    answers.set(name, await returned(() => tenant[operation]?.(...args)));
  });
  await ended;
  return { answers: [...answers].toSorted(([a], [b]) => (a < b ? -1 : 1)), total, next };
}
