// What passes between the Fleet object and a tenant's.

import type { Sealed } from "../identity/seal.ts";
import type { InFlight } from "../tenant/commit.ts";
import type { AgentReport } from "../tenant/revocations/receipts.ts";
import type { Revocation } from "../tenant/revocations/revocations.ts";

export type FleetRevocation = Omit<Revocation, "inFlight" | "lastAllowedAt">;

/** The tool definitions that are accepted for one version of a pinned server. */
export interface Baseline {
  server: string;
  version: string;
  tools: { name: string; digest: string }[];
}

export interface Template {
  name: string;
  /** The fleet's revision at its last change, so it also rises when a template is deleted and made again. */
  revision: number;
  at: string;
  by: string;
  document: unknown;
  secrets: { name: string; updatedAt: string; revision: number; sealed: Sealed }[];
  accepted: Baseline[];
}

/** Each is a whole state and not a step, so that repeating or reordering them changes nothing. */
export type Change =
  | { kind: "revocation"; revocation: FleetRevocation }
  | { kind: "template"; template: Template }
  | { kind: "deletion"; by: string }
  | { kind: "reseal"; keyId: string };

export interface Delivery {
  /** The tenant's id. One that was made again under the same name takes nothing that was meant for the old one. */
  to: string;
  /** Revocations that the tenant has not confirmed. No other change may overtake them. */
  first: FleetRevocation[];
  change: Change;
}

/** What tenants report, one at a time or added up. */
export interface Tally {
  inFlight: InFlight;
  lastAllowedAt: string | null;
  allowedSince: number;
  attemptsSince: number;
  /** The busiest ones. */
  agents: (AgentReport & { tenant: string })[];
  resealed: number;
  unreadable: number;
  /** The tenant's own, for a change that goes to one tenant. */
  revision: number;
}

export interface Confirmation extends Partial<Tally> {
  /** The object holds no such tenant. */
  absent?: boolean;
  /** The tenant does not extend this template. */
  unrelated?: boolean;
  /** The change is committed, and there is more to do at the next delivery. */
  unfinished?: boolean;
}

/** What a tenant is given as it joins the fleet or a template. Every later change will be delivered to it. */
export interface Welcome {
  id: string;
  ticket: number;
  revocations: FleetRevocation[];
  template?: Template;
}
