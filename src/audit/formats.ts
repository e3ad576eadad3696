import type { AuditEvent, CallEvent, ChangeEvent } from "../policy/events.ts";

type Field = keyof CallEvent | keyof ChangeEvent;

const CSV_COLUMNS = [
  "seq",
  "at",
  "kind",
  "user",
  "agent",
  "key",
  "method",
  "server",
  "tool",
  "name",
  "version",
  "decision",
  "outcome",
  "error",
  "durationMs",
  "rule",
  "revocation",
  "alsoRevokedBy",
  "approval",
  "action",
  "by",
  "revision",
  "callId",
  "traceparent",
  "arguments",
  "details",
  "truncated",
] satisfies Field[];

/** The mark at the start is what makes Excel read the file as UTF-8. */
export const CSV_HEADER = `\uFEFF${CSV_COLUMNS.join(",")}\r\n`;

/** A spreadsheet runs a cell that starts with one of these, also after blanks, and also in their full-width forms. */
const FORMULA = /^[\t\r\n]|^[\s\p{C}]*[=+\-@＝＋－＠]/u;
/** Where the list separator is `;` or a tab, one of those inside a cell starts another cell. */
const SPLIT_FORMULA = /[;\t](?=[ "]*[=+\-@＝＋－＠])/g;
/** They would act on a terminal, or end a line for some readers. */
const CONTROL = /[\p{Cc}\u2028\u2029]/gu;

function visible(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

function textOf(event: AuditEvent, field: Field): string | undefined {
  const value = (event as Partial<Record<Field, unknown>>)[field];
  return typeof value === "string" || value === undefined ? value : JSON.stringify(value);
}

function csvCell(text: string = ""): string {
  if (/^(\w[\w./:-]*)?$/.test(text)) return text;
  const inert = (FORMULA.test(text) ? `'${text}` : text).replace(CONTROL, visible).replace(SPLIT_FORMULA, "$&'");
  return `"${inert.replaceAll('"', '""')}"`;
}

export function csvLine(event: AuditEvent): string {
  return `${CSV_COLUMNS.map((column) => csvCell(textOf(event, column))).join(",")}\r\n`;
}

const CEF_KEYS = {
  seq: "externalId",
  user: "suser",
  decision: "act",
  outcome: "outcome",
  error: "reason",
  method: "requestMethod",
  name: "request",
  details: "msg",
} as const;
/** CEF's keys for fields that it has no word for. Each goes with a label. */
const CEF_CUSTOM = {
  agent: "cs1",
  server: "cs2",
  tool: "cs3",
  version: "cs4",
  revocation: "cs5",
  callId: "cs6",
  by: "flexString1",
  traceparent: "flexString2",
  revision: "cn1",
  durationMs: "cn2",
} as const;
const CEF_FIELDS = Object.entries({ ...CEF_KEYS, ...CEF_CUSTOM }) as [Field, string][];

function cefHeader(text: string): string {
  return text.replace(CONTROL, visible).replace(/[\\|]/g, "\\$&");
}

function cefValue(text: string): string {
  const escaped = text.replace(/[\\=]/g, "\\$&").replaceAll("\n", "\\n").replaceAll("\r", "\\r");
  return escaped.replace(CONTROL, (character) => `\\${visible(character)}`);
}

/** Whether a call was refused or ended badly. */
export function isTrouble({ decision = "allowed", outcome = "ok" }: Partial<CallEvent>): boolean {
  return decision !== "allowed" || outcome === "failed" || outcome === "cut" || outcome === "unknown";
}

export function cefLine(event: AuditEvent, tenant: string): string {
  const isCall = event.kind === "call";
  const signature = cefHeader(isCall ? `call.${event.decision}` : event.action);
  const severity = isCall ? (isTrouble(event) ? 5 : 1) : 3;
  let line = `CEF:0|Callgate|Callgate|1|${signature}|${signature}|${severity}|rt=${Date.parse(event.at)}`;
  line += ` cat=${event.kind} deviceExternalId=${cefValue(tenant)}`;
  for (const [field, key] of CEF_FIELDS) {
    const text = textOf(event, field);
    if (text !== undefined) line += `${field in CEF_CUSTOM ? ` ${key}Label=${field}` : ""} ${key}=${cefValue(text)}`;
  }
  return `${line}\n`;
}
