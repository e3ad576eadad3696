import type { Caller } from "../policy/caller.ts";
import { exposedName } from "../policy/names.ts";
import type { Endpoint } from "../policy/policy.ts";
import type { Selector, Target } from "../policy/selector.ts";
import { cataloguesOf } from "./catalogues.ts";
import type { Core } from "./core.ts";
import { callerOfKey, listKeys } from "./keys.ts";
import { tally } from "./tally.ts";
import { seenCallers } from "./usage.ts";

/** Every API key, and every other caller that the tenant has seen lately. Groups from the config are not added. */
export function knownCallers(core: Core): Caller[] {
  tally(core);
  const others = seenCallers(core).filter(({ caller }) => caller.key === undefined);
  return [...listKeys(core).map(callerOfKey), ...others.map(({ caller }) => caller)];
}

export type WhoField = "user" | "group" | "agent" | "key" | "scope";

/** The values of one selector field that a caller has had or the config names. */
export function knownValues({ config }: Core, callers: readonly Caller[], field: WhoField): string[] {
  const { grants = [], approvals = [], limits = [], servers = {}, groups = {} } = config;
  const pins = Object.values(servers).flatMap((server) => server.pins ?? []);
  const rules: Selector[] = [...grants, ...approvals, ...limits, ...pins];
  const ofCaller = (caller: Caller): string | readonly string[] =>
    field === "group" ? caller.groups : field === "scope" ? caller.scopes : (caller[field] ?? []);
  const ofGroups = field === "user" ? Object.values(groups).flat() : field === "group" ? Object.keys(groups) : [];
  return [...callers.flatMap(ofCaller), ...rules.flatMap((rule) => rule[field] ?? []), ...ofGroups];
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
