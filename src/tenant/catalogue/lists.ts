import type { Credential } from "../../policy/caller.ts";
import type { ListKind } from "../../policy/catalogue.ts";
import { mapStrings } from "../../policy/json.ts";
import { TIMES } from "../../policy/limits.ts";
import { grantedServers, list, type Listed } from "../../policy/listing.ts";
import { exposedName, exposedUri } from "../../policy/names.ts";
import type { Endpoint, Server } from "../../policy/policy.ts";
import { type Capabilities, type Client, MODERN_VERSION } from "../../policy/protocol.ts";
import { chooseVersion } from "../../policy/versions.ts";
import { LISTS } from "../../upstream/items.ts";
import { forOlderClient } from "../../upstream/older-tools.ts";
import { requireParty } from "../callers/credentials.ts";
import { requireClient } from "../calls/sessions.ts";
import { type Core, within } from "../core.ts";
import type { Party } from "../record/journal.ts";
import { noteListing } from "../revocations/receipts.ts";
import { isCutOff } from "../revocations/revocations.ts";
import { noteCaller } from "../revocations/usage.ts";
import { readingOf } from "./catalogues.ts";
import { refreshIfOlder } from "./refresh.ts";

/** Who is asking, through which URL. */
export interface View {
  credential: Credential;
  client: Client;
  /** Whether this is the shared URL, where names carry their server. */
  shared: boolean;
  /** The servers that the URL is narrowed to. */
  only?: readonly string[];
  subjectToken?: string;
}

/** What one of a caller's servers says about itself. */
export interface About {
  server: string;
  modern: boolean;
  /** Absent while it has not been read. */
  capabilities?: Capabilities;
  serverInfo?: Record<string, unknown>;
  instructions?: string;
}

/** A definition as each URL shows it. Items are replaced when a catalogue changes, so nothing here goes stale. */
const shown = new WeakMap<Listed["item"], { server: Server; json: string }>();

function exposedJson(kind: ListKind, { server, item }: Listed): string {
  const known = shown.get(item);
  if (known?.server === server) return known.json;
  const expose = (uri: string): string => exposedUri(server.name, uri);
  const named = kind === "tools" ? "tool" : "prompt";
  const isNamed = LISTS[kind].key === "name";
  let json = mapStrings(item.json, [LISTS[kind].key], isNamed ? (name) => exposedName(server, named, name) : expose);
  if (item.ui !== undefined) {
    json = mapStrings(mapStrings(json, ["_meta", "ui", "resourceUri"], expose), ["_meta", "ui/resourceUri"], expose);
  }
  shown.set(item, { server, json });
  return json;
}

function endpointsFor(core: Core, { caller }: Party, only: View["only"]): Endpoint[] {
  return grantedServers(core.state, caller, only)
    .flatMap((server) => server.endpoints.get(chooseVersion(server, caller)) ?? [])
    .filter((endpoint) => !isCutOff(core, endpoint, caller));
}

/** Waits only for a catalogue that is the user's own and has never been tried. Old ones are read in the background. */
async function freshen(core: Core, { credential, client, only, subjectToken }: View): Promise<void> {
  const { party } = requireClient(core, credential, client.session);
  const { user } = party.caller;
  noteCaller(core, party, Date.now());
  const firstReads = endpointsFor(core, party, only).flatMap((endpoint) => {
    if (!core.state.isConnected(endpoint, user)) return [];
    const { triedAt, digest } = readingOf(core, endpoint, user);
    const age = endpoint.perUser && digest === undefined ? TIMES.firstRead : TIMES.catalogueAge;
    const read = refreshIfOlder(core, endpoint, { user, subjectToken }, age);
    return read && endpoint.perUser && triedAt === undefined ? [read] : [];
  });
  if (firstReads.length > 0) await within(TIMES.firstRead, Promise.all(firstReads));
}

/** One list, as the JSON text of its array. */
export async function listItems(core: Core, view: View, kind: ListKind): Promise<string> {
  await freshen(core, view);
  const { caller } = requireParty(core, view.credential);
  if (kind === "tools") noteListing(core, caller);
  const servers = grantedServers(core.state, caller, view.only);
  const definitions = list(core.state, caller, servers, kind, Date.now(), view.client).map((listed) => {
    const json = view.shared ? exposedJson(kind, listed) : listed.item.json;
    return listed.item.older && !view.client.modern ? forOlderClient(json, listed.item.older) : json;
  });
  return `[${definitions.join(",")}]`;
}

/** The servers behind a URL, for `initialize` and `server/discover`. */
export function describeServers(core: Core, { credential, only }: View): About[] {
  const party = requireParty(core, credential);
  noteCaller(core, party, Date.now());
  return endpointsFor(core, party, only).map((endpoint) => {
    const { protocolVersion, capabilities, serverInfo, instructions } =
      core.state.catalogue(endpoint, party.caller.user) ?? {};
    return {
      server: endpoint.server,
      modern: protocolVersion === MODERN_VERSION,
      capabilities,
      serverInfo,
      instructions,
    };
  });
}
