import * as z from "zod";
import { parseConfig } from "./config-check.ts";
import { type Config, configSchema } from "./config.ts";
import { nameField } from "./fields.ts";
import { isObject } from "./json.ts";
import { unknownValue } from "./nearest.ts";
import { versionsOf } from "./policy.ts";
import { type Fault, fieldName, invalid, parseInput, Problem } from "./problem.ts";
import {
  fill,
  hasOpenOrigin,
  hasPlaceholder,
  isLonePlaceholder,
  mapText,
  meaningOf,
  type Path,
  type Vars,
  varsSchema,
} from "./template-vars.ts";

const lineageShape = {
  extends: nameField.optional().describe("The template that this config adds to."),
  vars: varsSchema.optional().describe("A value for each {{name}} in the template."),
};

/** The shape of a tenant's file, for editors. */
export const tenantDocumentSchema = configSchema.extend(lineageShape);

/** In front of a template's secret in a config in force. No name that an operator can write has it. */
export const SHARED_SECRET = "template:";

/** A template as its author wrote it, and the names of the secrets that it holds. */
export interface Blueprint {
  document: unknown;
  secrets: readonly { name: string }[];
}

export interface Lineage {
  extends?: string;
  vars?: Vars;
  /** The rest of the document. */
  own: unknown;
}

/** Sections in which a tenant's keys may stand beside the template's. */
const OPEN_SECTIONS = ["servers", "groups", "audit"];

function keyFaults(value: unknown, faultOf: (key: string) => string | false, path: Path = []): Fault[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => keyFaults(item, faultOf, [...path, index]));
  if (!isObject(value)) return [];
  return Object.entries(value).flatMap(([key, item]) => {
    const message = faultOf(key);
    return message ? [{ field: fieldName([...path, key]), message }] : keyFaults(item, faultOf, [...path, key]);
  });
}

function refuse(faults: Fault[]): void {
  if (faults.length > 0) throw invalid(faults);
}

export function lineageOf(document: unknown): Lineage {
  if (!isObject(document)) return { own: document };
  // The schemas would drop this key without a word, and a rule would lose a part.
  refuse(keyFaults(document, (key) => key === "__proto__" && "This name is reserved. Choose another."));
  const { extends: _, vars: __, ...own } = document;
  return { ...parseInput(z.object(lineageShape), document), own };
}

function stringsOf(value: unknown): [string, Path][] {
  const found: [string, Path][] = [];
  mapText(value, (text, path) => found.push([text, path]));
  return found;
}

/** Whether variables choose the host of any URL in this part of a template. */
export function isOpenToVars(part: unknown, at: Path): boolean {
  return stringsOf(part).some(([text, path]) => meaningOf([...at, ...path]) === "url" && hasOpenOrigin(text));
}

function sharedSecretsOf({ document, secrets }: Blueprint): [string, Path][] {
  return stringsOf(lineageOf(document).own).filter(
    ([text, path]) => meaningOf(path) === "secret" && secrets.some(({ name }) => name === text),
  );
}

function valueAt(value: unknown, path: Path): unknown {
  return path.reduce((inner, key) => (inner as Record<string, unknown>)[key], value);
}

/** A client's secret goes to a URL that is read from metadata, and whoever chooses a path may choose the metadata. */
function isDiscoveredByVars(client: unknown, user: unknown): boolean {
  if (!isObject(client) || client.clientId === undefined || client.tokenUrl !== undefined) return false;
  if (typeof client.issuer === "string") return hasPlaceholder(client.issuer);
  return stringsOf(user).some(([text, path]) => path.at(-1) === "url" && hasPlaceholder(text));
}

/** A shared secret may go only to hosts that the template's author wrote down. */
function exposures(blueprint: Blueprint, sections: unknown): Fault[] {
  return sharedSecretsOf(blueprint).flatMap(([name, path]) => {
    // The server, the sink or the login that uses the secret.
    const at = path.slice(0, path[0] === "login" ? 1 : typeof path[2] === "number" ? 3 : 2);
    const user = valueAt(sections, at);
    const isOpen = isOpenToVars(user, at) || isDiscoveredByVars(valueAt(sections, path.slice(0, -1)), user);
    const message =
      `A variable has a say in where the template's secret "${name}" is sent. ` +
      "Write out the host, and the issuer of a client, or let each tenant set a secret of that name.";
    return isOpen ? [{ field: fieldName(path), message }] : [];
  });
}

