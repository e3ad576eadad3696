// What the fleet asks of each tenant. None of it changes anything, and each answer is small.

import type { Tally, Template } from "../../fleet/wire.ts";
import { FLEET_LIMITS } from "../../policy/limits.ts";
import { allEndpoints } from "../../policy/policy.ts";
import { type Fault, Problem } from "../../policy/problem.ts";
import { type RevocationInput, selectorOf } from "../../policy/revocation.ts";
import { matchesServer, type Selector } from "../../policy/selector.ts";
import type { Core } from "../core.ts";
import { receiptOf } from "../revocations/receipts.ts";
import { findRevocation } from "../revocations/revocations.ts";
import { aim } from "../revocations/target.ts";
import { getConfig, previewConfig } from "./config.ts";
import { previewRevocation, type RevocationPreview } from "./previews.ts";

export type Sighting = { aimed: Selector } | { fault: Fault };

/** For each selector: what it means to this tenant, or why it would miss. */
export function recognise(core: Core, selectors: Selector[]): Sighting[] {
  return selectors.map((selector) => {
    try {
      return { aimed: selectorOf(aim(core, selector)) };
    } catch (error) {
      const fault = error instanceof Problem ? error.errors[0] : undefined;
      if (!fault) throw error;
      return { fault };
    }
  });
}

/** This tenant's part of a fleet revocation's receipt. */
export function countsOf(core: Core, id: string): Partial<Tally> {
  const revocation = findRevocation(core, id);
  if (!revocation) return {};
  const { inFlight, lastAllowedAt, allowedSince, attemptsSince, agents } = receiptOf(core, revocation);
  const busiest = agents
    .toSorted((a, b) => b.attempts - a.attempts)
    .slice(0, FLEET_LIMITS.detailsShown)
    .map((agent) => ({ ...agent, tenant: core.meta.name }));
  return { inFlight, lastAllowedAt, allowedSince, attemptsSince, agents: busiest };
}

export function previewFleetRevocation(
  core: Core,
  input: RevocationInput,
): Pick<RevocationPreview, "tools" | "running" | "lastAllowedAt"> & { callers: number; isAffected: boolean } {
  const { target, tools, callers, running, lastAllowedAt } = previewRevocation(core, { ...input, force: true });
  const { user, group, agent, key, scope, tool } = target;
  const hasWhat = tool ? tools.length > 0 : allEndpoints(core.state).some((each) => matchesServer(target, each));
  const isAffected = hasWhat && ((user ?? group ?? agent ?? key ?? scope) === undefined || callers.length > 0);
  if (!isAffected) return { isAffected, tools: [], callers: 0, running, lastAllowedAt };
  return { isAffected, tools, callers: callers.length, running, lastAllowedAt };
}

export function previewTemplateChange(core: Core, template: Template): { gains: string[]; loses: string[] } {
  const { changes } = previewConfig(core, { document: getConfig(core).document, isFromFleet: true }, template);
  const all = (key: "gains" | "loses"): string[] => [...new Set(changes.flatMap((change) => change[key]))];
  return { gains: all("gains"), loses: all("loses") };
}
