import type { Env } from "../env.ts";
import { unknownValue } from "../policy/nearest.ts";
import { type Fault, invalid, Problem } from "../policy/problem.ts";
import { type Selector, toolPatterns } from "../policy/selector.ts";
import type { Sighting } from "../tenant/config/fleet-questions.ts";
import { survey } from "./survey.ts";

const FIX = 'Correct it, or add "force": true to revoke it all the same.';
/** Most revocations name what most tenants have, so a few tenants are asked before all are. */
const FIRST_LOOK = { limit: 8, deadlineMs: 500, isDone: (): boolean => true };
/** A tenant that faults a later field has recognised the earlier ones. */
const DEPTH = ["server", "host", "version", "tool"];

/** The parts of a selector that must each be known to some tenant. */
function partsOf({ user, group, agent, key, scope, server, host, version, tool }: Selector): Selector[] {
  const what = { server, host, version };
  const tools = tool === undefined ? [what] : toolPatterns({ tool }).map((each) => ({ ...what, tool: each }));
  return [{ user }, { group }, { agent }, { key }, { scope }, ...tools].filter((part) =>
    Object.values(part).some((value) => value !== undefined),
  );
}

function closer(part: Selector, held: Fault | undefined, next: Fault): Fault {
  const gain = held ? DEPTH.indexOf(next.field) - DEPTH.indexOf(held.field) : 1;
  if (!held || gain > 0) return next;
  if (gain < 0 || !held.nearest) return held;
  const value = String(part[held.field as keyof Selector]);
  return unknownValue(held.field, value, [...held.nearest, ...(next.nearest ?? [])], FIX);
}

/** Splits `server__tool` where that is all that a tenant did. An alias is left for each tenant to read in its own way. */
function inOwnNames(selector: Selector, known: Map<Selector, Selector>): Selector {
  const tools = [...known].filter(([part]) => part.tool !== undefined);
  const server = tools[0]?.[1].server;
  const isSplit = tools.every(
    ([part, aimed]) => aimed.server === server && `${server}__${String(aimed.tool)}` === part.tool,
  );
  if (server === undefined || !isSplit) return selector;
  const names = toolPatterns(selector).map((name) => name.slice(`${server}__`.length));
  // A host stands for its upstream under any name, and the name that one tenant gave it must not narrow that.
  return {
    ...selector,
    ...(selector.host === undefined && { server }),
    tool: typeof selector.tool === "string" ? names[0] : names,
  };
}

/** The selector in the names that policy uses. It throws unless some tenant knows each of its values. */
export async function aimAtFleet(env: Env, selector: Selector): Promise<Selector> {
  const parts = partsOf(selector);
  const known = new Map<Selector, Selector>();
  const faults = new Map<Selector, Fault>();
  const isDone = (): boolean => known.size === parts.length;
  const note = (_tenant: string, sightings: Sighting[]): void => {
    for (const [index, part] of parts.entries()) {
      const sighting = sightings[index];
      if (!sighting || known.has(part)) continue;
      if ("aimed" in sighting) known.set(part, sighting.aimed);
      else faults.set(part, closer(part, faults.get(part), sighting.fault));
    }
  };
  if (!isDone()) await survey(env, "recognise", [parts], note, FIRST_LOOK);
  const { unasked = 0 } = isDone() ? {} : await survey(env, "recognise", [parts], note, { isDone });
  if (isDone()) return inOwnNames(selector, known);

  if (faults.size === 0 && unasked > 0) {
    throw new Problem(503, 'No tenant could be asked whether it knows these names. Add "force": true to go ahead.');
  }
  const unknown = parts
    .filter((part) => !known.has(part))
    .map((part): Fault => {
      const [field = ""] = Object.entries(part).find(([, value]) => value !== undefined) ?? [];
      return faults.get(part) ?? { field, message: `There is no tenant yet that could know it. ${FIX}` };
    });
  const { message, errors } = invalid([...new Map(unknown.map((fault) => [fault.message, fault])).values()]);
  throw new Problem(422, unasked > 0 ? `${message}\nTenants that could not be asked: ${unasked}.` : message, errors);
}
