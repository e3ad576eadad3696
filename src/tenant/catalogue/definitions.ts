import { fleetOf } from "../../fleet/remote.ts";
import type { Baseline } from "../../fleet/wire.ts";
import type { Item } from "../../policy/catalogue.ts";
import { TIMES } from "../../policy/limits.ts";
import { allEndpoints, type Endpoint } from "../../policy/policy.ts";
import { invalid } from "../../policy/problem.ts";
import { pinnedPart } from "../../upstream/items.ts";
import { commit, type Committed } from "../commit.ts";
import { heldTemplate, serverIn } from "../config/held-template.ts";
import { type Core, perTenant } from "../core.ts";
import { requireServer } from "../state.ts";
import { table } from "../store.ts";
import { cataloguesOf } from "./catalogues.ts";

interface Definition {
  name: string;
  digest: string;
  /** The pinned fields, as canonical JSON. */
  json: string;
}

/** A tool whose definition is not the accepted one. Definitions are text, so that no digit of them is lost. */
export interface PendingDefinition {
  version: string;
  name: string;
  digest: string;
  definition: string;
  /** Null for a tool that is new. */
  accepted: string | null;
}

/** By server and version, and not by URL: moving a server, or removing and adding it, accepts nothing. */
const stored = table<Definition[]>("accepted");

const digestsOf = perTenant(() => new Map<string, Set<string>>());

const proposingOf = perTenant(() => new Set<Promise<void>>());

export function isAccepted(core: Core, { server, version }: Endpoint, tool: Item): boolean {
  const memory = digestsOf(core);
  const key = `${server}/${version}`;
  let digests = memory.get(key);
  if (!digests) memory.set(key, (digests = new Set(stored.get(core, [server, version])?.map(({ digest }) => digest))));
  return digests.has(tool.digest);
}

/** Every different definition that the endpoint offers to anyone. */
function offered(core: Core, endpoint: Endpoint): Item[] {
  const tools = cataloguesOf(core, endpoint).flatMap((catalogue) => [...catalogue.tools.values()]);
  return [...new Map(tools.map((tool) => [tool.digest, tool])).values()];
}

function accept(core: Core, endpoint: Endpoint, tools: Item[]): void {
  const { server, version } = endpoint;
  const names = new Set(tools.map(({ name }) => name));
  const current = new Set(offered(core, endpoint).map(({ digest }) => digest));
  // An earlier definition stays accepted only while some user is still shown it.
  const kept = (stored.get(core, [server, version]) ?? []).filter(
    ({ name, digest }) => !names.has(name) || current.has(digest),
  );
  const added = tools.map(({ name, digest, json }) => ({ name, digest, json: pinnedPart(json) }));
  stored.put(core, [server, version], [...kept, ...added]);
  digestsOf(core).clear();
}

/** Offers what this tenant accepts to a template that accepts nothing yet. If that fails, its next change tries again. */
function propose(core: Core, template: string, { server, version }: Endpoint): void {
  const tools = stored.get(core, [server, version])?.map(({ name, digest }) => ({ name, digest }));
  if (!tools) return;
  const proposing = proposingOf(core);
  // Put off, so that nothing is sent from inside the commit's transaction.
  const proposal: Promise<void> = Promise.resolve()
    .then(() => fleetOf(core.env, TIMES.acknowledge).proposeBaseline(template, { server, version, tools }))
    .catch(() => {})
    .finally(() => proposing.delete(proposal));
  proposing.add(proposal);
}

/** Resolves once the template has heard of each first read so far. */
export function proposalsOf(core: Core): Promise<unknown> {
  return Promise.all(proposingOf(core));
}

/**
 * Within a commit: a pinned endpoint accepts what its template has accepted. Where neither
 * has accepted anything yet, it accepts what it has read.
 */
export function acceptFirstRead(core: Core, endpoint: Endpoint): void {
  const { server, version } = endpoint;
  if (!core.state.servers.get(server)?.pinned) return;
  const template = heldTemplate(core);
  const inTemplate = serverIn(template?.document, server);
  const baseline = inTemplate && template?.accepted.find((each) => each.server === server && each.version === version);
  const isFirst = !stored.get(core, [server, version]) && !(baseline && inTemplate.isShared);
  if (isFirst && cataloguesOf(core, endpoint).length > 0) accept(core, endpoint, offered(core, endpoint));
  if (baseline) {
    const digests = new Set(baseline.tools.map(({ digest }) => digest));
    const shared = offered(core, endpoint).filter(
      (tool) => digests.has(tool.digest) && !isAccepted(core, endpoint, tool),
    );
    if (shared.length > 0) accept(core, endpoint, shared);
  } else if (template && inTemplate?.isShared) propose(core, template.name, endpoint);
}

/** Which of these digests a server offers now, and under which names. */
export function offeredDefinitions(core: Core, server: string, digests: string[]): Baseline[] {
  const wanted = new Set(digests);
  return [...requireServer(core, server).endpoints.values()].map((endpoint) => {
    const tools = offered(core, endpoint).filter(({ digest }) => wanted.has(digest));
    return { server, version: endpoint.version, tools: tools.map(({ name, digest }) => ({ name, digest })) };
  });
}

/** Within a commit: follows servers being pinned and unpinned. */
export function syncPins(core: Core): void {
  for (const { name, pinned } of core.state.servers.values()) if (!pinned) stored.clear(core, [name]);
  digestsOf(core).clear();
  for (const endpoint of allEndpoints(core.state)) acceptFirstRead(core, endpoint);
}

export function pendingDefinitions(core: Core, endpoint: Endpoint): PendingDefinition[] {
  const { server, version } = endpoint;
  if (!core.state.servers.get(server)?.pinned) return [];
  const accepted = new Map(stored.get(core, [server, version])?.map(({ name, json }) => [name, json]));
  return offered(core, endpoint)
    .filter((tool) => !isAccepted(core, endpoint, tool))
    .map(({ name, digest, json }) => ({
      version,
      name,
      digest,
      definition: pinnedPart(json),
      accepted: accepted.get(name) ?? null,
    }));
}

export function acceptDefinitions(core: Core, server: string, digests: string[], by: string): Promise<Committed> {
  const found = [...requireServer(core, server).endpoints.values()].map((endpoint) => {
    return { endpoint, tools: offered(core, endpoint).filter(({ digest }) => digests.includes(digest)) };
  });
  const tools = found.flatMap((each) => each.tools);
  const message = "No tool has this definition now; it may have changed again. Review the status once more.";
  const faults = digests.flatMap((digest, index) =>
    tools.some((tool) => tool.digest === digest) ? [] : [{ field: `digests[${index}]`, message }],
  );
  if (faults.length > 0) throw invalid(faults, 409);
  const details = { tools: tools.map(({ name, digest }) => ({ name: name.slice(0, 64), digest })).slice(0, 1000) };
  return commit(core, { action: "definitions.accept", by, server, details }, () => {
    for (const { endpoint, tools: reviewed } of found) {
      const pending = reviewed.filter((tool) => !isAccepted(core, endpoint, tool));
      if (pending.length > 0 && core.state.servers.get(server)?.pinned) accept(core, endpoint, pending);
    }
  });
}
