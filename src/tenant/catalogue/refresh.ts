import { type Catalogue, type CatalogueData, LIST_KINDS } from "../../policy/catalogue.ts";
import { sha256 } from "../../policy/digest.ts";
import { TIMES } from "../../policy/limits.ts";
import { allEndpoints, type Endpoint } from "../../policy/policy.ts";
import { readCatalogue } from "../../upstream/read-catalogue.ts";
import { asUpstreamError } from "../../upstream/upstream-error.ts";
import { commit } from "../commit.ts";
import { canRead, isConnected, obtainAuth } from "../connections/upstream-auth.ts";
import { type Core, once, perTenant, ringBy, within } from "../core.ts";
import { errand } from "../errands.ts";
import { isCutOff } from "../revocations/revocations.ts";
import { catalogueOf, readingOf, sourceOf, storeReading } from "./catalogues.ts";
import { acceptFirstRead } from "./definitions.ts";

/** Whom a per-user catalogue is read for. */
export interface Reader {
  user: string;
  subjectToken?: string;
}

const NOBODY: Reader = { user: "" };
/** Names that one change event lists. */
const NAMES_RECORDED = 50;
const FIRST_RETRY_MS = 1000;
const LAST_RETRY_MS = 3_600_000;
/** About a day of retries. After that only a list or a call reads it again, so that an idle tenant stays asleep. */
const RETRIES = 36;
/** Servers read at once. A Worker has six connections that may wait for headers. */
const READS_AT_ONCE = 5;

const flightsOf = perTenant(() => ({
  reading: new Map<string, Promise<void>>(),
  next: new Map<string, Promise<void>>(),
}));

function differences(before: Catalogue | undefined, after: CatalogueData): Record<string, unknown> {
  const details: Record<string, unknown> = {};
  for (const kind of LIST_KINDS) {
    const old = before?.[kind];
    const names = new Set(after[kind].map(({ name }) => name));
    const found = Object.entries({
      added: [...names].filter((name) => !old?.has(name)),
      changed: after[kind]
        .filter(({ name, digest }) => (old?.get(name)?.digest ?? digest) !== digest)
        .map(({ name }) => name),
      removed: [...(old?.keys() ?? [])].filter((name) => !names.has(name)),
    }).filter(([, list]) => list.length > 0);
    const shortened = found.map(([how, list]) => [
      how,
      list.slice(0, NAMES_RECORDED).map((name) => name.slice(0, 200)),
    ]);
    if (found.length > 0) details[kind] = Object.fromEntries(shortened);
  }
  return details;
}

function isWanted(core: Core, endpoint: Endpoint, user: string): boolean {
  const current = core.state.servers.get(endpoint.server)?.endpoints.get(endpoint.version);
  if (current?.id !== endpoint.id || core.meta.deleted) return false;
  return !endpoint.perUser || (isConnected(core, current, user) && !isCutOff(core, current, user));
}

function fetchCatalogue(core: Core, endpoint: Endpoint, { user, subjectToken }: Reader): Promise<CatalogueData> {
  return errand(
    core,
    () => isWanted(core, endpoint, user),
    async (signal) => {
      const { url } = endpoint;
      const auth = await obtainAuth(core, endpoint, user, { subjectToken, isRead: true, signal });
      // Nothing is sent on the word of an instance that has been replaced, and a write proves that this one has not.
      storeReading(core, endpoint, user, readingOf(core, endpoint, user));
      const known = catalogueOf(core, endpoint, user);
      return readCatalogue({ url, auth }, signal, known).catch(async (error: unknown) => {
        if (asUpstreamError(error).details.stale !== "credential") throw error;
        const renewed = await obtainAuth(core, endpoint, user, { rejected: auth, subjectToken, isRead: true, signal });
        return readCatalogue({ url, auth: renewed }, signal, known);
      });
    },
  );
}

