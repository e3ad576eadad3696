import type { Caller } from "../policy/caller.ts";
import { requireFuture } from "../policy/fields.ts";
import { splitExposed } from "../policy/names.ts";
import { unknownValue } from "../policy/nearest.ts";
import { allEndpoints, type Endpoint } from "../policy/policy.ts";
import { type Fault, invalid } from "../policy/problem.ts";
import { requireSelector, type RevocationInput } from "../policy/revocation.ts";
import { fits, matchesServer, matchesWhat, type Selector, type Target, toolPatterns } from "../policy/selector.ts";
import { formerUrls } from "./config.ts";
import type { Core } from "./core.ts";
import { knownCallers, knownTools, knownValues } from "./known.ts";

const FIX = 'Correct it, or add "force": true to revoke it all the same.';

/** The user behind an email address in any letter case, if that is one known user. */
function userNamed(callers: readonly Caller[], name: string): string {
  if (!name.includes("@") || callers.some(({ user }) => user === name)) return name;
  const address = name.toLowerCase();
  const users = new Set(
    callers.filter(({ user, email }) => email === address || user.toLowerCase() === address).map(({ user }) => user),
  );
  const [only = name] = users;
  return users.size === 1 ? only : name;
}

function whoFaults(core: Core, callers: readonly Caller[], selector: Selector): Fault[] {
  return (["user", "group", "agent", "key", "scope"] as const).flatMap((field) => {
    const value = selector[field];
    if (value === undefined) return [];
    const known = knownValues(core, callers, field);
    const isEmail = field === "user" && callers.some(({ email }) => email === value.toLowerCase());
    if (isEmail || known.includes(value)) return [];
    // An operator who pastes the key itself must not have it repeated in an error or a log.
    if (field === "key" && !value.startsWith("key_"))
      return [{ field, message: "Give the key's id, which starts with key_." }];
    return [unknownValue(field, value, known, FIX)];
  });
}

function serverFaults(core: Core, selector: Selector): Fault[] {
  let candidates: Target[] = [...allEndpoints(core.state), ...formerUrls(core)];
  for (const field of ["server", "host", "version"] as const) {
    const value = selector[field];
    if (value === undefined) continue;
    const known = candidates.map((candidate) => candidate[field]);
    candidates = candidates.filter((candidate) => candidate[field] === value);
    if (candidates.length === 0) return [unknownValue(field, value, known, FIX)];
  }
  return [];
}

/** Turns exposed names into a server and its own names, where they all belong to one server. */
function inOwnNames(selector: Selector, tools: readonly Required<Target>[]): Selector {
  const named = toolPatterns(selector).map((pattern) => {
    if (tools.some(({ tool }) => fits(pattern, tool))) return { server: selector.server, name: pattern };
    const exact = tools.find(({ exposed }) => exposed === pattern);
    if (exact) return { server: exact.server, name: exact.tool };
    // A pattern is left alone if it fits an alias or a shortened name, which the upstream's own would not.
    const split = splitExposed(pattern);
    const covered = tools.filter(({ exposed }) => fits(pattern, exposed));
    const isSame =
      split &&
      covered.length > 0 &&
      covered.every(({ server, tool }) => server === split.server && fits(split.name, tool));
    return isSame ? split : { server: selector.server, name: pattern };
  });
  const [{ server, name } = { name: "" }] = named;
  if (server === undefined || named.some((each) => each.server !== server)) return selector;
  return { ...selector, server, tool: typeof selector.tool === "string" ? name : named.map((each) => each.name) };
}

function toolFaults(selector: Selector, tools: readonly Required<Target>[]): Fault[] {
  return toolPatterns(selector)
    .filter((tool) => tool !== "*" && !tools.some((target) => matchesWhat({ tool }, target, true)))
    .map((tool) =>
      unknownValue(
        "tool",
        tool,
        tools.map((target) => (tool.includes("__") ? target.exposed : target.tool)),
        FIX,
      ),
    );
}

/** The revocation in the names that policy uses. Unless it is forced, it throws rather than let it silently miss. */
export function aim(core: Core, input: RevocationInput): RevocationInput {
  requireFuture("expiresAt", input.expiresAt);
  let selector = requireSelector(input);
  const needsCallers = !input.force || selector.user?.includes("@");
  const callers = needsCallers ? knownCallers(core) : [];
  if (selector.user !== undefined) selector = { ...selector, user: userNamed(callers, selector.user) };

  const isSelected = (endpoint: Endpoint): boolean => matchesServer(selector, endpoint);
  const tools = selector.tool === undefined ? [] : knownTools(core, allEndpoints(core.state).filter(isSelected));
  if (!input.force) {
    const servers = serverFaults(core, selector);
    const faults = [
      ...whoFaults(core, callers, selector),
      ...(servers.length > 0 ? servers : toolFaults(selector, tools)),
    ];
    if (faults.length > 0) throw invalid(faults);
  }
  return { ...input, ...(selector.tool === undefined ? selector : inOwnNames(selector, tools)) };
}
