import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { distance } from "fastest-levenshtein";
import * as z from "zod";
import { AdminError } from "../client/admin.ts";
import { isObject } from "../policy/json.ts";
import { type Fault, parseInput, Problem } from "../policy/problem.ts";
import { checkTemplate, lineageOf, resolveConfig, tenantDocumentSchema } from "../policy/template.ts";
import { type Document, faultsIn, readDocument } from "./document.ts";
import { PACKAGE_ROOT } from "./wrangler.ts";

export type ConfigFile = Document & { value: Record<string, unknown> };

const NAMES = ["callgate.yaml", "callgate.yml", "callgate.json", "callgate.jsonc"];

export const SCHEMA_FILE: string = join(PACKAGE_ROOT, "dist", "config.schema.json");

export function configJsonSchema(): object {
  // Draft 7 is the newest that every editor reads.
  const schema = z.toJSONSchema(tenantDocumentSchema, { io: "input", target: "draft-7" });
  return { title: "Callgate tenant config", ...schema };
}

export function writeSchemaFile(): void {
  mkdirSync(dirname(SCHEMA_FILE), { recursive: true });
  writeFileSync(SCHEMA_FILE, `${JSON.stringify(configJsonSchema(), null, 2)}\n`);
}

export function readConfig(named: string | undefined): ConfigFile {
  const [file, other] = named === undefined ? NAMES.filter((name) => existsSync(name)) : [named];
  if (file === undefined) throw new Error("There is no callgate.yaml here. Run `callgate init`, or name a file.");
  if (other !== undefined) throw new Error(`Both ${file} and ${other} are here. Name one.`);
  const document = readDocument(file);
  const { value } = document;
  if (!isObject(value)) throw new Error(`${file} must hold an object with keys such as servers and grants.`);
  if ("mcpServers" in value) throw new Error(`${file} is a client's file. Import it with \`callgate init --from\`.`);
  return { ...document, value };
}

function knownKeys(): string[] {
  const keys: string[] = [];
  JSON.stringify(configJsonSchema(), (key, value: unknown) => {
    if (key === "properties" && isObject(value)) keys.push(...Object.keys(value));
    return value;
  });
  return keys;
}

function adviceOn({ field, message }: Fault): string | undefined {
  if (/expected string, received (number|boolean)/.test(message)) return "This must be text. Put it in quotes.";
  if (/expected (number|int), received string/.test(message)) return "This must be a number, with no quotes or unit.";
  if (message.endsWith("received null")) return "This has no value. Give it one, or remove the key.";
  if (message.endsWith("received undefined")) return "This is missing. Add it.";
  if (!message.startsWith("This key is not known")) return undefined;
  const typed = field.slice(field.lastIndexOf(".") + 1);
  const edits = (key: string): number => distance(typed.toLowerCase(), key.toLowerCase());
  const [meant] = knownKeys()
    .filter((key) => key !== typed && edits(key) <= Math.min(2, typed.length / 2))
    .toSorted((a, b) => edits(a) - edits(b));
  return meant && `This key is not known here. Did you mean "${meant}"?`;
}

/** Runs a check of the file, here or at the gateway, and gives its faults their lines. */
export async function located<T>(config: ConfigFile, check: () => T | Promise<T>): Promise<T> {
  try {
    return await check();
  } catch (error) {
    if (!(error instanceof Problem || error instanceof AdminError)) throw error;
    if (error.errors.length === 0 || error.errors[0]?.field === "tenant") throw error;
    throw faultsIn(
      config,
      error.errors.map((fault) => ({ ...fault, message: adviceOn(fault) ?? fault.message })),
    );
  }
}

/** All that can be known without a gateway. False if the rest depends on a template. */
export function checkOffline({ value }: ConfigFile, isTemplate: boolean): boolean {
  if (isTemplate) checkTemplate({ document: value, secrets: [] }, true);
  else if (lineageOf(value).extends === undefined) resolveConfig(value, undefined, true);
  else parseInput(tenantDocumentSchema, value);
  return value.extends === undefined;
}
