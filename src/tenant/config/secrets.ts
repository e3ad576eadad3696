import { sealAtRest, type Sealed, unsealAtRest } from "../../identity/seal.ts";
import { isoTime } from "../../policy/fields.ts";
import { allEndpoints, type Endpoint } from "../../policy/policy.ts";
import { Problem } from "../../policy/problem.ts";
import { SHARED_SECRET } from "../../policy/template.ts";
import { refreshAll } from "../catalogue/refresh.ts";
import { commit, type Committed } from "../commit.ts";
import { type Core, perTenant } from "../core.ts";
import { table } from "../store.ts";
import { heldTemplate, sharedSecretContext } from "./held-template.ts";

export interface SecretInfo {
  name: string;
  updatedAt: string;
}

const stored = table<SecretInfo & { sealed: Sealed }>("secret");

const openedOf = perTenant(() => new Map<string, string | undefined>());

function openSecret(core: Core, name: string): string | undefined {
  if (!name.startsWith(SHARED_SECRET)) {
    const own = stored.get(core, [name]);
    return own && unsealAtRest<string>(core.env, ["secret", core.meta.id, name], own.sealed);
  }
  const template = heldTemplate(core);
  const shared = template?.secrets.find((each) => SHARED_SECRET + each.name === name);
  return (
    template && shared && unsealAtRest<string>(core.env, sharedSecretContext(template.name, shared.name), shared.sealed)
  );
}

/** Undefined if the secret is not set, or was encrypted under a key that the gateway no longer has. */
export function secretValue(core: Core, name: string): string | undefined {
  const opened = openedOf(core);
  if (!opened.has(name)) opened.set(name, openSecret(core, name));
  return opened.get(name);
}

export function forgetOpenedSecrets(core: Core): void {
  openedOf(core).clear();
}

export function usesSecret({ auth }: Endpoint, name: string): boolean {
  return JSON.stringify(auth ?? {}).includes(JSON.stringify(name));
}

export function listSecrets(core: Core): SecretInfo[] {
  return stored.values(core).map(({ name, updatedAt }) => ({ name, updatedAt }));
}

export async function putSecret(core: Core, name: string, value: string, by: string): Promise<Committed> {
  const sealed = sealAtRest(core.env, ["secret", core.meta.id, name], value);
  const committed = await commit(core, { action: "secret.put", by, details: { name } }, () => {
    stored.put(core, [name], { name, updatedAt: isoTime(Date.now()), sealed });
    openedOf(core).delete(name);
  });
  await refreshAll(
    core,
    allEndpoints(core.state).filter((endpoint) => usesSecret(endpoint, name)),
  );
  return committed;
}

export function deleteSecret(core: Core, name: string, by: string): Promise<Committed> {
  if (!stored.get(core, [name])) throw new Problem(404, "There is no such secret.");
  return commit(core, { action: "secret.delete", by, details: { name } }, () => {
    stored.delete(core, [name]);
    openedOf(core).delete(name);
  });
}
