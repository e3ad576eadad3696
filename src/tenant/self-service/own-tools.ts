import type { Caller } from "../../policy/caller.ts";
import { members, stringOf } from "../../policy/json.ts";
import { grantedServers, type Listed, survey } from "../../policy/listing.ts";
import { holdsScope } from "../../policy/selector.ts";
import type { Core } from "../core.ts";
import { activeRevocations, findRevocation, type Revocation } from "../revocations/revocations.ts";
import { callersOf, type Viewer } from "./viewer.ts";

export interface OwnTool {
  server: string;
  tool: string;
  description: string | null;
  /** `off`: the user's own switch. `blocked`: withheld from all their agents by someone above them. */
  status: "on" | "off" | "blocked";
  /** The revocation behind `off`, which the user can lift. */
  revocation: string | null;
}

/** Characters of a description that are passed on. It is written for a model, and can run to pages. */
const DESCRIPTION_LENGTH = 300;

export function ownRevocations(core: Core, user: string): Revocation[] {
  return activeRevocations(core).filter(({ owner, target }) => owner === "user" && target.user === user);
}

function isBlocked(core: Core, { verdict }: Listed): boolean {
  if (verdict.decision !== "revoked") return verdict.decision === "tool_changed";
  return verdict.revocations?.some(({ id }) => findRevocation(core, id)?.owner !== "user") ?? false;
}

/** A definition that nobody has accepted is not shown to a person either. */
function descriptionOf(core: Core, { server, endpoint, item }: Listed): string | null {
  if (server.pinned && !core.state.isAccepted(endpoint, item)) return null;
  return stringOf(members(item.json).get("description"))?.slice(0, DESCRIPTION_LENGTH) ?? null;
}

/** One caller for each different set of rules, since a user may have a great many keys that are alike. */
function unalike(core: Core, callers: Caller[]): Caller[] {
  const { grants, revocations } = core.state;
  const rulesOf = (caller: Caller): string => {
    const rules = [...grants.about(caller), ...revocations.about(caller)];
    const held = rules.filter(({ selector }) => holdsScope(selector, caller)).map(({ id }) => id);
    return JSON.stringify([caller.agent, caller.groups, caller.scopes, held]);
  };
  return [...new Map(callers.map((caller) => [rulesOf(caller), caller])).values()];
}

/** The tools that any of the viewer's callers has a grant for. `only` narrows the servers. */
export function listOwnTools(core: Core, viewer: Viewer, only?: string[]): OwnTool[] {
  const { state } = core;
  const { user } = viewer.caller;
  const now = Date.now();
  const switches = new Map(
    ownRevocations(core, user).map(({ id, target }) => [JSON.stringify([target.server, target.tool]), id]),
  );
  const listed = unalike(core, callersOf(core, viewer))
    .flatMap((caller) =>
      grantedServers(state, caller, only).flatMap((server) => survey(state, caller, server, "tools", now)),
    )
    .filter(({ endpoint }) => state.isConnected(endpoint, user));
  return Array.from(
    Map.groupBy(listed, ({ server, item }) => JSON.stringify([server.name, item.name])),
    ([key, views]): OwnTool => {
      const first = views[0] as Listed;
      const revocation = switches.get(key) ?? null;
      const status = revocation ? "off" : views.every((view) => isBlocked(core, view)) ? "blocked" : "on";
      return {
        server: first.server.name,
        tool: first.item.name,
        description: descriptionOf(core, first),
        status,
        revocation,
      };
    },
  );
}
