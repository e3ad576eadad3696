import { recent } from "../../policy/cache.ts";
import type { Caller } from "../../policy/caller.ts";
import { type Item, LIST_KINDS } from "../../policy/catalogue.ts";
import { decide } from "../../policy/decide.ts";
import { sha256 } from "../../policy/digest.ts";
import { type Effect, effectsOn, routingKey } from "../../policy/likeness.ts";
import { grantedServers, list } from "../../policy/listing.ts";
import { exposedName } from "../../policy/names.ts";
import type { Endpoint, Server } from "../../policy/policy.ts";
import { abilitiesOf } from "../../policy/protocol.ts";
import { readingOf } from "../catalogue/catalogues.ts";
import { type Core, perTenant } from "../core.ts";
import type { Digests, Hello } from "./wire.ts";

/** What a client has through one URL. */
export interface Standing {
  digests: Digests;
  /** By id, the endpoints at which its caller may use anything. */
  reachable: Map<string, Endpoint>;
}

export type Viewpoint = Pick<Hello, "client" | "shared" | "only">;

/** One server's share of a standing. The digest of an empty list is empty. */
interface Share extends Digests {
  versions: string[];
}

/** Under a key that holds all that went into each, so none can be stale, and a commit redoes only what it touched. */
const sharesOf = perTenant(() => recent<Share>(20_000));
const itemDigests = new WeakMap<Item, string>();

function remember<K, V extends {}>(
  memory: { get(key: K): V | undefined; set(key: K, value: V): unknown },
  key: K,
  make: () => V,
): V {
  let value = memory.get(key);
  if (value === undefined) memory.set(key, (value = make()));
  return value;
}

function digestOf(parts: string[]): string {
  const text = parts.join("");
  return text && sha256(text).slice(0, 32);
}

function shareOf(core: Core, caller: Caller, { client, shared }: Viewpoint, server: Server, now: number): Share {
  const [tools = [], prompts = [], resources = [], templates = []] = LIST_KINDS.map((kind) =>
    list(core.state, caller, [server], kind, now, client),
  );
  const digest = (listed: typeof tools): string =>
    digestOf(
      listed.map(({ item }) => {
        const name = shared && listed === tools ? exposedName(server, "tool", item.name) : server.name;
        return name + remember(itemDigests, item, () => digestOf([item.json]));
      }),
    );
  const anyResource = decide(
    core.state,
    caller,
    { stage: "list", kind: "resource", server: server.name, name: "" },
    now,
  );
  const verdicts = [anyResource, ...[...tools, ...prompts].map(({ verdict }) => verdict)];
  const versions = verdicts.flatMap((verdict) => (verdict.decision === "allowed" ? verdict.endpoint.version : []));
  return {
    tools: digest(tools),
    prompts: digest(prompts),
    resources: digest([...resources, ...templates]),
    versions: [...new Set(versions)],
  };
}

/** All that a server's lists are made from, apart from the rules. */
function contentKey(core: Core, server: Server, user: string): string {
  const endpoints = [...server.endpoints.values()].map((endpoint) => {
    const tools = server.pinned ? core.state.catalogue(endpoint, user)?.tools.values() : undefined;
    const withheld = [...(tools ?? [])].filter((tool) => !core.state.isAccepted(endpoint, tool));
    return [endpoint.id, sourceKey(core, endpoint, user), withheld.map(({ digest }) => digest)];
  });
  return JSON.stringify([server, [...server.aliases], [...server.aliased], endpoints]);
}

function sourceKey(core: Core, endpoint: Endpoint, user: string): string {
  return `${core.state.isConnected(endpoint, user)}${readingOf(core, endpoint, user).digest}`;
}

/** Works out standings as things are at this moment, once for all the clients that are alike. */
export function surveyor(core: Core): (caller: Caller, view: Viewpoint) => Standing {
  const now = Date.now();
  const standings = new Map<string, Standing>();
  const contents = new Map<string, string>();
  const ownEndpoints = (server: Server): Endpoint[] => [...server.endpoints.values()].filter(({ perUser }) => perUser);
  const personal = [...core.state.servers.values()].filter(
    (server) => server.canary ?? server.pins.length + ownEndpoints(server).length > 0,
  );
  const sources = (server: Server, user: string): string =>
    `${server.name}/${ownEndpoints(server)
      .map((endpoint) => sourceKey(core, endpoint, user))
      .join()}`;

  function survey(caller: Caller, view: Viewpoint, viewKey: string, effects: Effect[]): Standing {
    const reachable = new Map<string, Endpoint>();
    const aimed = Map.groupBy(effects, ({ server }) => server);
    const shares = grantedServers(core.state, caller, view.only).map((server) => {
      const { user } = caller;
      const content = remember(contents, sources(server, user), () => sha256(contentKey(core, server, user)));
      const rules = [...(aimed.get(server.name) ?? []), ...(aimed.get(undefined) ?? [])].map(({ text }) => text);
      const key = sha256([content, viewKey, routingKey(server, caller), ...new Set(rules)].join("\n"));
      const share = remember<string, Share>(sharesOf(core), key, () => shareOf(core, caller, view, server, now));
      for (const endpoint of server.endpoints.values()) {
        if (share.versions.includes(endpoint.version)) reachable.set(endpoint.id, endpoint);
      }
      return share;
    });
    const whole = (kind: keyof Digests): string => digestOf(shares.map((share) => share[kind]));
    return { digests: { tools: whole("tools"), prompts: whole("prompts"), resources: whole("resources") }, reachable };
  }

  return (caller, view) => {
    const effects = effectsOn(core.state, caller, now);
    const viewKey = [view.shared, view.client.modern, ...abilitiesOf(view.client.capabilities)].join();
    const key = [
      viewKey,
      JSON.stringify(view.only),
      ...effects.map(({ text }) => text),
      ...personal.map((server) => routingKey(server, caller) + sources(server, caller.user)),
    ].join("\n");
    return remember(standings, key, () => survey(caller, view, viewKey, effects));
  };
}
