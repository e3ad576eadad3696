// Answers that a Worker puts together by asking every tenant.

import type { Env } from "../env.ts";
import { FLEET_LIMITS, TIMES } from "../policy/limits.ts";
import { invalid } from "../policy/problem.ts";
import type { RevocationInput } from "../policy/revocation.ts";
import type { Selector } from "../policy/selector.ts";
import type { RevocationPreview } from "../tenant/config/previews.ts";
import type { Coverage } from "./jobs.ts";
import { fleetOf } from "./remote.ts";
import type { FleetReceipt } from "./revocations.ts";
import { survey } from "./survey.ts";
import { addTally, emptyTally, later } from "./tally.ts";
import type { Baseline, Template } from "./wire.ts";

interface Reach {
  total: number;
  affected: number;
  /** The first of those affected. */
  names: string[];
  /** Tenants that did not answer, and are in none of the counts. */
  unasked: number;
}

export interface FleetPreview extends Omit<RevocationPreview, "callers"> {
  tenants: Reach;
  callers: number;
}

export interface TemplatePreview {
  dryRun: true;
  tenants: Reach & Pick<Coverage, "reasons"> & { refusing: number };
  /** Each tool that some known caller would gain or lose. */
  gains: string[];
  loses: string[];
}

function reachOf(affected: string[], { asked, unasked }: { asked: number; unasked: number }): Reach {
  const names = affected.slice(0, FLEET_LIMITS.tenantsNamed);
  return { total: asked + unasked, affected: affected.length, names, unasked };
}

/** The receipt with the tenants' counts as they are now. `uncounted` tenants are pending or did not answer. */
export async function liveReceipt(env: Env, id: string): Promise<FleetReceipt & { uncounted: number }> {
  const receipt = await fleetOf(env).getFleetReceipt(id);
  const sum = emptyTally();
  const options = { except: receipt.tenants.pending, deadlineMs: TIMES.acknowledge };
  const { unasked } = await survey(env, "countsOf", [id], (_, counts) => addTally(sum, counts), options);
  const { allowedSince, attemptsSince, agents } = sum;
  return { ...receipt, allowedSince, attemptsSince, agents, uncounted: unasked };
}

export async function previewFleet(env: Env, input: RevocationInput, target: Selector): Promise<FleetPreview> {
  const affected: string[] = [];
  const tools = new Map<string, FleetPreview["tools"][number]>();
  const sum = { callers: 0, running: 0, lastAllowedAt: null as string | null };
  const counts = await survey(env, "previewFleetRevocation", [{ ...input, ...target }], (tenant, preview) => {
    if (preview.isAffected) affected.push(tenant);
    for (const tool of preview.tools) tools.set(JSON.stringify(tool), tool);
    sum.callers += preview.callers;
    sum.running += preview.running;
    sum.lastAllowedAt = later(sum.lastAllowedAt, preview.lastAllowedAt);
  });
  return { dryRun: true, target, tenants: reachOf(affected, counts), tools: [...tools.values()], ...sum };
}

export async function previewTemplate(env: Env, draft: Template): Promise<TemplatePreview> {
  const affected: string[] = [];
  const reasons: Coverage["reasons"] = [];
  const [gains, loses] = [new Set<string>(), new Set<string>()];
  const counts = await survey(
    env,
    "previewTemplateChange",
    [draft],
    (tenant, preview) => {
      if (preview.gains.length + preview.loses.length > 0) affected.push(tenant);
      for (const tool of preview.gains) gains.add(tool);
      for (const tool of preview.loses) loses.add(tool);
    },
    { template: draft.name, onRefusal: (tenant, { detail }) => reasons.push({ tenant, reason: detail }) },
  );
  const refusals = { refusing: reasons.length, reasons: reasons.slice(0, FLEET_LIMITS.detailsShown) };
  return { dryRun: true, tenants: { ...reachOf(affected, counts), ...refusals }, gains: [...gains], loses: [...loses] };
}

/** The tools behind reviewed digests, as the template's tenants have read them. */
export async function findDefinitions(
  env: Env,
  template: string,
  server: string,
  digests: string[],
): Promise<Baseline[]> {
  const versions = new Map<string, Map<string, string>>();
  const missing = new Set(digests);
  await survey(
    env,
    "offeredDefinitions",
    [server, digests],
    (_, offered) => {
      for (const { version, tools } of offered) {
        const names = versions.get(version) ?? new Map<string, string>();
        for (const { name, digest } of tools) {
          versions.set(version, names.set(digest, name));
          missing.delete(digest);
        }
      }
    },
    { template, isDone: () => missing.size === 0 },
  );
  const message = "No tenant of the template has a tool with this definition now. Review a tenant's status once more.";
  const faults = [...missing].map((digest) => ({ field: `digests[${digests.indexOf(digest)}]`, message }));
  if (faults.length > 0) throw invalid(faults, 409);
  return [...versions].map(([version, names]) => {
    return { server, version, tools: [...names].map(([digest, name]) => ({ name, digest })) };
  });
}
