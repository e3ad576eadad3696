import { isLocal } from "../../env.ts";
import type { Template } from "../../fleet/wire.ts";
import type { Config } from "../../policy/config.ts";
import { fingerprint } from "../../policy/digest.ts";
import { type AliasHistory, allEndpoints, compilePolicy, type Endpoint, type Policy } from "../../policy/policy.ts";
import { type Fault, invalid, Problem } from "../../policy/problem.ts";
import type { Target } from "../../policy/selector.ts";
import { resolveConfig, SHARED_SECRET } from "../../policy/template.ts";
import { endStaleSignIns } from "../callers/sign-in.ts";
import { cataloguesOf, dropCatalogues, readingOf } from "../catalogue/catalogues.ts";
import { proposalsOf, syncPins } from "../catalogue/definitions.ts";
import { refreshAll } from "../catalogue/refresh.ts";
import { commit, type Committed } from "../commit.ts";
import type { Core } from "../core.ts";
import { activeRevocations } from "../revocations/revocations.ts";
import { stateOf } from "../state.ts";
import { table } from "../store.ts";
import { heldTemplate, holdTemplate } from "./held-template.ts";
import { type ConfigPreview, previewPolicy } from "./previews.ts";
import { forgetOpenedSecrets, usesSecret } from "./secrets.ts";
import { serverStatuses, type ServerStatus } from "./status.ts";

interface Saved {
  /** As the operator wrote it. */
  document: unknown;
  config: Config;
  /** The revision at which it was saved, which is its ETag. */
  revision: number;
  aliases: AliasHistory;
}

export interface ConfigChange {
  document: unknown;
  by: string;
  origin: string;
  ifMatch?: string;
  /** The document is the saved one, and only its template is new. */
  isFromFleet?: boolean;
}

export interface ConfigReceipt extends Committed {
  servers: Record<string, ServerStatus>;
}

/** An address that a version of a server has had. */
type FormerUrl = Target & { url: string };

const saved = table<Saved>("config");
const urls = table<FormerUrl>("server-url");

const NOTHING: Saved = { document: {}, config: {}, revision: 0, aliases: [] };

export function loadConfig(core: Core): void {
  const { config, aliases } = saved.get(core, []) ?? NOTHING;
  core.config = config;
  core.state = stateOf(core, compilePolicy(config, aliases));
}

export function getConfig(core: Core): { document: unknown; etag: string } {
  const { document, revision } = saved.get(core, []) ?? NOTHING;
  return { document, etag: `"${revision}"` };
}

export function formerUrls(core: Core): FormerUrl[] {
  return urls.values(core);
}

/** One spelling for URLs that lead to the same place. */
function plainUrl({ url, host }: Endpoint): string {
  const { port, pathname, search } = new URL(url);
  return `${host}:${port}${pathname.replace(/\/+$/, "")}${search}`;
}

/** A revocation names a server, so a config must not offer the same upstream under a name that it does not cover. */
function evasions(core: Core, policy: Policy): Fault[] {
  const before = new Set(allEndpoints(core.state).map(({ id }) => id));
  const former = formerUrls(core);
  const revocations = activeRevocations(core);
  return allEndpoints(policy).flatMap((endpoint) => {
    if (before.has(endpoint.id)) return [];
    const namesakes = former.filter(({ url }) => url === plainUrl(endpoint));
    const evaded = revocations.find(({ target: { server, version } }) => {
      const covers = (each: Target): boolean =>
        (server ?? each.server) === each.server && (version ?? each.version) === each.version;
      return namesakes.some(covers) && !covers(endpoint);
    });
    if (!evaded) return [];
    const message = `This URL is revoked under another name by ${evaded.id}. Keep that name, or lift the revocation first.`;
    return [{ field: `servers.${endpoint.server}`, message }];
  });
}

/** An exposed name never moves to another tool. */
function movedNames(core: Core, policy: Policy, history: AliasHistory): Fault[] {
  return [...policy.servers.values()].flatMap(({ name, aliases, endpoints }) => {
    if (aliases.size === 0) return [];
    const catalogues = [...endpoints.values()].flatMap((endpoint) => cataloguesOf(core, endpoint));
    return [...aliases].flatMap(([tool, alias]) => {
      const earlier = history.find((entry) => entry[0] === name && entry[1] === alias)?.[2];
      const holder = earlier ?? (catalogues.some(({ tools }) => tools.has(alias)) ? alias : tool);
      if (holder === tool) return [];
      const message = `Agents know this name as the tool "${holder}". Choose a name that no tool has had.`;
      return [{ field: `servers.${name}.aliases.${tool}`, message }];
    });
  });
}

