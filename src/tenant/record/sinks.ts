import { bounded, fold } from "../../audit/batch.ts";
import { type EndRecord, type LogEntry, otlpRequest } from "../../audit/otlp.ts";
import { webhookHeaders } from "../../audit/webhook.ts";
import { joined } from "../../audit/write.ts";
import type { OtlpConfig, WebhookConfig, WebhookTopic } from "../../policy/audit-config.ts";
import { type AuditEvent, type CallEvent, isRoutine } from "../../policy/events.ts";
import { isoTime } from "../../policy/fields.ts";
import { secretValue } from "../config/secrets.ts";
import type { Core } from "../core.ts";
import { findRevocation } from "../revocations/revocations.ts";
import { table } from "../store.ts";
import { eventsOf, type Page } from "./journal.ts";
import { changeOutbox, type Message, push, resetOutboxes } from "./outbox.ts";

export type Prepared = { headers: Record<string, string>; body: string } | { problem: string };

/** Somewhere that events are sent. */
export interface Sink {
  name: string;
  url: string;
  /** Statuses which say that this message will never be taken. */
  final: number[];
  prepare(message: Message): Prepared;
}

const OTLP = "otlp";
/** An agent that retries in a loop is reported once in this time. */
const ATTEMPT_QUIET_MS = 3_600_000;

/** By revocation and agent. */
const reportedAttempts = table<true>("reported-attempt");

function unset(secret: string): Prepared {
  return { problem: `The secret ${secret} is not set. PUT it, and the waiting messages will be sent.` };
}

function webhookSink(core: Core, { name, url, secret }: WebhookConfig): Sink {
  const prepare = ({ id, body }: Message): Prepared => {
    const key = secretValue(core, secret);
    if (key === undefined) return unset(secret);
    const headers = webhookHeaders(key, id, body, Date.now());
    return headers
      ? { headers, body }
      : { problem: `The secret ${secret} must be whsec_ and then 16 or more bytes in base64.` };
  };
  return { name, url, final: [], prepare };
}

function otlpSink(core: Core, { url, headers: named = {} }: OtlpConfig): Sink {
  const prepare = ({ body }: Message): Prepared => {
    const headers: Record<string, string> = {};
    for (const [header, { secret }] of Object.entries(named)) {
      const value = secretValue(core, secret)?.trim();
      if (value === undefined) return unset(secret);
      if (/[^ -~]/.test(value)) return { problem: `The secret ${secret} has a character that a header cannot carry.` };
      headers[header] = value;
    }
    return { headers, body: otlpRequest(core.meta.name, JSON.parse(body) as LogEntry[]) };
  };
  return { name: OTLP, url, final: [400, 413], prepare };
}

export function sinksOf(core: Core): Sink[] {
  const { webhooks = [], otlp } = core.config.audit ?? {};
  return [...webhooks.map((webhook) => webhookSink(core, webhook)), ...(otlp ? [otlpSink(core, otlp)] : [])];
}

/** Whether a call met a removal that its own user made, and was the first of its agent to do so lately. */
function isNewAttempt(core: Core, event: CallEvent, seen: Set<string>): boolean {
  const { decision, revocation, alsoRevokedBy = [], agent = "" } = event;
  if (decision !== "revoked" || revocation === undefined) return false;
  return [revocation, ...alsoRevokedBy].some((id) => {
    if (seen.has(`${id} ${agent}`)) return false;
    seen.add(`${id} ${agent}`);
    if (findRevocation(core, id)?.owner !== "user" || reportedAttempts.get(core, [id, agent])) return false;
    reportedAttempts.put(core, [id, agent], true, Date.now() + ATTEMPT_QUIET_MS);
    return true;
  });
}

function topicOf(event: AuditEvent): WebhookTopic {
  if (event.kind === "call") return "removed_tool.attempt";
  return event.action === "approval.request" || event.action === "catalogue.change" ? event.action : "change";
}

function queueWebhooks(core: Core, webhooks: WebhookConfig[], events: AuditEvent[]): void {
  const seen = new Set<string>();
  for (const event of events.filter((each) =>
    each.kind === "change" ? !isRoutine(each) : isNewAttempt(core, each, seen),
  )) {
    const topic = topicOf(event);
    const about = { type: event.kind === "change" ? event.action : topic, timestamp: event.at, tenant: core.meta.name };
    const body = `${JSON.stringify(about).slice(0, -1)},"data":${bounded(event).json}}`;
    const message = { id: `${core.meta.id}_${event.seq}`, body, queuedAt: Date.now() };
    for (const { name } of webhooks.filter(({ events: topics }) => topics?.includes(topic) ?? true)) {
      changeOutbox(core, name, (outbox) => push(core, name, outbox, message));
    }
  }
}

function queueLogs(core: Core, events: AuditEvent[], endings: Page["endings"]): void {
  const copies = events.map((event) => ({ ...event }));
  const late = new Set(fold({ events: copies, endings }).map(([seq]) => seq));
  const queuedAt = Date.now();
  const ends = endings
    .filter(({ seq }) => late.has(seq))
    .map(({ seq, id, server, ending }): EndRecord => ({
      kind: "end",
      seq,
      at: isoTime(queuedAt),
      callId: id,
      server,
      ...ending,
    }));
  changeOutbox(core, OTLP, (outbox) => {
    for (const entries of joined([
      ...ends.map((end) => JSON.stringify(end)),
      ...copies.map((event) => bounded(event).json),
    ])) {
      push(core, OTLP, outbox, { id: String(outbox.next), body: `[${entries}]`, queuedAt });
    }
  });
}

/** Queues what the sinks should hear of these pages. It reads the journal and not D1, so neither waits for the other. */
export function queueForSinks(core: Core, pages: Page[]): void {
  const { webhooks = [], otlp } = core.config.audit ?? {};
  // Such a change may have removed a sink, or mended one that was failing.
  if (pages.some(({ changes }) => changes.some(({ action }) => /^(config|secret|template)\./.test(action)))) {
    resetOutboxes(
      core,
      sinksOf(core).map(({ name }) => name),
    );
  }
  if (webhooks.length === 0 && !otlp) return;
  const events = pages.flatMap(eventsOf);
  if (webhooks.length > 0) queueWebhooks(core, webhooks, events);
  if (otlp)
    queueLogs(
      core,
      events,
      pages.flatMap(({ endings }) => endings),
    );
}
