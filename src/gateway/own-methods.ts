// The requests that the gateway answers by itself, from the tenant's state.

import { SERVER_INFO_META_KEY } from "@modelcontextprotocol/server";
import { LIST_KINDS, type ListKind } from "../policy/catalogue.ts";
import { isObject } from "../policy/json.ts";
import { TIMES } from "../policy/limits.ts";
import {
  type Capabilities,
  GATEWAY_INFO,
  LEGACY_VERSIONS,
  LOG_LEVELS,
  MODERN_VERSION,
  TASKS_EXTENSION,
  APPS_EXTENSION,
} from "../policy/protocol.ts";
import type { About } from "../tenant/catalogue/lists.ts";
import { tenantOf } from "../tenant/remote.ts";
import { LISTS } from "../upstream/items.ts";
import { newSessionId } from "./client-session.ts";
import type { Visit } from "./context.ts";
import type { Envelope } from "./envelope.ts";
import { invalidParams, jsonResponse, resultText } from "./rpc.ts";
import { LISTEN } from "./stream/feed.ts";
import { listen } from "./stream/stream.ts";

export type OwnMethod = (visit: Visit, envelope: Envelope, id: string) => Promise<Response>;

/** No list may be cached, by anyone, for any time. */
const UNCACHED = { resultType: "complete", ttlMs: 0, cacheScope: "private" };
const UNCACHED_TEXT = JSON.stringify(UNCACHED).slice(1, -1);

/** Everything that some server could have. One that is added or connected later then needs no new handshake. */
const ANYTHING = { tools: {}, prompts: {}, resources: { subscribe: true }, completions: {}, logging: {} };

function capabilitiesOf({ view }: Visit, servers: About[]): Capabilities {
  const known = view.shared ? undefined : servers[0]?.capabilities;
  const { tools, prompts, resources, completions, logging }: Capabilities = known ?? ANYTHING;
  const extensions = servers.flatMap(({ capabilities, modern }) =>
    Object.entries(isObject(capabilities?.extensions) ? capabilities.extensions : {}).filter(
      ([name]) => name === APPS_EXTENSION || (name === TASKS_EXTENSION && modern && view.client.modern),
    ),
  );
  // A revocation changes a list whether or not the upstream ever does.
  const changing = (list: unknown): unknown => (isObject(list) ? { ...list, listChanged: true } : undefined);
  return {
    tools: changing(tools),
    prompts: changing(prompts),
    resources: changing(resources),
    completions,
    logging,
    ...(extensions.length > 0 && { extensions: Object.fromEntries(extensions) }),
  };
}

async function introduce(
  visit: Visit,
): Promise<{ capabilities: Capabilities; serverInfo: unknown; instructions?: string }> {
  const servers = await visit.authority.describeServers(visit.view);
  const capabilities = capabilitiesOf(visit, servers);
  if (!visit.view.shared)
    return { capabilities, serverInfo: servers[0]?.serverInfo ?? GATEWAY_INFO, instructions: servers[0]?.instructions };
  const sections = servers.flatMap(({ server, instructions }) =>
    instructions ? `# ${server} (names begin with ${server}__)\n\n${instructions}` : [],
  );
  return { capabilities, serverInfo: GATEWAY_INFO, instructions: sections.join("\n\n") || undefined };
}

async function initialize(visit: Visit, { values }: Envelope, id: string): Promise<Response> {
  const about = await introduce(visit);
  const protocolVersion = LEGACY_VERSIONS.find((version) => version === values.protocolVersion) ?? LEGACY_VERSIONS[0];
  const session = newSessionId(
    visit,
    visit.view.credential.holder,
    isObject(values.capabilities) ? values.capabilities : {},
  );
  return jsonResponse(resultText(id, JSON.stringify({ protocolVersion, ...about })), 200, {
    "mcp-session-id": session,
  });
}

async function discover(visit: Visit, _envelope: Envelope, id: string): Promise<Response> {
  const { serverInfo, ...about } = await introduce(visit);
  const result = {
    ...UNCACHED,
    supportedVersions: [MODERN_VERSION, ...LEGACY_VERSIONS],
    ...about,
    _meta: { [SERVER_INFO_META_KEY]: serverInfo },
  };
  return jsonResponse(resultText(id, JSON.stringify(result)));
}

/** Always one page, since many clients never ask for a second. */
function lister(kind: ListKind): OwnMethod {
  return async ({ env, tenant, view }, { values }, id) => {
    if (values.cursor) throw invalidParams("This list has one page, so it takes no cursor.");
    const items = await tenantOf(env, tenant, TIMES.authority + TIMES.firstRead).listItems(view, kind);
    return jsonResponse(resultText(id, `{"${kind}":${items}${view.client.modern ? `,${UNCACHED_TEXT}` : ""}}`));
  };
}

async function ping({ authority, view }: Visit, _envelope: Envelope, id: string): Promise<Response> {
  await authority.checkCredential(view.credential, view.client.session);
  return jsonResponse(resultText(id, "{}"));
}

async function setLevel({ authority, view }: Visit, { values: { level } }: Envelope, id: string): Promise<Response> {
  if (typeof level !== "string" || !LOG_LEVELS.includes(level))
    throw invalidParams(`The level must be one of ${LOG_LEVELS.join(", ")}.`);
  await authority.setLogLevel(view.credential, view.client.session, level);
  return jsonResponse(resultText(id, "{}"));
}

const LIST_METHODS = LIST_KINDS.map((kind): [string, OwnMethod] => [LISTS[kind].method, lister(kind)]);

export const LEGACY_METHODS = new Map([
  ...LIST_METHODS,
  ["initialize", initialize],
  ["ping", ping],
  ["logging/setLevel", setLevel],
]);
export const MODERN_METHODS = new Map([...LIST_METHODS, ["server/discover", discover], [LISTEN, listen]]);
