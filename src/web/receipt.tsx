import type { Child } from "hono/jsx";
import type { AuditEvent } from "../policy/events.ts";
import { type Selector, toolPatterns } from "../policy/selector.ts";
import type { OwnReceipt } from "../tenant/self-service/own-receipts.ts";
import { Subject } from "./events.tsx";
import type { Label } from "./parts.tsx";
import { count, Name, Time } from "./text.tsx";

export const STATUS_LABELS: Record<OwnReceipt["status"], Label> = {
  active: ["In force", "bad"],
  lifted: ["Lifted", "plain"],
  expired: ["Expired", "plain"],
};

/** Tools of one selector that a line names. */
const TOOLS_NAMED = 5;

/** What a selector covers, field by field. */
export function Target({ target }: { target: Selector }): Child {
  const tools = toolPatterns(target);
  const more = tools.length > TOOLS_NAMED ? ` and ${tools.length - TOOLS_NAMED} more` : "";
  const fields = Object.entries({ ...target, tool: target.tool && tools.slice(0, TOOLS_NAMED).join(", ") + more });
  const parts = fields.flatMap(([field, value]) =>
    value
      ? [
          <>
            {field}{" "}
            <b>
              <Name>{value}</Name>
            </b>
          </>,
        ]
      : [],
  );
  return (
    <span>
      {parts.length === 0 ? (
        <b>everything</b>
      ) : (
        parts.map((part, at) => (
          <>
            {at > 0 && " · "}
            {part}
          </>
        ))
      )}
    </span>
  );
}

function runningCalls({ inFlight }: OwnReceipt): string {
  if (!inFlight) return "";
  const { cut, finished, unconfirmed } = inFlight;
  const sentences = [
    cut > 0 && `${count(cut, "running call")} stopped.`,
    finished > 0 && `${count(finished, "running call")} finished before it took hold.`,
    unconfirmed > 0 && `${count(unconfirmed, "running call")} ordered to stop, without confirmation.`,
  ];
  return sentences.filter(Boolean).join(" ") || "No calls were running.";
}

/** What a sentence calls one agent, and several. */
type AgentWords = [one: string, many: string];

function attempts(
  { attemptsSince, allowedSince, agents, status, target }: OwnReceipt,
  [one, many]: AgentWords,
): string {
  const span = status === "active" ? "since" : "while it held";
  if (allowedSince !== 0) return `The record shows calls that were allowed ${span}. That is a fault: please report it.`;
  if (attemptsSince === 0)
    return status === "active" ? "Nothing has been tried since." : "Nothing was tried while it held.";
  const isMany = agents.filter((agent) => agent.attempts > 0).length > 1;
  const tried = `${isMany ? many : one} ${status === "active" ? (isMany ? "have " : "has ") : ""}tried`;
  const place = target.server ?? "a server";
  return attemptsSince === 1
    ? `${tried} once ${span}; it did not reach ${place}.`
    : `${tried} ${count(attemptsSince, "time")} ${span}; none reached ${place}.`;
}

const PROVIDER_NEWS: Record<NonNullable<OwnReceipt["provider"]>, string> = {
  revoked: "The account's tokens were deleted here and revoked at their provider.",
  pending:
    "The account's tokens can no longer be used here. Callgate is still trying to revoke them at their provider.",
  unsupported: "The account's tokens were deleted here. Their provider offers no way to revoke them.",
  failed: "The account's tokens were deleted here, but could not be revoked at their provider.",
};

/** What is now true, in plain words. */
export function Outcome({ receipt, subject }: { receipt: OwnReceipt; subject: AgentWords }): Child {
  return (
    <p>
      <b>
        Removed at <Time at={receipt.at} />.
      </b>{" "}
      {runningCalls(receipt)} {attempts(receipt, subject)} {receipt.provider && PROVIDER_NEWS[receipt.provider]}
    </p>
  );
}

interface Moment {
  at: string;
  look?: "good" | "bad" | "mark";
  says: Child;
}

function momentsOf(receipt: OwnReceipt, events: AuditEvent[], withUsers: boolean): Moment[] {
  const who = ({ agent, user }: { agent?: string | null; user: string }): Child => (
    <>
      <Name>{agent ?? "An agent"}</Name>
      {withUsers && (
        <>
          {" "}
          of <Name>{user}</Name>
        </>
      )}
    </>
  );
  const calls = events.filter((event) => event.kind === "call").toReversed();
  const moments: (Omit<Moment, "at"> & { at?: string | null })[] = [
    { at: receipt.lastAllowedAt, look: "good", says: "Last call allowed" },
    { at: receipt.at, look: "mark", says: "Access removed" },
    ...calls.map((event) =>
      event.decision === "allowed"
        ? // An event has the time at which its call began, and the call was stopped by the revocation.
          {
            at: receipt.at,
            look: "bad" as const,
            says: (
              <>
                Stopped <Subject event={event} />, called by {who(event)}
              </>
            ),
          }
        : {
            at: event.at,
            look: "bad" as const,
            says: (
              <>
                {who(event)} tried <Subject event={event} /> and was refused
              </>
            ),
          },
    ),
    ...receipt.agents.flatMap((agent) => [
      { at: agent.notifiedAt, says: <>{who(agent)} was told that its tools had changed</> },
      { at: agent.relistedAt, says: <>{who(agent)} listed its tools again</> },
    ]),
    {
      at: receipt.endedAt,
      look: "mark",
      says: receipt.status === "expired" ? "The removal expired" : "Access restored",
    },
  ];
  return moments
    .filter((moment): moment is Moment => Boolean(moment.at))
    .toSorted((a, b) => Date.parse(a.at) - Date.parse(b.at));
}

interface TimelineProps {
  receipt: OwnReceipt;
  /** The calls that it stopped or refused, newest first. */
  events: AuditEvent[];
  withUsers?: boolean;
}

export function Timeline({ receipt, events, withUsers = false }: TimelineProps): Child {
  return (
    <ol class="timeline">
      {momentsOf(receipt, events, withUsers).map(({ at, look, says }) => (
        <li class={look}>
          <Time at={at} /> <span class="grow">{says}</span>
        </li>
      ))}
    </ol>
  );
}
