import type { Child } from "hono/jsx";
import type { AuditEvent, CallEvent, Outcome } from "../policy/events.ts";
import { Problem } from "../policy/problem.ts";
import type { RefusalCode } from "../policy/refusals.ts";
import { Badge, type Label } from "./parts.tsx";
import { Name } from "./text.tsx";

export const REFUSAL_LABELS: Record<RefusalCode, Label> = {
  authority_unavailable: ["Could not be checked", "warn"],
  unknown_tool: ["Refused: no such tool", "bad"],
  revoked: ["Refused: access removed", "bad"],
  tool_changed: ["Refused: tool changed", "bad"],
  forbidden: ["Refused by policy", "bad"],
  connection_required: ["Not connected", "warn"],
  rate_limited: ["Over the rate limit", "warn"],
  approval_required: ["Needs approval", "warn"],
  approval_denied: ["Approval denied", "bad"],
  upstream_unavailable: ["Server unavailable", "warn"],
  upstream_rejected: ["Credential rejected", "warn"],
  outcome_unknown: ["Outcome unknown", "warn"],
};

const OUTCOME_LABELS: Record<Outcome, Label> = {
  running: ["Running", "plain"],
  ok: ["Allowed", "good"],
  tool_error: ["Allowed, tool error", "warn"],
  failed: ["Allowed, failed", "warn"],
  cut: ["Stopped while running", "bad"],
  cancelled: ["Cancelled by the agent", "plain"],
  unknown: ["Allowed, outcome unknown", "warn"],
};

const ACTIONS: Record<string, string> = {
  "revocation.create": "Access removed",
  "revocation.lift": "Access restored",
  "revocation.expire": "Removal expired",
  "approval.request": "Approval requested",
  "approval.approve": "Call approved",
  "approval.deny": "Call denied",
  "key.create": "Key made",
  "key.delete": "Key deleted",
  "connection.create": "Account connected",
  "connection.expire": "Connection expired",
  "connection.teardown": "Tokens given up",
  "login.grant": "Agent signed in",
  "login.end": "Agent signed out",
  "session.open": "Signed in to the page",
  "link.create": "Sign-in link made",
  "feed.open": "Listening for changes",
  "catalogue.change": "Catalogue changed",
  "catalogue.read": "Catalogue read",
  "config.put": "Config saved",
  "secret.put": "Secret saved",
  "secret.delete": "Secret deleted",
  "tenant.create": "Tenant made",
  "tenant.delete": "Tenant deleted",
  "token.create": "Token made",
  "token.delete": "Token deleted",
  "definitions.accept": "Definitions accepted",
};

function callLabel({ decision, outcome = "running" }: CallEvent): Label {
  return decision === "allowed" ? OUTCOME_LABELS[outcome] : REFUSAL_LABELS[decision];
}

export function Result({ event }: { event: AuditEvent }): Child {
  return <Badge label={event.kind === "call" ? callLabel(event) : [ACTIONS[event.action] ?? event.action, "plain"]} />;
}

/** The server, and the tool, prompt or resource. */
export function Subject({ event }: { event: AuditEvent }): Child {
  const name = event.tool ?? (event.kind === "call" ? (event.name ?? event.method) : undefined);
  return (
    <>
      {event.server && <Name>{event.server}</Name>}
      {event.server && name && <span class="muted"> / </span>}
      {name && <Name code>{name}</Name>}
    </>
  );
}

/** For the part of a page that reads the audit. The rest, and its buttons, must work while D1 is down. */
export function unlessUnavailable<T>(reading: Promise<T>): Promise<T | undefined> {
  return reading.catch((error: unknown) => {
    if (error instanceof Problem && error.status === 503) return undefined;
    throw error;
  });
}

export function AuditUnavailable(): Child {
  return (
    <p class="notice warn">The record of calls cannot be read just now. Nothing is lost, and removals still hold.</p>
  );
}
