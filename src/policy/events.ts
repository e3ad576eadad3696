import type { RefusalCode } from "./refusals.ts";

export const OUTCOMES = ["running", "ok", "tool_error", "failed", "cut", "cancelled", "unknown"] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** How an allowed call ended. */
export interface Ending {
  outcome: Outcome;
  durationMs?: number;
  /** The refusal that the agent got in place of a result. */
  error?: RefusalCode;
  /** The revocation that cut it. */
  revocation?: string;
}

interface EventBase {
  /** Counts a tenant's events from 1, without gaps. */
  seq: number;
  at: string;
  revision: number;
  user?: string;
  agent?: string;
  server?: string;
  tool?: string;
  version?: string;
  revocation?: string;
  approval?: string;
  /** Set when the event was too long to keep whole. */
  truncated?: true;
}

export interface CallEvent extends EventBase, Partial<Ending> {
  kind: "call";
  callId: string;
  user: string;
  key?: string;
  method: string;
  /** A prompt's name or a resource's URI. */
  name?: string;
  decision: "allowed" | RefusalCode;
  rule?: string;
  /** Any revocations beside `revocation` that refused it too. */
  alsoRevokedBy?: string[];
  traceparent?: string;
  /** JSON text, for a tenant that asks for it. */
  arguments?: string;
}

export interface ChangeEvent extends EventBase {
  kind: "change";
  /** As `revocation.create` or `config.put`. */
  action: string;
  by: string;
  /** For operators only. */
  details?: Record<string, unknown>;
}

export type AuditEvent = CallEvent | ChangeEvent;

/** An ending's own fields, always in this order, because the chain hashes their JSON. */
export function endingOf({ outcome, durationMs, error, revocation }: Ending): Ending {
  return { outcome, durationMs, error, revocation };
}

const ROUTINE = new Set(["feed.open", "catalogue.read"]);

/** Whether a change is only the record of a request that Callgate sent upstream, which agents set off as they work. */
export function isRoutine({ action }: ChangeEvent): boolean {
  return ROUTINE.has(action);
}
