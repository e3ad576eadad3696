import { FLEET_LIMITS } from "../policy/limits.ts";
import type { Tally } from "./wire.ts";

export function emptyTally(): Tally {
  const inFlight = { finished: 0, cut: 0, unconfirmed: 0 };
  const counts = { allowedSince: 0, attemptsSince: 0, resealed: 0, unreadable: 0, revision: 0 };
  return { inFlight, lastAllowedAt: null, agents: [], ...counts };
}

export function later(a: string | null, b: string | null = null): string | null {
  return (b ?? "") > (a ?? "") ? b : a;
}

/** With a `sign` of -1, it takes back the counts of a tenant that is to be asked again. */
export function addTally(sum: Tally, part: Partial<Tally>, sign: 1 | -1 = 1): void {
  for (const key of ["finished", "cut", "unconfirmed"] as const)
    sum.inFlight[key] += sign * (part.inFlight?.[key] ?? 0);
  for (const key of ["allowedSince", "attemptsSince", "resealed", "unreadable"] as const) {
    sum[key] += sign * (part[key] ?? 0);
  }
  sum.lastAllowedAt = later(sum.lastAllowedAt, part.lastAllowedAt);
  sum.revision = Math.max(sum.revision, part.revision ?? 0);
  const { agents = [] } = part;
  if (agents.length === 0) return;
  sum.agents = [...sum.agents.filter(({ tenant }) => tenant !== agents[0]?.tenant), ...(sign > 0 ? agents : [])]
    .toSorted((a, b) => b.attempts - a.attempts)
    .slice(0, FLEET_LIMITS.detailsShown);
}
