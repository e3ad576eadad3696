// A PUT of a tenant's config, which is also how a tenant comes to be.

import { isLocal } from "../../env.ts";
import { fleetOf } from "../../fleet/remote.ts";
import type { Template } from "../../fleet/wire.ts";
import type { Config } from "../../policy/config.ts";
import { fingerprint } from "../../policy/digest.ts";
import { FLEET_TIMES } from "../../policy/limits.ts";
import { allEndpoints, compilePolicy } from "../../policy/policy.ts";
import { invalid, Problem } from "../../policy/problem.ts";
import { lineageOf, resolveConfig } from "../../policy/template.ts";
import type { Core } from "../core.ts";
import { BEING_DELETED, createCore, type Host, tenantIn } from "../lifecycle.ts";
import { NO_TENANT } from "../remote.ts";
import {
  checkConfig,
  type ConfigChange,
  type ConfigReceipt,
  getConfig,
  previewConfig,
  putConfig,
  requireMatch,
} from "./config.ts";
import { takeRevocation } from "./fleet-changes.ts";
import { heldTemplate } from "./held-template.ts";
import type { ConfigPreview } from "./previews.ts";

export interface ConfigRequest extends ConfigChange {
  name: string;
  /** Whether it comes with a token for this tenant alone. */
  isConfined: boolean;
  /** `If-None-Match: *`. */
  isOnlyToCreate?: boolean;
}

/**
 * What a token for one tenant may not change. A template and its variables say whose credentials a tenant uses,
 * and for which account. A short retention would erase the record of what that token did.
 */
function reservedPart(document: unknown): string {
  const { extends: template = null, vars = {}, own } = lineageOf(document);
  return fingerprint([template, vars, (own as Config | null)?.audit?.retention ?? {}]);
}

/** The tenant as it is, if the request may be made of it. */
function admit(host: Host, { document, isConfined, isOnlyToCreate }: ConfigRequest): Core | undefined {
  const core = tenantIn(host);
  if (core?.meta.deleted) throw new Problem(409, BEING_DELETED);
  if (core && isOnlyToCreate) throw invalid([{ field: "name", message: "A tenant has this name already." }], 412);
  if (!isConfined) return core;
  if (!core) throw new Problem(404, NO_TENANT);
  if (reservedPart(document) === reservedPart(getConfig(core).document)) return core;
  throw new Problem(
    403,
    "Only an admin of the whole fleet can change extends, vars or audit.retention. Leave them as they are.",
  );
}

/** The newest version of the template that a document extends. Without the fleet, the tenant's own copy will do. */
async function templateFor(host: Host, { document }: ConfigRequest): Promise<Template | undefined> {
  const name = lineageOf(document).extends;
  if (name === undefined) return undefined;
  try {
    return await fleetOf(host.env, FLEET_TIMES.answer).requireTemplate(name, "extends");
  } catch (error) {
    const held = host.core && heldTemplate(host.core);
    if (held?.name !== name) throw error;
    return held;
  }
}

/** Checks a config for a tenant that does not exist yet. */
function previewFirst({ env }: Host, request: ConfigRequest, template: Template | undefined): ConfigPreview {
  requireMatch(request.ifMatch, undefined);
  const policy = compilePolicy(resolveConfig(request.document, template, isLocal(env)));
  const unread = allEndpoints(policy).flatMap(({ server, perUser }) => (perUser ? [] : [server]));
  return { dryRun: true, changes: [], unread: [...new Set(unread)] };
}

export async function preview(host: Host, request: ConfigRequest): Promise<ConfigPreview> {
  admit(host, request);
  const template = await templateFor(host, request);
  const core = admit(host, request);
  return core ? previewConfig(core, request, template) : previewFirst(host, request, template);
}

/** Ends as soon as the config is committed. `saving` goes on to wait for cuts and catalogues. */
async function joinAndCommit(host: Host, request: ConfigRequest): Promise<{ saving: Promise<ConfigReceipt> }> {
  const { name, by, origin } = request;
  const newest = await templateFor(host, request);
  const before = admit(host, request);
  const held = before && heldTemplate(before);
  if (before && held?.name === newest?.name && held?.revision === newest?.revision) {
    return { saving: putConfig(before, request, held) };
  }
  // The fleet hears of no tenant whose config is refused.
  if (before) checkConfig(before, request, newest);
  else previewFirst(host, request, newest);

  const fleet = fleetOf(host.env, FLEET_TIMES.slowAnswer);
  const { id, ticket, revocations, template } = await fleet.join(name, by, newest?.name);
  // If this is lost, the next delivery to the tenant puts the roster right.
  const settle = async (): Promise<void> => {
    const now = host.core && heldTemplate(host.core);
    if (host.core && now?.name === template?.name && (held ?? now)?.name === now?.name) return;
    await fleet.settleMembership(name, ticket, host.core && (now ? [now.name] : [])).catch(() => {});
  };
  const save = async (): Promise<ConfigReceipt> => {
    if (before) return putConfig(before, request, template);
    if (template?.revision !== newest?.revision) previewFirst(host, request, template);
    const core = (host.core = createCore(host.ctx, host.env, { name, id, origin }));
    const revoking = revocations.map((revocation) => takeRevocation(core, revocation));
    const [receipt] = await Promise.all([putConfig(core, request, template), ...revoking]);
    return receipt;
  };
  return { saving: save().finally(settle) };
}

export async function configure(host: Host, request: ConfigRequest): Promise<ConfigReceipt> {
  while (host.joining) await host.joining;
  const core = admit(host, request);
  if (core && lineageOf(request.document).extends === undefined && !heldTemplate(core)) return putConfig(core, request);
  const committing = joinAndCommit(host, request);
  host.joining = committing.catch(() => {}).finally(() => (host.joining = undefined));
  return (await committing).saving;
}
