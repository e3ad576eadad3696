import type { Call, State, Verdict } from "./call.ts";
import type { Caller } from "./caller.ts";
import { CONNECT_TOOL, type Item, type ListKind } from "./catalogue.ts";
import { decide } from "./decide.ts";
import { allEndpoints, type Endpoint, type Server } from "./policy.ts";
import { abilitiesOf, carriedCapabilities, type Client, MODERN_VERSION } from "./protocol.ts";
import { holdsScope, matchesServer } from "./selector.ts";

const CALL_KINDS: Record<ListKind, Call["kind"]> = {
  tools: "tool",
  prompts: "prompt",
  resources: "resource",
  resourceTemplates: "resource",
};

export interface Listed {
  server: Server;
  endpoint: Endpoint;
  item: Item;
  verdict: Verdict;
}

/** Everything of one kind that a server has for this caller, on the version that the caller gets, with its verdict. */
export function survey(state: State, caller: Caller, server: Server, kind: ListKind, now: number): Listed[] {
  const names = new Set<string>();
  for (const endpoint of server.endpoints.values()) {
    if (kind === "tools" && !state.isConnected(endpoint, caller.user)) names.add(CONNECT_TOOL);
    for (const name of state.catalogue(endpoint, caller.user)?.[kind].keys() ?? []) names.add(name);
  }
  const found: Listed[] = [];
  for (const name of names) {
    const verdict = decide(state, caller, { stage: "list", kind: CALL_KINDS[kind], server: server.name, name }, now);
    if (verdict.decision === "needs_arguments" || verdict.decision === "unknown_tool" || !verdict.endpoint) continue;
    const { endpoint } = verdict;
    const item = kind === "resourceTemplates" ? state.catalogue(endpoint, caller.user)?.[kind].get(name) : verdict.item;
    if (item) found.push({ server, endpoint, item, verdict });
  }
  return found;
}

function isShown(verdict: Verdict): boolean {
  if (verdict.decision === "revoked") return verdict.revocations?.every(({ keepListed }) => keepListed) ?? false;
  return verdict.decision === "allowed" || verdict.decision === "connection_required";
}

/** What one list answers. Without a `client`, it includes what only some clients are shown. */
export function list(
  state: State,
  caller: Caller,
  servers: readonly Server[],
  kind: ListKind,
  now: number,
  client?: Client,
): Listed[] {
  const suits = ({ endpoint, item: { needs } }: Listed): boolean => {
    if (!needs || !client) return true;
    const modern = state.catalogue(endpoint, caller.user)?.protocolVersion === MODERN_VERSION;
    const abilities = abilitiesOf(carriedCapabilities(client, modern));
    return needs.some((set) => set.every((need) => abilities.includes(need)));
  };
  // A tool that is kept listed while revoked must not show a definition that nobody has accepted.
  const isReviewed = ({ server, endpoint, item, verdict }: Listed): boolean =>
    verdict.decision !== "revoked" || !server.pinned || kind !== "tools" || state.isAccepted(endpoint, item);
  return servers.flatMap((server) =>
    survey(state, caller, server, kind, now).filter((each) => isShown(each.verdict) && suits(each) && isReviewed(each)),
  );
}

/** The servers on which the caller holds any grant, in name order. `only` narrows them. */
export function grantedServers(state: State, caller: Caller, only?: readonly string[]): Server[] {
  const grants = state.grants.about(caller).filter(({ selector }) => holdsScope(selector, caller));
  const byServer = Map.groupBy(grants, ({ selector }) => selector.server);
  const granted = allEndpoints(state).filter(
    (endpoint) =>
      (!only || only.includes(endpoint.server)) &&
      byServer.get(endpoint.server)?.some(({ selector }) => matchesServer(selector, endpoint)),
  );
  return [...new Set(granted.flatMap(({ server }) => state.servers.get(server) ?? []))];
}
