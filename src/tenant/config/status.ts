import type { Withheld } from "../../policy/catalogue.ts";
import { isoTime } from "../../policy/fields.ts";
import type { Endpoint, Server } from "../../policy/policy.ts";
import { recentRejections, type Rejection } from "../callers/credentials.ts";
import { outage } from "../calls/circuit.ts";
import { callsOf } from "../calls/running.ts";
import { cataloguesOf, readingOf } from "../catalogue/catalogues.ts";
import { type PendingDefinition, pendingDefinitions } from "../catalogue/definitions.ts";
import { refresh } from "../catalogue/refresh.ts";
import type { Core } from "../core.ts";
import { backlog } from "../record/journal.ts";
import { tally } from "../record/tally.ts";
import { versionStats, type VersionStats } from "../record/version-stats.ts";
import { knownTools } from "../revocations/known.ts";
import { requireServer } from "../state.ts";

export interface VersionStatus extends VersionStats {
  url: string;
  /** `failing`: the last read failed, and calls are still tried. `down`: calls are refused without trying. */
  health: "ok" | "failing" | "down" | "per_user";
  /** What is wrong, and what to do about it. */
  problem: string | null;
  protocolVersion: string | null;
  readAt: string | null;
  tools: { name: string; exposed: string }[];
  prompts: number;
  resources: number;
  /** Entries that clients would reject. */
  withheld: Withheld[];
}

/** At its top level, the health of the default version. */
export interface ServerStatus extends Pick<VersionStatus, "health" | "problem"> {
  default: string;
  canary: Server["canary"] | null;
  definitions: "live" | "pinned";
  /** Pinned tools that are withheld until their digest is accepted. */
  changed: PendingDefinition[];
  versions: Record<string, VersionStatus>;
}

export interface Status {
  tenant: string;
  revision: number;
  servers: Record<string, ServerStatus>;
  running: number;
  /** Events that have not reached D1 yet. */
  auditBacklog: number;
  /** Recent reasons for 401s, newest first. */
  rejections: Rejection[];
}

function healthOf(core: Core, endpoint: Endpoint): Pick<VersionStatus, "health" | "problem"> {
  if (endpoint.perUser) return { health: "per_user", problem: null };
  const { error, digest } = readingOf(core, endpoint, "");
  if (!error && digest !== undefined) return { health: "ok", problem: null };
  const advice = error?.down ? " Check that it is running and that the URL is right. Callgate keeps trying." : "";
  const credential = error?.code === "upstream_rejected" ? " Check this server's auth and its secret." : "";
  const problem = (error?.message ?? "The server has not answered yet.") + advice + credential;
  return { health: outage(core, endpoint, "") ? "down" : "failing", problem };
}

function versionStatus(core: Core, endpoint: Endpoint): VersionStatus {
  const { readAt } = readingOf(core, endpoint, "");
  const catalogues = cataloguesOf(core, endpoint);
  const [catalogue] = catalogues;
  return {
    url: endpoint.url,
    ...healthOf(core, endpoint),
    protocolVersion: catalogue?.protocolVersion ?? null,
    readAt: readAt === undefined ? null : isoTime(readAt),
    tools: knownTools(core, [endpoint]).map(({ tool, exposed }) => ({ name: tool, exposed })),
    prompts: catalogue?.prompts.size ?? 0,
    resources: (catalogue?.resources.size ?? 0) + (catalogue?.resourceTemplates.size ?? 0),
    withheld: catalogues.flatMap(({ withheld }) => withheld),
    ...versionStats(core, endpoint),
  };
}

function serverStatus(core: Core, server: Server): ServerStatus {
  const endpoints = [...server.endpoints.values()];
  const versions = Object.fromEntries(endpoints.map((endpoint) => [endpoint.version, versionStatus(core, endpoint)]));
  const { health = "down", problem = null } = versions[server.default] ?? {};
  return {
    health,
    problem,
    default: server.default,
    canary: server.canary ?? null,
    definitions: server.pinned ? "pinned" : "live",
    changed: endpoints.flatMap((endpoint) => pendingDefinitions(core, endpoint)),
    versions,
  };
}

export function serverStatuses(core: Core): Record<string, ServerStatus> {
  tally(core);
  return Object.fromEntries([...core.state.servers].map(([name, server]) => [name, serverStatus(core, server)]));
}

export function status(core: Core): Status {
  const { name: tenant, revision } = core.meta;
  const running = callsOf(core).running.size;
  return {
    tenant,
    revision,
    servers: serverStatuses(core),
    running,
    auditBacklog: backlog(core),
    rejections: recentRejections(core),
  };
}

export async function refreshServer(core: Core, name: string): Promise<ServerStatus & { revision: number }> {
  const shared = [...requireServer(core, name).endpoints.values()].filter(({ perUser }) => !perUser);
  await Promise.all(shared.map((endpoint) => refresh(core, endpoint)));
  return { ...serverStatus(core, requireServer(core, name)), revision: core.meta.revision };
}
