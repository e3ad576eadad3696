import type { Template } from "../../fleet/wire.ts";
import type { SealContext } from "../../identity/seal.ts";
import { isObject } from "../../policy/json.ts";
import { isOpenToVars } from "../../policy/template.ts";
import type { Core } from "../core.ts";
import { table } from "../store.ts";

/** The tenant's own copy, so that no call and no restart needs the Fleet object. */
const held = table<Template>("held-template");

/** The version of its template that the tenant's config in force was made from. */
export function heldTemplate(core: Core): Template | undefined {
  return held.get(core, []);
}

export function holdTemplate(core: Core, template: Template | undefined): void {
  if (template) held.put(core, [], template);
  else held.delete(core, []);
}

export function sharedSecretContext(template: string, secret: string): SealContext {
  return ["template-secret", template, secret];
}

/** What a template's document says of a server. `isShared`: it is on the same host for every tenant. */
export function serverIn(document: unknown, name: string): { isPinned: boolean; isShared: boolean } | undefined {
  const servers = isObject(document) && isObject(document.servers) ? document.servers : {};
  const server = Object.hasOwn(servers, name) ? servers[name] : undefined;
  if (!isObject(server)) return undefined;
  return { isPinned: server.definitions === "pinned", isShared: !isOpenToVars(server, ["servers", name]) };
}