function retryAt(core: Core, endpoint: Endpoint): number {
  const { failures, triedAt } = readingOf(core, endpoint, "");
  if (endpoint.perUser || failures > RETRIES || (failures === 0 && triedAt !== undefined)) return Infinity;
  return (triedAt ?? 0) + Math.min(FIRST_RETRY_MS * 2 ** (failures - 1), LAST_RETRY_MS);
}

async function read(core: Core, endpoint: Endpoint, reader: Reader): Promise<void> {
  const { user } = reader;
  if (!canRead(core, endpoint, user, reader.subjectToken)) return;
  const data = await fetchCatalogue(core, endpoint, reader).catch(asUpstreamError);
  if (!isWanted(core, endpoint, user)) return;
  const before = readingOf(core, endpoint, user);
  const now = Date.now();
  if (data instanceof Error) {
    const code = data.code === "upstream_rejected" ? data.code : "upstream_unavailable";
    const error = { code, message: data.message, down: data.details.down } as const;
    storeReading(core, endpoint, user, { ...before, triedAt: now, failures: before.failures + 1, error });
    ringBy(core, retryAt(core, endpoint));
    return;
  }
  const reading = { digest: sha256(JSON.stringify(data)), readAt: now, triedAt: now, failures: 0 };
  if (reading.digest === before.digest) return storeReading(core, endpoint, user, reading);
  const { server, version } = endpoint;
  const action = before.digest === undefined ? "catalogue.read" : "catalogue.change";
  const details = differences(catalogueOf(core, endpoint, user), data);
  await commit(
    core,
    { action, by: "callgate", server, version, user: endpoint.perUser ? user : undefined, details },
    () => {
      storeReading(core, endpoint, user, reading, data);
      acceptFirstRead(core, endpoint);
    },
  );
}

/**
 * Reads a catalogue, starting no earlier than now: a read that is already under way may have missed
 * what prompted this one, so one more follows it. It never throws; the reading says how it went.
 */
export function refresh(core: Core, endpoint: Endpoint, reader: Reader = NOBODY): Promise<void> {
  const { reading, next } = flightsOf(core);
  const source = sourceOf(endpoint, reader.user);
  const start = (): Promise<void> => once(reading, source, () => read(core, endpoint, reader));
  const underWay = reading.get(source);
  return underWay ? once(next, source, () => underWay).then(start) : start();
}

/** Reads it behind the caller's back if it was last tried over `ageMs` ago. */
export function refreshIfOlder(
  core: Core,
  endpoint: Endpoint,
  reader: Reader,
  ageMs: number,
): Promise<void> | undefined {
  const { triedAt = 0 } = readingOf(core, endpoint, reader.user);
  if (Date.now() - triedAt < ageMs) return undefined;
  return once(flightsOf(core).reading, sourceOf(endpoint, reader.user), () => read(core, endpoint, reader));
}

/** Reads the shared catalogues of these endpoints, and waits a few seconds at most. */
export async function refreshAll(core: Core, endpoints: readonly Endpoint[]): Promise<void> {
  const queue = endpoints.filter(({ perUser }) => !perUser).values();
  const lanes = Array.from({ length: READS_AT_ONCE }, async () => {
    for (const endpoint of queue) await refresh(core, endpoint);
  });
  await within(TIMES.firstRead, Promise.all(lanes));
}

/**
 * Tries again, less and less often, the servers that could not be read. Each failure sets the next alarm itself.
 * Only a few are read at once, or servers that hang would take the connections that calls need.
 */
export function retryReads(core: Core, now: number): number | undefined {
  let next = Infinity;
  const waiting = allEndpoints(core.state).map((endpoint) => ({ endpoint, due: retryAt(core, endpoint) }));
  for (const { endpoint, due } of waiting.filter(({ due }) => due < Infinity).toSorted((a, b) => a.due - b.due)) {
    if (due <= now && flightsOf(core).reading.size < READS_AT_ONCE) void refreshIfOlder(core, endpoint, NOBODY, 0);
    else next = Math.min(next, due);
  }
  return next;
}
