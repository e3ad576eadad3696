import { seal, unseal } from "../identity/seal.ts";
import { isoTime } from "../policy/fields.ts";
import { allEndpoints } from "../policy/policy.ts";
import { Problem } from "../policy/problem.ts";
import { commit, type Committed } from "./commit.ts";
import { type Core, perTenant } from "./core.ts";
import { refreshAll } from "./refresh.ts";
import { table } from "./store.ts";

export interface SecretInfo {
  name: string;
  updatedAt: string;
}

const stored = table<SecretInfo & { sealed: string }>("secret");

const openedOf = perTenant(() => new Map<string, string | undefined>());

/** Undefined if the secret is not set, or was encrypted under a key that the gateway no longer has. */
export function secretValue(core: Core, name: string): string | undefined {
  const opened = openedOf(core);
  if (!opened.has(name)) {
    const secret = stored.get(core, [name]);
    opened.set(name, secret && unseal<string>(core.env, ["secret", core.meta.id, name], secret.sealed));
  }
  return opened.get(name);
}

export function listSecrets(core: Core): SecretInfo[] {
  return stored.values(core).map(({ name, updatedAt }) => ({ name, updatedAt }));
}

export async function putSecret(core: Core, name: string, value: string, by: string): Promise<Committed> {
  const sealed = seal(core.env, ["secret", core.meta.id, name], value);
  const committed = await commit(core, { action: "secret.put", by, details: { name } }, () => {
    stored.put(core, [name], { name, updatedAt: isoTime(Date.now()), sealed });
    openedOf(core).delete(name);
  });
  const mentions = JSON.stringify(name);
  await refreshAll(
    core,
    allEndpoints(core.state).filter(({ auth }) => JSON.stringify(auth ?? {}).includes(mentions)),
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