/** Checks all of a template that does not depend on a tenant's values. */
export function checkTemplate(blueprint: Blueprint, local: boolean): void {
  const { extends: parent, own } = lineageOf(blueprint.document);
  if (parent !== undefined) refuse([{ field: "extends", message: "A template cannot extend another." }]);
  if (!isObject(own)) throw new Problem(422, "A template is a JSON object, written like a tenant's config.");
  refuse(keyFaults(own, (key) => hasPlaceholder(key) && "A variable can stand in a value, but not in a key."));
  const variable = new Set<string>();
  const sample = mapText(own, (text, path) => {
    if (hasPlaceholder(text)) variable.add(fieldName(path));
    if (meaningOf(path) === "url" && isLonePlaceholder(text)) return `https://example.com/${encodeURIComponent(text)}`;
    return fill(text, path, () => "1");
  });
  try {
    parseConfig(sample, local);
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    refuse(error.errors.filter(({ field }) => !variable.has(field)));
  }
  refuse(exposures(blueprint, own));
}

/** The template's part comes first, so that where order matters a tenant's rule cannot get ahead of it. */
function merge(base: unknown, own: unknown, path: string[]): unknown {
  if (base === undefined || own === undefined || path[0] === "$schema") return own === undefined ? base : own;
  if (Array.isArray(base) && Array.isArray(own)) return [...(base as unknown[]), ...(own as unknown[])];
  const isOpen = path.length === 0 || (path.length === 1 && OPEN_SECTIONS.includes(path[0] ?? ""));
  if (!isOpen || !isObject(base) || !isObject(own)) {
    const message = "The template sets this, and a tenant can only add to its template. Rename or remove it.";
    throw invalid([{ field: fieldName(path), message }]);
  }
  const merged = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(own)) merged.set(key, merge(merged.get(key), value, [...path, key]));
  return Object.fromEntries(merged);
}

/** A fault in the merged config, at its place in the document that has it. */
function placed(fault: Fault, base: Record<string, unknown>): Fault {
  const [, section = "", index = "", rest = ""] = /^(\w+)\[(\d+)\](.*)$/.exec(fault.field) ?? [];
  const shared = base[section];
  if (!Array.isArray(shared)) return fault;
  const own = Number(index) - shared.length;
  return { ...fault, field: own < 0 ? `template.${fault.field}` : `${section}[${own}]${rest}` };
}

/**
 * A tenant's own grant of a server or version that its template has dropped must not hold it at the template before.
 * Its approvals and limits do, since the server may only have been renamed, and would then be rid of them.
 */
function withoutStrayGrants(own: Config, base: Config): Config {
  const servers = new Map(Object.entries({ ...base.servers, ...own.servers }));
  const grants = own.grants?.filter(({ server, version }) => {
    const found = servers.get(server);
    return found && (version === undefined || Object.hasOwn(versionsOf(found), version));
  });
  return grants ? { ...own, grants } : own;
}

/** The config that a tenant's document stands for. `blueprint` is the template that it extends, if any. */
export function resolveConfig(
  document: unknown,
  blueprint: Blueprint | undefined,
  local: boolean,
  isSaved: boolean = false,
): Config {
  const { vars, own } = lineageOf(document);
  if (!blueprint) {
    if (vars) refuse([{ field: "vars", message: "Variables are for a template. Name one in extends." }]);
    return parseConfig(own, local);
  }
  const template = lineageOf(blueprint.document);
  const values = new Map(Object.entries({ ...template.vars, ...vars }));
  const lookup = (name: string): Vars[string] => {
    const value = values.get(name);
    if (value !== undefined) return value;
    throw invalid([unknownValue("vars", name, values.keys(), "The template needs a value for it.")]);
  };
  const base = mapText(template.own, (text, path) => fill(text, path, lookup)) as Record<string, unknown>;
  const merged = merge(base, isSaved ? withoutStrayGrants(own as Config, base) : own, []);
  const shared = new Set(sharedSecretsOf(blueprint).map(([, path]) => JSON.stringify(path)));
  try {
    const config = parseConfig(merged, local);
    return mapText(config, (text, path) => (shared.has(JSON.stringify(path)) ? SHARED_SECRET + text : text)) as Config;
  } catch (error) {
    throw error instanceof Problem ? invalid(error.errors.map((fault) => placed(fault, base))) : error;
  }
}
