import type { Caller } from "../../policy/caller.ts";
import type { Config } from "../../policy/config.ts";
import { exposedName } from "../../policy/names.ts";
import type { Endpoint } from "../../policy/policy.ts";
import type { Selector, Target } from "../../policy/selector.ts";
import { callerOfKey, listKeys } from "../callers/keys.ts";
import { cataloguesOf } from "../catalogue/catalogues.ts";
import { type Core, perTenant } from "../core.ts";
import { tally } from "../record/tally.ts";
import { seenCallers } from "./usage.ts";

/** Every API key, and every other caller that the tenant has seen lately. Groups from the config are not added. */
export function knownCallers(core: Core): Caller[] {
  tally(core);
  const others = seenCallers(core).filter(({ caller }) => caller.key === undefined);
  return [...listKeys(core).map(callerOfKey), ...others.map(({ caller }) => caller)];
}

export const WHO_FIELDS = ["user", "group", "agent", "key", "scope"] as const;
export type WhoField = (typeof WHO_FIELDS)[number];

type Values = Record<WhoField, Set<string>>;

/** What callers have had, including those whose key has since been deleted. */
interface Names extends Values {
  /** By address in lower case, the users who have it as their name or as their verified email. */
  addresses: Map<string, Set<string>>;
}

function noValues(): Values {
  return { user: new Set(), group: new Set(), agent: new Set(), key: new Set(), scope: new Set() };
}

/** Filled by the first revocation that needs it, and from then on kept up to date. */
const memoryOf = perTenant((): { names?: Names } => ({}));

export function learn(core: Core, { user, agent, key, email, groups, scopes }: Caller): void {
  const { names } = memoryOf(core);
  if (!names) return;
  names.user.add(user);
  if (agent !== undefined) names.agent.add(agent);
  if (key !== undefined) names.key.add(key);
  for (const group of groups) names.group.add(group);
  for (const scope of scopes) names.scope.add(scope);
  for (const address of [email, user.toLowerCase()]) {
    if (address?.includes("@")) names.addresses.set(address, (names.addresses.get(address) ?? new Set()).add(user));
  }
}

function namesOf(core: Core): Names {
  tally(core);
  const memory = memoryOf(core);
  if (memory.names) return memory.names;
  memory.names = { ...noValues(), addresses: new Map() };
  for (const key of listKeys(core)) learn(core, callerOfKey(key));
  for (const { caller } of seenCallers(core)) learn(core, caller);
  return memory.names;
}

/** The users whose name or verified email this is, in any letter case. */
export function usersAt(core: Core, address: string): string[] {
  return address.includes("@") ? [...(namesOf(core).addresses.get(address.toLowerCase()) ?? [])] : [];
}

const configured = new WeakMap<Config, Values>();

function valuesIn(config: Config): Values {
  let values = configured.get(config);
  if (values) return values;
  const { grants = [], approvals = [], limits = [], servers = {}, groups = {} } = config;
  const pins = Object.values(servers).flatMap((server) => server.pins ?? []);
  const approvers = approvals.flatMap((rule) => rule.approvers ?? []);
  const rules: Selector[] = [...grants, ...approvals, ...approvers, ...limits, ...pins];
  configured.set(config, (values = noValues()));
  for (const field of WHO_FIELDS)
    for (const value of rules.flatMap((rule) => rule[field] ?? [])) values[field].add(value);
  for (const user of Object.values(groups).flat()) values.user.add(user);
  for (const group of Object.keys(groups)) values.group.add(group);
  return values;
}

/** Whether a caller has had this value of a selector's field, or the config names it. */
export function isKnown(core: Core, field: WhoField, value: string): boolean {
  if (valuesIn(core.config)[field].has(value)) return true;
  // The usual revocation, of someone who has been calling, is answered without reading about anyone else.
  if (field === "user" && !memoryOf(core).names && seenCallers(core, value).length > 0) return true;
  return namesOf(core)[field].has(value);
}

export function knownValues(core: Core, field: WhoField): string[] {
  return [...namesOf(core)[field], ...valuesIn(core.config)[field]];
}

/** Every tool that these endpoints have shown to anyone. */
export function knownTools(core: Core, endpoints: readonly Endpoint[]): Required<Target>[] {
  return endpoints.flatMap((endpoint) => {
    const { version, host } = endpoint;
    const server = core.state.servers.get(endpoint.server);
    if (!server) return [];
    const tools = new Set(cataloguesOf(core, endpoint).flatMap((catalogue) => [...catalogue.tools.keys()]));
    return [...tools].map((tool) => ({
      server: server.name,
      version,
      host,
      tool,
      exposed: exposedName(server, "tool", tool),
    }));
  });
}
