import type { AuditEvent, Ending } from "../policy/events.ts";
import { isTrouble } from "./formats.ts";

/** The outcome of a call whose record was sent while it still ran. */
export interface EndRecord extends Ending {
  kind: "end";
  seq: number;
  at: string;
  callId: string;
  server: string;
}

export type LogEntry = AuditEvent | EndRecord;

interface Attribute {
  key: string;
  value: { stringValue: string } | { intValue: string };
}

const INFO = { severityNumber: 9, severityText: "INFO" };
const WARN = { severityNumber: 13, severityText: "WARN" };

/** Fields that OpenTelemetry's conventions have a name for. */
const CONVENTIONAL: Record<string, string> = { user: "user.id", method: "mcp.method.name", tool: "gen_ai.tool.name" };

function attribute(key: string, value: unknown): Attribute {
  if (Number.isSafeInteger(value)) return { key, value: { intValue: String(value) } };
  // A collector refuses the whole request for one string that is not valid Unicode.
  return { key, value: { stringValue: typeof value === "string" ? value.toWellFormed() : JSON.stringify(value) } };
}

function recordOf({ at, ...entry }: LogEntry): object {
  const isChange = entry.kind === "change";
  const eventName = `callgate.${isChange ? entry.action : entry.kind === "end" ? "call.end" : "call"}`;
  const [, traceId, spanId, flags] = (entry.kind === "call" && entry.traceparent?.split("-")) || [];
  return {
    timeUnixNano: `${Date.parse(at)}000000`,
    ...(!isChange && isTrouble({ ...entry, kind: "call" }) ? WARN : INFO),
    eventName,
    body: { stringValue: eventName },
    attributes: Object.entries(entry).map(([key, value]) => attribute(CONVENTIONAL[key] ?? `callgate.${key}`, value)),
    ...(flags !== undefined && { traceId, spanId, flags: Number.parseInt(flags, 16) }),
  };
}

/** An `ExportLogsServiceRequest` in OTLP's JSON encoding. */
export function otlpRequest(tenant: string, entries: LogEntry[]): string {
  const resource = { attributes: [attribute("service.name", "callgate"), attribute("callgate.tenant", tenant)] };
  const scopeLogs = [{ scope: { name: "callgate.audit" }, logRecords: entries.map(recordOf) }];
  return JSON.stringify({ resourceLogs: [{ resource, scopeLogs }] });
}
