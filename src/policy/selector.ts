import * as z from "zod";
import type { Caller } from "./caller.ts";
import { conditionField, textField } from "./fields.ts";
import { FIELD_LIMITS } from "./limits.ts";

export const whoShape = {
  user: textField.optional(),
  group: textField.optional(),
  agent: textField.optional(),
  // A key that is pasted in place of its id would match nothing, and be stored and recorded as it is.
  key: textField.startsWith("key_", "Give the key's id, which starts with key_.").optional(),
};

export const selectorShape = {
  ...whoShape,
  server: textField.optional(),
  host: textField
    .regex(/^(\[[\da-f:]+\]|[^\s/:*]+)$/i, "Give the host name alone, as in mcp.example.com.")
    .toLowerCase()
    .optional(),
  tool: z
    .union(
      [textField, z.array(textField).min(1).max(FIELD_LIMITS.listEntries)],
      "Give a tool's name or a list of names.",
    )
    .optional(),
  version: textField.optional(),
  scope: textField.optional(),
  when: conditionField.optional(),
};

export const selectorSchema = z.strictObject(selectorShape);
export type Selector = z.output<typeof selectorSchema>;

/** What a call is aimed at, in the names that policy and audit use. */
export interface Target {
  server: string;
  version: string;
  host: string;
  /** The upstream's own name. Absent for prompts and resources. */
  tool?: string;
  /** `server__name`, as agents on the shared URL know the tool. */
  exposed?: string;
}

/** Whether a name fits a pattern in which `*` is any run of characters. Linear, unlike a regular expression. */
export function fits(pattern: string, name: string): boolean {
  if (!pattern.includes("*")) return pattern === name;
  const [first = "", ...parts] = pattern.split("*");
  const last = parts.pop() ?? "";
  if (!name.startsWith(first)) return false;
  let at = first.length;
  for (const part of parts) {
    at = name.indexOf(part, at);
    if (at < 0) return false;
    at += part.length;
  }
  return name.length - last.length >= at && name.endsWith(last);
}

export function toolPatterns({ tool }: Selector): readonly string[] {
  return typeof tool === "string" ? [tool] : (tool ?? ["*"]);
}

/**
 * A rule that takes authority away is `generous`: it also knows a user by verified email and a tool
 * by its exposed name, since missing is the worse mistake. A grant matches only what it spells out.
 */
export function matchesWho(selector: Selector, caller: Caller, generous: boolean = false): boolean {
  const { user, group, agent, key } = selector;
  return (
    (user === undefined || user === caller.user || (generous && user.toLowerCase() === caller.email)) &&
    (group === undefined || caller.groups.includes(group)) &&
    (agent === undefined || agent === caller.agent) &&
    (key === undefined || key === caller.key)
  );
}

export function matchesServer({ server, host, version }: Selector, target: Target): boolean {
  return (
    (server === undefined || server === target.server) &&
    (host === undefined || host === target.host) &&
    (version === undefined || version === target.version)
  );
}

export function matchesWhat(selector: Selector, target: Target, generous: boolean = false): boolean {
  if (!matchesServer(selector, target)) return false;
  const { tool, exposed } = target;
  return toolPatterns(selector).some(
    (pattern) =>
      pattern === "*" ||
      (tool !== undefined && fits(pattern, tool)) ||
      (generous && exposed !== undefined && pattern.includes("__") && fits(pattern, exposed)),
  );
}

export function holdsScope({ scope }: Selector, caller: Caller): boolean {
  return scope === undefined || caller.scopes.includes(scope);
}
