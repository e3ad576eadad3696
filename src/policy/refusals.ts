export type Retry = "never" | "backoff" | "after_action" | "if_idempotent";

const FINAL = "Do not retry. Tell the user.";

interface RefusalKind {
  retry: Retry;
  /** The sentence that a model reads, about the name that it called. */
  say(name: string, denial: Denial): string;
}

const REFUSALS = {
  authority_unavailable: {
    retry: "backoff",
    say: (name) => `The gateway could not check access to ${name}, so it did not run. Wait, then try again.`,
  },
  unknown_tool: { retry: "never", say: (name) => `${name} does not exist or is not available to you. Do not retry.` },
  revoked: { retry: "never", say: (name) => `Access to ${name} was removed. ${FINAL}` },
  tool_changed: {
    retry: "never",
    say: (name) => `${name} has changed and is withheld until an operator accepts the change. ${FINAL}`,
  },
  forbidden: { retry: "never", say: (name) => `Policy does not allow ${name} with these arguments. ${FINAL}` },
  connection_required: {
    retry: "after_action",
    say: (name, { url }) => `${name} needs the user to connect their account. Give them this link, and wait: ${url}`,
  },
  rate_limited: {
    retry: "backoff",
    say: (name, { retryAfterMs = 0 }) =>
      `${name} is over its rate limit and did not run. Try again in ${Math.ceil(retryAfterMs / 1000)} s.`,
  },
  approval_required: {
    retry: "after_action",
    say: (name, { url }) =>
      `A person must approve this call to ${name}. Give the user this link, and once it is approved repeat the call with the same arguments: ${url}`,
  },
  approval_denied: { retry: "never", say: (name) => `A person denied this call to ${name}. ${FINAL}` },
  upstream_unavailable: {
    retry: "backoff",
    say: (name) => `The server behind ${name} is unavailable, so it did not run. Wait, then try again.`,
  },
  upstream_rejected: {
    retry: "never",
    say: (name) => `The server behind ${name} refuses the gateway's credential, so it did not run. ${FINAL}`,
  },
  outcome_unknown: {
    retry: "if_idempotent",
    say: (name) => `${name} gave no answer and may have run. Repeat it only if that is safe; otherwise tell the user.`,
  },
} satisfies Record<string, RefusalKind>;

export type RefusalCode = keyof typeof REFUSALS;
export const REFUSAL_CODES = Object.keys(REFUSALS) as RefusalCode[];

export const DENIAL_KEY = "callgate/denial";

/** What a harness finds at `_meta["callgate/denial"]`, or at `error.data["callgate/denial"]`. */
export interface Denial {
  code: RefusalCode;
  retry: Retry;
  /** Whether the upstream may have acted. */
  reached: "no" | "maybe";
  callId: string;
  /** The tenant's revision that decided. Absent when the authority did not answer. */
  revision?: number;
  revocation?: string;
  approval?: string;
  retryAfterMs?: number;
  url?: string;
}

/** A refusal on its way to the client. */
export interface Refusal extends Omit<Denial, "retry" | "reached" | "callId"> {
  reached?: Denial["reached"];
  /** One more sentence: a revocation's message, or the cause of a failure. */
  note?: string;
}

export function invitesRetry({ code }: Refusal): boolean {
  return REFUSALS[code].retry === "backoff";
}

export function describeRefusal(refusal: Refusal, callId: string, name: string): { denial: Denial; text: string } {
  const { code, note, reached = code === "outcome_unknown" ? "maybe" : "no", ...rest } = refusal;
  const kind: RefusalKind = REFUSALS[code];
  const denial: Denial = { code, retry: kind.retry, reached, callId, ...rest };
  const wasRunning = code === "revoked" && reached === "maybe";
  const sentences = [
    kind.say(name, denial),
    wasRunning && "The call was stopped, and may have had effects.",
    reached === "maybe" && invitesRetry(refusal) && "An earlier round of it did run, and may have had effects.",
    note,
  ];
  return { denial, text: sentences.filter(Boolean).join(" ") };
}
