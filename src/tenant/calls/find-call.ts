import type { Call } from "../../policy/call.ts";
import type { Caller } from "../../policy/caller.ts";
import { grantedServers } from "../../policy/listing.ts";
import { fits } from "../../policy/selector.ts";
import { chooseVersion } from "../../policy/versions.ts";
import type { Core } from "../core.ts";
import type { Party } from "../record/journal.ts";
import { taskOf } from "./tasks.ts";
import type { Ask } from "./wire.ts";

/**
 * The server for a URI that does not name one, such as a URI that a model read in a result's text:
 * the caller's one server that lists it, or else their one server that has resources at all.
 */
export function serverWithResource(
  core: Core,
  caller: Caller,
  uri: string,
  only?: readonly string[],
): string | undefined {
  const offering = grantedServers(core.state, caller, only).flatMap((server) => {
    const endpoint = server.endpoints.get(chooseVersion(server, caller));
    const catalogue = endpoint && core.state.catalogue(endpoint, caller.user);
    return catalogue?.capabilities.resources ? [{ server: server.name, catalogue }] : [];
  });
  const listing = offering.filter(
    ({ catalogue: { resources, resourceTemplates } }) =>
      resources.has(uri) ||
      [...resourceTemplates.keys()].some((template) => fits(template.replace(/\{[^{}]*\}/g, "*"), uri)),
  );
  const [first, ...others] = listing.length > 0 ? listing : offering;
  return others.length === 0 ? first?.server : undefined;
}

/** The call that an ask stands for, or undefined if it leads to nothing at this URL. */
export function findCall(
  core: Core,
  ask: Ask,
  { caller, credential }: Party,
): { call: Call; taskId?: string } | undefined {
  const { call, only, task: handle } = ask;
  let found: { call: Call; taskId?: string } | undefined = { call };
  if (handle !== undefined) found = taskOf(core, handle, credential.holder);
  else if (call.server === "" && call.kind === "resource") {
    const server = serverWithResource(core, caller, call.name, only);
    found = server === undefined ? undefined : { call: { ...call, server } };
  }
  return found && (!only || only.includes(found.call.server)) ? found : undefined;
}
