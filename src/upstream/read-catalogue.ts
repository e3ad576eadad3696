import { METHOD_NOT_FOUND } from "@modelcontextprotocol/server";
import {
  type Catalogue,
  type CatalogueData,
  type Item,
  LIST_KINDS,
  type ListKind,
  type Withheld,
} from "../policy/catalogue.ts";
import { elements, members } from "../policy/json.ts";
import { LIMITS } from "../policy/limits.ts";
import { ABILITIES, type Ability, type Capabilities, carriedCapabilities } from "../policy/protocol.ts";
import { closeSession, greet, type Greeting, initialize } from "./handshake.ts";
import { itemOf, LISTS } from "./items.ts";
import { isModern, type Peer, request } from "./peer.ts";
import { asUpstreamError, UpstreamError } from "./upstream-error.ts";

const EVERYTHING: Capabilities = {
  roots: {},
  sampling: {},
  elicitation: { form: {}, url: {} },
  extensions: { ...ABILITIES.apps.extensions, ...ABILITIES.tasks.extensions },
};

interface Reading {
  peer: Peer;
  capabilities?: Capabilities;
  signal: AbortSignal;
  /** Characters that the lists may still take. */
  room: { left: number };
  withheld: Withheld[];
}

function overLimit(limit: string): UpstreamError {
  return new UpstreamError("upstream_unavailable", `The server's lists are over the limit of ${limit}.`);
}

async function readList(kind: ListKind, { peer, capabilities, signal, room, withheld }: Reading): Promise<Item[]> {
  const items = new Map<string, Item>();
  const cursors = new Set<unknown>();
  let count = 0;
  let cursor: unknown;
  do {
    cursors.add(cursor);
    const { method } = LISTS[kind];
    const page = await request(peer, { method, params: { cursor }, capabilities, signal }).catch((error: unknown) => {
      // Many servers declare resources and then have no handler for templates.
      if (cursor === undefined && asUpstreamError(error).details.rpcCode === METHOD_NOT_FOUND) return undefined;
      throw error;
    });
    if (!page) break;
    if (!Array.isArray(page.result[kind])) throw new UpstreamError("upstream_unavailable", `${method} gave no list.`);
    const definitions = elements(members(page.json).get(kind));
    count += Math.max(definitions.length, 1);
    room.left -= page.json.length;
    if (count > LIMITS.itemsPerList) throw overLimit(`${LIMITS.itemsPerList} ${kind}`);
    if (room.left < 0) throw overLimit(`${LIMITS.catalogueBytes >> 20} MiB`);
    for (const item of definitions.map((json) => itemOf(kind, json))) {
      if ("reason" in item) withheld.push(item);
      else if (!items.has(item.name)) items.set(item.name, item);
      else withheld.push({ kind, name: item.name, reason: "An earlier entry has the same name." });
    }
    cursor = page.result.nextCursor || undefined;
    if (cursor !== undefined && cursors.has(cursor)) {
      throw new UpstreamError("upstream_unavailable", `${method} gave the same page twice.`);
    }
  } while (cursor !== undefined);
  return [...items.values()];
}

async function toolsFor(peer: Peer, declared: Capabilities, signal: AbortSignal): Promise<Item[]> {
  const modern = isModern(peer);
  const capabilities = carriedCapabilities({ modern, capabilities: declared }, modern);
  const own = modern ? peer : (await initialize(peer, capabilities, signal)).peer;
  try {
    return await readList("tools", {
      peer: own,
      capabilities,
      signal,
      room: { left: LIMITS.catalogueBytes },
      withheld: [],
    });
  } finally {
    await closeSession(own, signal);
  }
}

/** The tools that an upstream lists only for abler clients, each marked with what it needs. */
async function abilityTools(peer: Peer, plain: Item[], signal: AbortSignal): Promise<Item[]> {
  const known = new Set(plain.map(({ name }) => name));
  const extra = (await toolsFor(peer, EVERYTHING, signal)).filter(({ name }) => !known.has(name));
  if (extra.length === 0) return [];
  const abilities = (Object.keys(ABILITIES) as Ability[]).filter((ability) => ability !== "tasks" || isModern(peer));
  const lists = await Promise.all(abilities.map((ability) => toolsFor(peer, ABILITIES[ability], signal)));
  return extra.map((item) => {
    const enough = abilities.filter((_, index) => lists[index]?.some(({ name }) => name === item.name));
    return { ...item, needs: enough.length > 0 ? enough.map((ability) => [ability]) : [abilities] };
  });
}

async function readLists({ peer, ...about }: Greeting, signal: AbortSignal, known?: Catalogue): Promise<CatalogueData> {
  const { url, protocolVersion } = peer;
  const stateful = peer.sessionId !== undefined;
  const lists = { tools: [], prompts: [], resources: [], resourceTemplates: [] };
  const data: CatalogueData = { url, protocolVersion, stateful, ...about, ...lists, withheld: [] };
  const reading = { peer, signal, room: { left: LIMITS.catalogueBytes }, withheld: data.withheld };
  for (const kind of LIST_KINDS) {
    if (!about.capabilities[LISTS[kind].capability]) continue;
    data[kind] = await readList(kind, reading).catch((thrown: unknown) => {
      // A server whose prompts or resources cannot be listed still has its tools. A failure that will pass is tried again.
      const { message, details } = asUpstreamError(thrown);
      const willPass = details.stale || details.down || details.status === 429 || signal.aborted;
      if (kind === "tools" || willPass) throw thrown;
      data.withheld.push({ kind, name: "*", reason: message });
      return [...(known?.[kind].values() ?? [])];
    });
  }
  // A stateless older server has forgotten the handshake by the time that it lists.
  if (about.capabilities.tools && (stateful || isModern(peer))) {
    data.tools.push(...(await abilityTools(peer, data.tools, signal)));
  }
  return data;
}

/** What an upstream offers. A list is read whole or stays as it is `known`. It leaves no session open. */
export async function readCatalogue(peer: Peer, signal: AbortSignal, known?: Catalogue): Promise<CatalogueData> {
  const greeting = await greet(peer, signal);
  try {
    return await readLists(greeting, signal, known);
  } finally {
    await closeSession(greeting.peer, signal);
  }
}
