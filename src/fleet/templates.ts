import { isLocal } from "../env.ts";
import { sealAtRest } from "../identity/seal.ts";
import { fingerprint } from "../policy/digest.ts";
import { isoTime } from "../policy/fields.ts";
import { FLEET_LIMITS } from "../policy/limits.ts";
import { unknownValue } from "../policy/nearest.ts";
import { invalid, Problem } from "../policy/problem.ts";
import { checkTemplate } from "../policy/template.ts";
import type { InFlight } from "../tenant/commit.ts";
import { requireMatch } from "../tenant/config/config.ts";
import { serverIn, sharedSecretContext } from "../tenant/config/held-template.ts";
import type { Core } from "../tenant/core.ts";
import { table } from "../tenant/store.ts";
import { changeFleet } from "./change.ts";
import { type Coverage, forgetJob, progressOf, startJob } from "./jobs.ts";
import { memberNames } from "./roster.ts";
import type { Baseline, Template } from "./wire.ts";

export interface TemplateReceipt extends Pick<Template, "name" | "revision" | "at" | "by"> {
  inFlight: InFlight;
  /** Which of the tenants that extend it have taken its last change. */
  tenants: Coverage;
}

export interface TemplateStatus extends TemplateReceipt {
  secrets: { name: string; updatedAt: string }[];
  accepted: Baseline[];
}

export interface TemplateChange {
  document: unknown;
  by: string;
  ifMatch?: string;
}

const GATEWAY = "callgate";

const stored = table<Template>("template");

/** `field` is where a config names it. Without one, the name is from a request's path. */
export function requireTemplate(core: Core, name: string, field?: string): Template {
  const template = stored.get(core, [name]);
  if (template) return template;
  const known = stored.values(core).map((each) => each.name);
  throw invalid([unknownValue(field ?? "template", name, known, "Create the template first.")], field ? 422 : 404);
}

/** Stores the next version, and starts it on its way to the tenants. */
function save(core: Core, template: Template, action: string, by: string, details: object = {}): void {
  const { name } = template;
  changeFleet(core, { action, by, details: { template: name, ...details } }, (revision) => {
    // A tenant may get this version in place of the one before, and must still record whose change it took.
    const authorship = by === GATEWAY ? {} : { at: isoTime(Date.now()), by };
    stored.put(core, [name], { ...template, revision, ...authorship });
    startJob(core, { kind: "template", name });
  });
}

/** The template as it would be after a change. It throws if the change would be refused. */
function draftTemplate(core: Core, name: string, { document, by, ifMatch }: TemplateChange): Template {
  const before = stored.get(core, [name]);
  requireMatch(ifMatch, before && fingerprint(before.document));
  // As in a tenant, removing a pinned server and adding it again accepts nothing; only unpinning does.
  const accepted = (before?.accepted ?? []).filter(({ server }) => serverIn(document, server)?.isPinned ?? true);
  const template = { name, revision: 0, at: "", by, document, secrets: before?.secrets ?? [], accepted };
  checkTemplate(template, isLocal(core.env));
  return template;
}

function putTemplate(core: Core, name: string, change: TemplateChange): void {
  save(core, draftTemplate(core, name, change), "template.put", change.by, { digest: fingerprint(change.document) });
}

function templateStatus(core: Core, name: string): TemplateStatus {
  const { revision, at, by, secrets, accepted } = requireTemplate(core, name);
  const { tally, tenants } = progressOf(core, { kind: "template", name });
  const names = secrets.map((secret) => ({ name: secret.name, updatedAt: secret.updatedAt }));
  return { name, revision, at, by, inFlight: tally.inFlight, tenants, secrets: names, accepted };
}

function templateReceipt(core: Core, name: string): TemplateReceipt {
  const { secrets, accepted, ...receipt } = templateStatus(core, name);
  return receipt;
}

function listTemplates(core: Core): TemplateReceipt[] {
  return stored.values(core).map(({ name }) => templateReceipt(core, name));
}

function deleteTemplate(core: Core, name: string, by: string): { revision: number } {
  requireTemplate(core, name);
  const users = memberNames(core, name);
  if (users.length > 0) {
    const some = users.slice(0, 10).join(", ") + (users.length > 10 ? ` and ${users.length - 10} more` : "");
    throw new Problem(409, `Tenants extend this template: ${some}. Move or delete them first.`);
  }
  return changeFleet(core, { action: "template.delete", by, details: { template: name } }, (revision) => {
    stored.delete(core, [name]);
    forgetJob(core, { kind: "template", name });
    return { revision };
  });
}

function putTemplateSecret(core: Core, name: string, secret: string, value: string, by: string): void {
  const before = requireTemplate(core, name);
  const others = before.secrets.filter((each) => each.name !== secret);
  if (others.length >= FLEET_LIMITS.secretsPerTemplate) {
    throw new Problem(409, `A template has at most ${FLEET_LIMITS.secretsPerTemplate} secrets. Delete one first.`);
  }
  const sealed = sealAtRest(core.env, sharedSecretContext(name, secret), value);
  const added = { name: secret, updatedAt: isoTime(Date.now()), revision: core.meta.revision + 1, sealed };
  const template = { ...before, secrets: [...others, added] };
  checkTemplate(template, isLocal(core.env));
  save(core, template, "template.secret.put", by, { name: secret });
}

function deleteTemplateSecret(core: Core, name: string, secret: string, by: string): void {
  const before = requireTemplate(core, name);
  const secrets = before.secrets.filter((each) => each.name !== secret);
  if (secrets.length === before.secrets.length) throw new Problem(404, "There is no such secret.");
  save(core, { ...before, secrets }, "template.secret.delete", by, { name: secret });
}

function isSameVersion(a: Baseline, b: Baseline): boolean {
  return a.server === b.server && a.version === b.version;
}

/** Each reviewed definition takes the place of those that were accepted under its tool's name. */
function acceptShared(core: Core, name: string, reviewed: Baseline[], by: string): void {
  const before = requireTemplate(core, name);
  const replaced = reviewed.map((next) => {
    const old = before.accepted.find((each) => isSameVersion(each, next))?.tools ?? [];
    const names = new Set(next.tools.map((tool) => tool.name));
    return { ...next, tools: [...old.filter((tool) => !names.has(tool.name)), ...next.tools] };
  });
  const others = before.accepted.filter((each) => !reviewed.some((next) => isSameVersion(each, next)));
  const details = reviewed.map(({ server, version, tools }) => ({ server, version, tools: tools.length }));
  save(core, { ...before, accepted: [...others, ...replaced] }, "template.accept", by, { accepted: details });
}

/** The first tenant to read a pinned server sets what all accept. One that comes later must not trust its own read. */
function proposeBaseline(core: Core, name: string, first: Baseline): void {
  const { accepted, document } = requireTemplate(core, name);
  if (accepted.some((each) => isSameVersion(each, first)) || !serverIn(document, first.server)?.isPinned) return;
  acceptShared(core, name, [first], GATEWAY);
}

export const templateOperations = {
  requireTemplate,
  draftTemplate,
  putTemplate,
  deleteTemplate,
  listTemplates,
  templateStatus,
  templateReceipt,
  putTemplateSecret,
  deleteTemplateSecret,
  acceptShared,
  proposeBaseline,
};
