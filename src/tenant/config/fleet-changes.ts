// A tenant's side of a change to the fleet. A delivery may come twice, or after a later one.

import type { Confirmation, Delivery, FleetRevocation, Template } from "../../fleet/wire.ts";
import { enforce } from "../commit.ts";
import type { Core } from "../core.ts";
import { erase, type Host, tenantIn } from "../lifecycle.ts";
import { findRevocation, lift, revoke } from "../revocations/revocations.ts";
import { aim } from "../revocations/target.ts";
import { table } from "../store.ts";
import { checkConfig, getConfig, putConfig } from "./config.ts";
import { countsOf } from "./fleet-questions.ts";
import { heldTemplate } from "./held-template.ts";
import { reseal } from "./reseal.ts";

/** Lifts that came before their revocation, which must then not take hold. */
const earlyLifts = table<true>("early-lift");

/** It commits before its first wait, so that revocations and the config that follows them are one turn. */
export async function takeRevocation(core: Core, revocation: FleetRevocation): Promise<Confirmation> {
  const { id, by, target, status, endedBy = by, message, expiresAt, issuedBefore, keepListed } = revocation;
  const held = findRevocation(core, id);
  if (status === "lifted") {
    if (!held) earlyLifts.put(core, [id], true);
    const { inFlight } = held ? await lift(core, id, { owner: "fleet", by: endedBy }) : {};
    return { ...countsOf(core, id), inFlight };
  }
  const hasExpired = expiresAt !== undefined && Date.parse(expiresAt) <= Date.now();
  if (!hasExpired && (held ? held.status === "active" : !earlyLifts.get(core, [id]))) {
    const aimed = aim(core, { ...target, force: true, all: true });
    // The reason stays with the fleet, since it may be about another tenant.
    const input = { ...aimed, message, expiresAt, issuedBefore, keepListed };
    await revoke(core, input, { owner: "fleet", by }, { id });
  }
  return countsOf(core, id);
}

async function takeTemplate(core: Core, template: Template): Promise<Confirmation> {
  const held = heldTemplate(core);
  if (held?.name !== template.name) return { unrelated: true };
  const change = { document: getConfig(core).document, by: template.by, origin: core.meta.origin, isFromFleet: true };
  if (held.revision >= template.revision) return { inFlight: (await enforce(core)).inFlight };
  try {
    checkConfig(core, change, template);
  } catch (refusal) {
    // A tenant's own additions can hold it at an old version, but cannot keep a deleted secret in use.
    const secrets = held.secrets.filter(({ name }) => template.secrets.some((each) => each.name === name));
    if (secrets.length < held.secrets.length) await putConfig(core, change, { ...held, secrets });
    throw refusal;
  }
  return { inFlight: (await putConfig(core, change, template)).inFlight };
}

export async function receive(host: Host, { to, first, change }: Delivery): Promise<Confirmation> {
  // What the Fleet object told a joining tenant is older than this, and must be applied before it.
  while (host.joining && (change.kind !== "revocation" || !tenantIn(host))) await host.joining;
  const core = tenantIn(host);
  if (core?.meta.id !== to) return { absent: true };
  if (change.kind === "deletion") return erase(host, core, change.by);
  if (core.meta.deleted) return {};

  const earlier = first.map((revocation) => takeRevocation(core, revocation));
  const take = async (): Promise<Confirmation> => {
    if (change.kind === "reseal") return reseal(core, change.keyId);
    return change.kind === "template" ? takeTemplate(core, change.template) : takeRevocation(core, change.revocation);
  };
  const [confirmation] = await Promise.all([take(), ...earlier]);
  return confirmation;
}
