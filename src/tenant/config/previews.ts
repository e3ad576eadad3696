import type { z } from "zod";
import type { Call, State } from "../../policy/call.ts";
import type { Caller } from "../../policy/caller.ts";
import { decide } from "../../policy/decide.ts";
import { sha256 } from "../../policy/digest.ts";
import { effectsOn, routingKey } from "../../policy/likeness.ts";
import { grantedServers, survey } from "../../policy/listing.ts";
import { splitExposed } from "../../policy/names.ts";
import { allEndpoints, type Policy } from "../../policy/policy.ts";
import type { RefusalCode } from "../../policy/refusals.ts";
import type { explainSchema } from "../../policy/requests.ts";
import { isInForce, type RevocationInput, selectorOf } from "../../policy/revocation.ts";
import { holdsScope, matchesServer, matchesWhat, matchesWho, type Selector } from "../../policy/selector.ts";
import { withGroups } from "../callers/credentials.ts";
import { callsOf } from "../calls/running.ts";
import { readingOf } from "../catalogue/catalogues.ts";
import type { Core } from "../core.ts";
import { knownCallers, knownTools } from "../revocations/known.ts";
import { ruleOf } from "../revocations/revocations.ts";
import { aim } from "../revocations/target.ts";
import { lastAllowedAt, selects } from "../revocations/usage.ts";
import { stateOf } from "../state.ts";

export interface Explanation {
  decision: "allowed" | RefusalCode;
  /** The grant, revocation, limit or approval behind it. */
  rule: string | null;
  version: string | null;
  retryAfterMs?: number;
  revision: number;
}

type Who = Pick<Caller, "user" | "agent">;

export interface RevocationPreview {
  dryRun: true;
  target: Selector;
  /** The known tools and callers that it selects. It covers any that come later too. */
  tools: { server: string; version: string; tool: string }[];
  callers: Who[];
  /** The running calls that it would cut, or for a condition look at. */
  running: number;
  lastAllowedAt: string | null;
}

export interface ConfigPreview {
  dryRun: true;
  /** For each known caller whose tools would differ: `server__tool`, with what holds for it in brackets. */
  changes: (Who & { gains: string[]; loses: string[] })[];
  /** Servers that have not been read at their new address, so that their tools show as `server__*`. */
  unread: string[];
}

/** `args` is the arguments' own text, since parsing them would round what a call would not. */
export function explain(
  core: Core,
  input: Omit<z.output<typeof explainSchema>, "arguments">,
  args: string,
): Explanation {
  const { user, agent, key, groups = [], scopes = [], server, tool } = input;
  const now = Date.now();
  const caller = withGroups(core.state.groups, { user, agent, key, groups, scopes, issuedAt: now });
  const call: Call = { stage: "new", kind: "tool", server, name: tool, args };
  let verdict = decide(core.state, caller, call, now);
  const split = splitExposed(tool);
  if (verdict.decision === "unknown_tool" && split?.server === server) {
    verdict = decide(core.state, caller, { ...call, name: split.name, exposed: true }, now);
  }
  if (verdict.decision === "needs_arguments") throw new TypeError("The arguments were given.");
  const { decision, rule = null, endpoint } = verdict;
  const retryAfterMs = decision === "rate_limited" ? verdict.retryAfterMs : undefined;
  return { decision, rule, version: endpoint?.version ?? null, retryAfterMs, revision: core.meta.revision };
}

function distinct<T>(values: T[]): T[] {
  return [...new Map(values.map((value) => [JSON.stringify(value), value])).values()];
}

export function previewRevocation(core: Core, input: RevocationInput): RevocationPreview {
  const target = selectorOf(aim(core, input));
  const rule = ruleOf("", 0, target, input);
  const endpoints = allEndpoints(core.state).filter((endpoint) => matchesServer(target, endpoint));
  const servers = [...new Set(endpoints.map(({ server }) => server))];
  const callers = knownCallers(core)
    .map((caller) => withGroups(core.state.groups, caller))
    .filter((caller) => matchesWho(target, caller, true) && holdsScope(target, caller) && isInForce(rule, caller, 0))
    .filter((caller) => grantedServers(core.state, caller, servers).length > 0);
  const running = [...callsOf(core).running.values()].filter(({ party: { caller }, call }) => {
    const verdict = decide(core.state, caller, { ...call, stage: "list" }, Date.now());
    return verdict.decision === "allowed" && selects(rule, caller, verdict.target);
  });
  return {
    dryRun: true,
    target,
    tools: knownTools(core, endpoints)
      .filter((tool) => matchesWhat(target, tool, true))
      .map(({ server, version, tool }) => ({ server, version, tool })),
    callers: distinct(callers.map(({ user, agent }) => ({ user, agent }))),
    running: running.length,
    lastAllowedAt: lastAllowedAt(core, rule),
  };
}

