import { nameHash } from "./names.ts";
import type { Ability } from "./protocol.ts";

export const LIST_KINDS = ["tools", "prompts", "resources", "resourceTemplates"] as const;
export type ListKind = (typeof LIST_KINDS)[number];

/** An argument that 2026-07-28 mirrors into the header `Mcp-Param-{header}`. */
export interface HeaderParam {
  header: string;
  path: string[];
}

export interface Item {
  /** The upstream's own name, URI or URI template. */
  name: string;
  /** The definition, as the upstream sent it. */
  json: string;
  /** For a tool, of the fields that a model or a person reads; otherwise of the whole definition. */
  digest: string;
  /** The upstream lists it only for a client that has all the abilities in one of these sets. */
  needs?: Ability[][];
  /** The members of its definition that an older client gets otherwise. */
  older?: Record<string, string>;
  headerParams?: HeaderParam[];
  /** The `ui://` resource that shows this tool's results. */
  ui?: string;
}

export interface Withheld {
  kind: ListKind;
  name: string;
  reason: string;
}

/** What an upstream offers and how to speak to it, as it is stored. */
export interface CatalogueData extends Record<ListKind, Item[]> {
  /** Where it answered, after any same-origin redirect. */
  url: string;
  protocolVersion: string;
  /** Whether an older-era upstream hands out session ids. */
  stateful: boolean;
  capabilities: Record<string, unknown>;
  serverInfo?: Record<string, unknown>;
  instructions?: string;
  withheld: Withheld[];
}

export interface Catalogue extends Omit<CatalogueData, ListKind>, Record<ListKind, Map<string, Item>> {
  /** The tool or prompt name behind the hash in an exposed name. */
  unhash(hash: string): string | undefined;
  /** The tools whose results this `ui://` resource shows. */
  shownBy(uri: string): Item[];
}

export function openCatalogue(data: CatalogueData): Catalogue {
  const byName = (items: Item[]): Map<string, Item> => new Map(items.map((item) => [item.name, item]));
  let hashes: Map<string, string> | undefined;
  let apps: Map<string | undefined, Item[]> | undefined;
  return {
    ...data,
    shownBy: (uri) => (apps ??= Map.groupBy(data.tools, ({ ui }) => ui)).get(uri) ?? [],
    tools: byName(data.tools),
    prompts: byName(data.prompts),
    resources: byName(data.resources),
    resourceTemplates: byName(data.resourceTemplates),
    unhash(hash: string): string | undefined {
      hashes ??= new Map([...data.tools, ...data.prompts].map(({ name }) => [nameHash(name), name]));
      return hashes.get(hash);
    },
  };
}

/** Until a user connects a server, this one tool stands for all of its tools. */
export const CONNECT_TOOL = "connect";

export function connectTool(server: string): Item {
  const description = `Connect your ${server} account. Its tools appear once you have.`;
  const definition = { name: CONNECT_TOOL, description, inputSchema: { type: "object", properties: {} } };
  return { name: CONNECT_TOOL, json: JSON.stringify(definition), digest: CONNECT_TOOL };
}