/** `current` is the ETag of what is stored, or undefined if nothing is. */
export function requireMatch(ifMatch: string | undefined, current: string | undefined): void {
  const tags = ifMatch?.split(",").map((tag) => tag.trim().replace(/^W\//, "").replaceAll('"', ""));
  if (!tags || (current !== undefined && tags.some((tag) => tag === "*" || tag === current))) return;
  throw new Problem(412, "The config has changed since it was read. Read it again, and repeat the edit.");
}

export function checkConfig(
  core: Core,
  { document, ifMatch, isFromFleet }: Pick<ConfigChange, "document" | "ifMatch" | "isFromFleet">,
  template: Template | undefined,
): { config: Config; policy: Policy; before: Saved } {
  const before = saved.get(core, []) ?? NOTHING;
  requireMatch(ifMatch, String(before.revision));
  const config = resolveConfig(document, template, isLocal(core.env), isFromFleet);
  const policy = compilePolicy(config, before.aliases);
  const conflicts = [...evasions(core, policy), ...movedNames(core, policy, before.aliases)];
  if (conflicts.length > 0) throw invalid(conflicts, 409);
  return { config, policy, before };
}

export function previewConfig(
  core: Core,
  change: Pick<ConfigChange, "document" | "ifMatch" | "isFromFleet">,
  template: Template | undefined,
): ConfigPreview {
  return previewPolicy(core, checkConfig(core, change, template).policy);
}

/** `template` is the one that the document extends. */
export async function putConfig(core: Core, change: ConfigChange, template?: Template): Promise<ConfigReceipt> {
  const { config, policy, before } = checkConfig(core, change, template);
  const { document, by, origin, isFromFleet } = change;
  const previous = allEndpoints(core.state);
  const endpoints = allEndpoints(policy);
  const aliases: AliasHistory = [
    ...before.aliases.filter(([server]) => !policy.servers.has(server)),
    ...[...policy.servers.values()].flatMap(({ name, aliased }) =>
      [...aliased].map((pair): AliasHistory[number] => [name, ...pair]),
    ),
  ];
  const sections = Object.keys({ ...before.config, ...config }) as (keyof Config)[];
  const changed = sections.filter((key) => JSON.stringify(config[key]) !== JSON.stringify(before.config[key]));
  const held = new Set(heldTemplate(core)?.secrets.map(({ revision }) => revision));
  const newSecrets = (template?.secrets ?? []).filter(({ revision }) => !held.has(revision));
  const details = { digest: fingerprint(config), changed, template: template?.name };

  const committing = commit(core, { action: isFromFleet ? "template.apply" : "config.put", by, details }, () => {
    saved.put(core, [], { document, config, revision: isFromFleet ? before.revision : core.meta.revision, aliases });
    holdTemplate(core, template);
    forgetOpenedSecrets(core);
    core.meta.origin = origin;
    core.config = config;
    endStaleSignIns(core, before.config);
    core.state = stateOf(core, policy);
    for (const endpoint of endpoints.filter(({ id }) => !previous.some((old) => old.id === id))) {
      const { server, version, host } = endpoint;
      const url = plainUrl(endpoint);
      urls.put(core, [server, version, url], { server, version, host, url });
    }
    dropCatalogues(core, previous);
    syncPins(core);
  });
  const unread = endpoints.filter((endpoint) => {
    const old = previous.find(({ id }) => id === endpoint.id);
    if (!old || JSON.stringify(old.auth) !== JSON.stringify(endpoint.auth)) return true;
    return (
      readingOf(core, endpoint, "").error || newSecrets.some(({ name }) => usesSecret(endpoint, SHARED_SECRET + name))
    );
  });
  const [committed] = await Promise.all([committing, refreshAll(core, unread)]);
  await proposalsOf(core);
  return { ...committed, servers: serverStatuses(core) };
}
