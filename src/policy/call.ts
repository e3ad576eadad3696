import type { Caller } from "./caller.ts";
import type { Catalogue, Item } from "./catalogue.ts";
import type { ApprovalRule, Endpoint, LimitRule, Policy } from "./policy.ts";
import type { RefusalCode } from "./refusals.ts";
import type { RevocationRule } from "./revocation.ts";
import type { RuleIndex } from "./rule-index.ts";
import type { Target } from "./selector.ts";

/**
 * What each condition came to for one call's arguments; null where it could not be evaluated. One that also reads
 * the caller is noted with the groups and scopes that it saw, since a change can take those away.
 */
export type Facts = Record<string, boolean | null>;

export interface Call {
  /**
   * `list`: would it be shown? `new`: may it start? `running`: may it go on? A running call has spent
   * its quota and approval already, and goes on even if its upstream no longer lists it.
   */
  stage: "list" | "new" | "running";
  kind: "tool" | "prompt" | "resource";
  server: string;
  name: string;
  /** Whether `name` is what followed `server__` on the shared URL, and not the upstream's own. */
  exposed?: boolean;
  /** Set once a call has a version: later rounds stay on it. */
  version?: string;
  /** Where a running call went, which the config may since have changed. */
  host?: string;
  /** The arguments as JSON text. Absent when they were too long to send unasked, or are no longer held. */
  args?: string;
  /** In place of arguments that are gone for good. */
  facts?: Facts;
  /** What an earlier verdict found. The arguments are needed again only for a condition that is not here. */
  known?: Facts;
  /** The call id of the round that this one continues. */
  previous?: string;
}

export interface ApprovalState {
  id: string;
  status: "pending" | "approved" | "denied";
}

/** Everything that `decide` may read. The lookups change nothing. */
export interface State extends Policy {
  revocations: RuleIndex<RevocationRule>;
  catalogue(endpoint: Endpoint, user: string): Catalogue | undefined;
  isAccepted(endpoint: Endpoint, tool: Item): boolean;
  isConnected(endpoint: Endpoint, user: string): boolean;
  /** Milliseconds until this limit has room for one more call of this caller; 0 if it has. */
  quotaWait(limit: LimitRule, caller: Caller, now: number): number;
  approval(rule: ApprovalRule, caller: Caller, call: Call): ApprovalState | undefined;
  /** Why calls to this upstream are refused without trying, if they are. */
  outage(endpoint: Endpoint, user: string): "upstream_unavailable" | "upstream_rejected" | undefined;
}

interface Judged {
  /** The call in the upstream's own name, on the version that it got. */
  call: Call;
  target: Target;
  endpoint: Endpoint;
  item?: Item;
  /** The rule behind the verdict. */
  rule?: string;
}

export interface Allowed extends Judged {
  decision: "allowed";
  limits: LimitRule[];
  approvals: ApprovalState[];
  facts: Facts;
}

export interface Refused extends Partial<Judged> {
  decision: RefusalCode;
  /** Every revocation that covers the call, oldest first. */
  revocations?: RevocationRule[];
  retryAfterMs?: number;
  /** One more sentence for the agent. */
  note?: string;
  approval?: { rule: ApprovalRule; state?: ApprovalState };
}

/** `needs_arguments` is no verdict yet: a rule reads arguments that did not come along. */
export type Verdict = Allowed | Refused | { decision: "needs_arguments" };
