import { requireFuture } from "../../policy/fields.ts";
import { splitExposed } from "../../policy/names.ts";
import { unknownValue } from "../../policy/nearest.ts";
import { allEndpoints, type Endpoint } from "../../policy/policy.ts";
import { type Fault, invalid } from "../../policy/problem.ts";
import { requireSelector, type RevocationInput } from "../../policy/revocation.ts";
import { fits, matchesServer, matchesWhat, type Selector, type Target, toolPatterns } from "../../policy/selector.ts";
import { formerUrls } from "../config/config.ts";
import type { Core } from "../core.ts";
import { isKnown, knownTools, knownValues, usersAt, WHO_FIELDS } from "./known.ts";

const FIX = 'Correct it, or add "force": true to revoke it all the same.';

/** Patterns whose nearest names one answer gives. Each is compared with every tool. */
const PATTERNS_REPORTED = 10;

/**
 * The user behind an email address in any letter case, if that is one known user. A user whose name is the address
 * comes first: that spelling also covers whoever has it as their email, and no other covers both.
 */
function userNamed(core: Core, name: string): string {
  const users = usersAt(core, name);
  const named = users.filter((user) => user.toLowerCase() === name.toLowerCase());
  const [only = name, ...others] = named.length > 0 ? named : users;
  return others.length === 0 ? only : name;
}

function whoFaults(core: Core, selector: Selector): Fault[] {
  return WHO_FIELDS.flatMap((field) => {
    const value = selector[field];
    if (value === undefined || isKnown(core, field, value)) return [];
    // An address stands for several users only if it is their email. Names that differ in case are different users.
    const users = field === "user" ? usersAt(core, value) : [];
    if (users.length > 0 && users.every((user) => user.toLowerCase() !== value.toLowerCase())) return [];
    return [unknownValue(field, value, knownValues(core, field), FIX)];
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
    .slice(0, PATTERNS_REPORTED)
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
  if (selector.user !== undefined) selector = { ...selector, user: userNamed(core, selector.user) };

  const isSelected = (endpoint: Endpoint): boolean => matchesServer(selector, endpoint);
  const tools = selector.tool === undefined ? [] : knownTools(core, allEndpoints(core.state).filter(isSelected));
  if (!input.force) {
    const servers = serverFaults(core, selector);
    const faults = [...whoFaults(core, selector), ...(servers.length > 0 ? servers : toolFaults(selector, tools))];
    if (faults.length > 0) throw invalid(faults);
  }
  return { ...input, ...(selector.tool === undefined ? selector : inOwnNames(selector, tools)) };
}
