import { isObject } from "./json.ts";

export const MODERN_VERSION = "2026-07-28";
/** The versions that begin with `initialize`, newest first. */
export const LEGACY_VERSIONS = ["2025-11-25", "2025-06-18", "2025-03-26"] as const;

/** A Worker sends none by itself, and some firewalls refuse a request without one. */
export const USER_AGENT = "Callgate";
export const GATEWAY_INFO = { name: "callgate", title: "Callgate", version: "0.1.0" };

export const TASKS_EXTENSION = "io.modelcontextprotocol/tasks";
export const APPS_EXTENSION = "io.modelcontextprotocol/ui";

export const LOG_LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

export type Capabilities = Record<string, unknown>;

/** For each thing that a client may be able to do, the least that it declares to say so. */
export const ABILITIES = {
  roots: { roots: {} },
  sampling: { sampling: {} },
  form: { elicitation: { form: {} } },
  url: { elicitation: { url: {} } },
  apps: { extensions: { [APPS_EXTENSION]: { mimeTypes: ["text/html;profile=mcp-app"] } } },
  tasks: { extensions: { [TASKS_EXTENSION]: {} } },
} as const;
export type Ability = keyof typeof ABILITIES;

export function abilitiesOf({ roots, sampling, elicitation, extensions }: Capabilities): Ability[] {
  const has: Record<Ability, unknown> = {
    roots,
    sampling,
    // An empty elicitation capability is the older way to say "forms".
    form: isObject(elicitation) && (elicitation.form ?? !elicitation.url),
    url: isObject(elicitation) && elicitation.url,
    apps: isObject(extensions) && extensions[APPS_EXTENSION],
    tasks: isObject(extensions) && extensions[TASKS_EXTENSION],
  };
  return (Object.keys(has) as Ability[]).filter((ability) => has[ability]);
}

/** What the gateway knows about the client behind a request. None of it is identity. */
export interface Client {
  modern: boolean;
  capabilities: Capabilities;
  /** Tells one older-era session of a caller from another. */
  session?: string;
}

/**
 * The client's capabilities that Callgate can carry to an upstream of this era. An older upstream asks
 * for input by sending requests, which a 2026-07-28 client cannot be sent; tasks need both to be modern.
 */
export function carriedCapabilities({ modern, capabilities }: Client, modernUpstream: boolean): Capabilities {
  const { roots, sampling, elicitation, extensions } = capabilities;
  const carried = Object.entries(isObject(extensions) ? extensions : {}).filter(
    ([name]) => name === APPS_EXTENSION || (name === TASKS_EXTENSION && modern && modernUpstream),
  );
  return {
    ...((modernUpstream || !modern) && { roots: roots && (modernUpstream ? {} : roots), sampling, elicitation }),
    ...(carried.length > 0 && { extensions: Object.fromEntries(carried) }),
  };
}
