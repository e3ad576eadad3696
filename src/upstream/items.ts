import { specTypeSchemas } from "@modelcontextprotocol/server";
import type { Item, ListKind, Withheld } from "../policy/catalogue.ts";
import { sha256 } from "../policy/digest.ts";
import { canonical, entries, isDeeperThan, isObject, objectText } from "../policy/json.ts";
import { LIMITS } from "../policy/limits.ts";
import { fieldName } from "../policy/problem.ts";
import { headerParamsOf } from "./headers.ts";
import { olderSchemas } from "./older-tools.ts";

export const LISTS = {
  tools: { method: "tools/list", capability: "tools", key: "name", type: "Tool" },
  prompts: { method: "prompts/list", capability: "prompts", key: "name", type: "Prompt" },
  resources: { method: "resources/list", capability: "resources", key: "uri", type: "Resource" },
  resourceTemplates: {
    method: "resources/templates/list",
    capability: "resources",
    key: "uriTemplate",
    type: "ResourceTemplate",
  },
} as const satisfies Record<ListKind, unknown>;

/** The parts of a tool that steer a model or a person, and that a pin therefore holds still. */
const PINNED_FIELDS = new Set(["name", "title", "description", "inputSchema", "outputSchema", "annotations"]);

export function pinnedPart(json: string): string {
  return canonical(objectText(entries(json).filter(([key]) => PINNED_FIELDS.has(key))));
}

/** Why clients would reject this definition, and with it the whole list. */
function shapeFault(kind: ListKind, value: unknown): string | undefined {
  const checked = specTypeSchemas[LISTS[kind].type]["~standard"].validate(value);
  const [issue] = checked.issues ?? [];
  if (!issue) return undefined;
  const path = (issue.path ?? []).map((step) => (typeof step === "object" ? step.key : step));
  return `${fieldName(path)}: ${issue.message}`;
}

function toolItem(name: string, json: string, tool: Record<string, unknown>): Item | string {
  const headerParams = headerParamsOf(tool.inputSchema);
  if (typeof headerParams === "string") return headerParams;
  const meta = isObject(tool._meta) ? tool._meta : {};
  const ui = isObject(meta.ui) ? meta.ui.resourceUri : meta["ui/resourceUri"];
  const older = olderSchemas(json, tool);
  return {
    name,
    json,
    digest: sha256(pinnedPart(json)),
    ...(headerParams.length > 0 && { headerParams }),
    ...(typeof ui === "string" && { ui }),
    ...(older && { older }),
  };
}

/** One entry of an upstream's list as a catalogue item, or the reason to withhold it. */
export function itemOf(kind: ListKind, json: string): Item | Withheld {
  const value: unknown = JSON.parse(json);
  const name = isObject(value) ? value[LISTS[kind].key] : undefined;
  const withhold = (reason: string): Withheld => ({
    kind,
    name: typeof name === "string" ? name.slice(0, 200) : "",
    reason,
  });
  if (!isObject(value) || typeof name !== "string" || name === "") return withhold(`It has no ${LISTS[kind].key}.`);
  if (name.length > LIMITS.nameLength) return withhold(`Its name is over ${LIMITS.nameLength} characters.`);
  if (isDeeperThan(json, LIMITS.nesting)) return withhold(`It is nested more than ${LIMITS.nesting} levels deep.`);
  const item =
    shapeFault(kind, value) ?? (kind === "tools" ? toolItem(name, json, value) : { name, json, digest: sha256(json) });
  return typeof item === "string" ? withhold(item) : item;
}
