import { LRUCache } from "lru-cache";
import { recent } from "../../policy/cache.ts";
import { type Catalogue, type CatalogueData, openCatalogue } from "../../policy/catalogue.ts";
import { sha256 } from "../../policy/digest.ts";
import { LIMITS } from "../../policy/limits.ts";
import { allEndpoints, type Endpoint } from "../../policy/policy.ts";
import { type Core, perTenant } from "../core.ts";
import { type Key, table } from "../store.ts";

/** How reading one upstream has gone: for all users, or for one where each has their own credential. */
export interface Reading {
  /** Of the last catalogue that was read whole. A failed read leaves it in place. */
  digest?: string;
  readAt?: number;
  triedAt?: number;
  /** Reads that have failed in a row. */
  failures: number;
  error?: { code: "upstream_unavailable" | "upstream_rejected"; message: string; down?: boolean };
}

const readings = table<Reading>("reading");
/** By endpoint and digest, so that users who are shown the same lists share one copy. */
const contents = table<CatalogueData>("catalogue");

/** By endpoint and digest: how many readings point to a catalogue, and a digest of its tools alone. */
const shares = table<{ readings: number; tools: string }>("catalogue-share");

const memoryOf = perTenant(() => ({
  readings: recent<Reading>(10_000),
  catalogues: new LRUCache<string, Catalogue>({
    maxSize: 3 * LIMITS.catalogueBytes,
    sizeCalculation: ({ tools, prompts, resources }) =>
      [...tools.values(), ...prompts.values(), ...resources.values()].reduce(
        (sum, { json }) => sum + json.length,
        1000,
      ),
  }),
}));

function keyOf(endpoint: Endpoint, user: string): Key {
  return [endpoint.id, endpoint.perUser ? user : ""];
}

/** Names a reading in memory. */
export function sourceOf(endpoint: Endpoint, user: string): string {
  return endpoint.perUser ? `${endpoint.id}/${user}` : endpoint.id;
}

export function readingOf(core: Core, endpoint: Endpoint, user: string): Reading {
  const memory = memoryOf(core).readings;
  const source = sourceOf(endpoint, user);
  let reading = memory.get(source);
  if (!reading) memory.set(source, (reading = readings.get(core, keyOf(endpoint, user)) ?? { failures: 0 }));
  return reading;
}

function contentOf(core: Core, endpoint: Endpoint, digest: string): Catalogue | undefined {
  const memory = memoryOf(core).catalogues;
  let catalogue = memory.get(digest);
  if (!catalogue) {
    const data = contents.get(core, [endpoint.id, digest]);
    if (data) memory.set(digest, (catalogue = openCatalogue(data)));
  }
  return catalogue;
}

export function catalogueOf(core: Core, endpoint: Endpoint, user: string): Catalogue | undefined {
  const { digest } = readingOf(core, endpoint, user);
  return digest === undefined ? undefined : contentOf(core, endpoint, digest);
}

/**
 * One catalogue for each different set of tools that this endpoint has shown to anyone. Users often have
 * resources of their own, and all of their catalogues together would not fit in memory.
 */
export function cataloguesOf(core: Core, endpoint: Endpoint): Catalogue[] {
  const digests = new Map(
    Array.from(shares.entries(core, [endpoint.id]), ([[, digest = ""], { tools }]) => [tools, digest]),
  );
  return [...digests.values()].flatMap((digest) => contentOf(core, endpoint, digest) ?? []);
}

function hold(core: Core, key: Key, data: CatalogueData): void {
  const share = shares.get(core, key);
  if (!share) contents.put(core, key, data);
  const tools = share?.tools ?? sha256(data.tools.map(({ digest }) => digest).join());
  shares.put(core, key, { readings: (share?.readings ?? 0) + 1, tools });
}

function release(core: Core, key: Key): void {
  const share = shares.get(core, key);
  if (share && share.readings > 1) return shares.put(core, key, { ...share, readings: share.readings - 1 });
  shares.delete(core, key);
  contents.delete(core, key);
}

/** Stores a reading, with the catalogue if it is a new one. Without a reading, it forgets the one there is. */
export function storeReading(
  core: Core,
  endpoint: Endpoint,
  user: string,
  reading?: Reading,
  data?: CatalogueData,
): void {
  const before = readingOf(core, endpoint, user).digest;
  memoryOf(core).readings.set(sourceOf(endpoint, user), reading ?? { failures: 0 });
  if (reading) readings.put(core, keyOf(endpoint, user), reading);
  else readings.delete(core, keyOf(endpoint, user));
  if (before === reading?.digest) return;
  if (data && reading?.digest !== undefined) hold(core, [endpoint.id, reading.digest], data);
  if (before !== undefined) release(core, [endpoint.id, before]);
}

/** Deletes what was read from the endpoints that the config no longer has. */
export function dropCatalogues(core: Core, before: readonly Endpoint[]): void {
  const kept = new Set(allEndpoints(core.state).map(({ id }) => id));
  for (const { id } of before.filter((endpoint) => !kept.has(endpoint.id))) {
    readings.clear(core, [id]);
    contents.clear(core, [id]);
    shares.clear(core, [id]);
    memoryOf(core).readings.clear();
  }
}