/** The tools that a caller could call, each with its version and conditions where those matter. */
function reach(state: State, known: Caller, isVersioned: (server: string) => boolean): Set<string> {
  const caller = withGroups(state.groups, known);
  const found = new Set<string>();
  for (const server of grantedServers(state, caller)) {
    const tools = survey(state, caller, server, "tools", Date.now());
    const isRead = [...server.endpoints.values()].some((endpoint) => state.catalogue(endpoint, caller.user));
    if (!isRead && tools.length === 0) found.add(`${server.name}__*`);
    for (const { item, endpoint, verdict } of tools) {
      if (verdict.decision !== "allowed") continue;
      const held = ({ selector }: { selector: Selector }): boolean => holdsScope(selector, caller);
      const conditions = state.grants
        .matching(caller, verdict.target)
        .filter(held)
        .map(({ selector }) => selector.when);
      const terms = [
        isVersioned(server.name) && endpoint.version,
        conditions.length > 0 &&
          !conditions.includes(undefined) &&
          `when ${[...new Set(conditions as string[])].toSorted().join(" or ")}`,
        state.approvals.matching(caller, verdict.target).some(held) && "with approval",
      ].filter(Boolean);
      found.add(`${server.name}__${item.name}${terms.length > 0 ? ` (${terms.join(", ")})` : ""}`);
    }
  }
  return found;
}

/** Equal for callers who have the same reach. */
function likeness(core: Core, state: State, known: Caller): string {
  const caller = withGroups(state.groups, known);
  const approvals = state.approvals.about(caller).filter(({ selector }) => holdsScope(selector, caller));
  const own = allEndpoints(state).filter(({ perUser }) => perUser);
  return sha256(
    JSON.stringify([
      effectsOn(state, caller, Date.now()).map(({ text }) => text),
      approvals.map(({ id }) => id),
      Array.from(state.servers.values(), (server) => routingKey(server, caller)),
      own.map((endpoint) => [state.isConnected(endpoint, caller.user), readingOf(core, endpoint, caller.user).digest]),
    ]),
  );
}

/** Who gains and loses what under another policy. Nothing is stored, and nothing is sent upstream. */
export function previewPolicy(core: Core, policy: Policy): ConfigPreview {
  const before = core.state;
  const real = stateOf(core, policy);
  const after: State = {
    ...real,
    // Pinning a server accepts what it offers at that moment.
    isAccepted: (endpoint, tool) => !before.servers.get(endpoint.server)?.pinned || real.isAccepted(endpoint, tool),
  };
  const isVersioned = (server: string): boolean =>
    [before, after].some((state) => (state.servers.get(server)?.endpoints.size ?? 0) > 1);
  const differences = new Map<string, { gains: string[]; loses: string[] }>();
  const changes = new Map<string, ConfigPreview["changes"][number]>();
  for (const caller of knownCallers(core)) {
    const { user, agent } = caller;
    const kind = likeness(core, before, caller) + likeness(core, after, caller);
    let difference = differences.get(kind);
    if (!difference) {
      const had = reach(before, caller, isVersioned);
      const has = reach(after, caller, isVersioned);
      differences.set(kind, (difference = { gains: [...has.difference(had)], loses: [...had.difference(has)] }));
    }
    const { gains, loses } = difference;
    if (gains.length + loses.length === 0) continue;
    changes.set(sha256(JSON.stringify([user, agent, gains, loses])), { user, agent, gains, loses });
  }
  const unread = allEndpoints(after).filter((endpoint) => !endpoint.perUser && !after.catalogue(endpoint, ""));
  return { dryRun: true, changes: [...changes.values()], unread: [...new Set(unread.map(({ server }) => server))] };
}
