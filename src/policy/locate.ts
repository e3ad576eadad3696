import type { Call, State } from "./call.ts";
import type { Caller } from "./caller.ts";
import { type Catalogue, CONNECT_TOOL, connectTool, type Item } from "./catalogue.ts";
import { exposedName, hashIn, type NamedKind } from "./names.ts";
import type { Endpoint, Server } from "./policy.ts";
import type { Target } from "./selector.ts";
import { chooseVersion } from "./versions.ts";

/** Where a call would go, before any rule is asked whether it may. */
export interface Located {
  call: Call;
  server: Server;
  endpoint: Endpoint;
  target: Target;
  connected: boolean;
  /** Absent while the upstream has never been read, or the user has not connected it. */
  catalogue?: Catalogue;
  item?: Item;
}

function upstreamName(state: State, server: Server, kind: NamedKind, name: string, user: string): string | undefined {
  const hash = hashIn(name);
  const aliased = kind === "tool" ? server.aliased.get(name) : undefined;
  let own = aliased ?? name;
  if (hash !== undefined && aliased === undefined) {
    const catalogues = [...server.endpoints.values()].flatMap((endpoint) => state.catalogue(endpoint, user) ?? []);
    // Without a catalogue the name cannot be told, and the verdict will say why there is none.
    if (catalogues.length === 0) return name;
    own = catalogues.map((catalogue) => catalogue.unhash(hash)).find(Boolean) ?? name;
  }
  return exposedName(server, kind, own) === `${server.name}__${name}` ? own : undefined;
}

export function locate(state: State, caller: Caller, asked: Call): Located | undefined {
  const { kind } = asked;
  const server = state.servers.get(asked.server);
  if (!server) return undefined;
  const name =
    asked.exposed && kind !== "resource" ? upstreamName(state, server, kind, asked.name, caller.user) : asked.name;
  if (name === undefined) return undefined;

  const tool = kind === "tool" ? name : undefined;
  const version = asked.version ?? chooseVersion(server, caller, tool);
  const endpoint = server.endpoints.get(version);
  if (!endpoint) return undefined;

  const connected = state.isConnected(endpoint, caller.user);
  const catalogue = connected ? state.catalogue(endpoint, caller.user) : undefined;
  let item = catalogue?.[`${kind}s`].get(name);
  if (!connected && tool === CONNECT_TOOL) item = connectTool(server.name);
  const exposed = tool === undefined ? undefined : exposedName(server, "tool", tool);
  return {
    call: { ...asked, name, exposed: false, version },
    server,
    endpoint,
    target: { server: server.name, version, host: asked.host ?? endpoint.host, tool, exposed },
    connected,
    catalogue,
    item,
  };
}
