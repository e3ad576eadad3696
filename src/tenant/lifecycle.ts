import type { Env } from "../env.ts";
import { TIMES } from "../policy/limits.ts";
import { Problem } from "../policy/problem.ts";
import { callsOf } from "./calls/running.ts";
import { offeredDefinitions } from "./catalogue/definitions.ts";
import { commit, type Committed, recheck } from "./commit.ts";
import { loadConfig } from "./config/config.ts";
import { countsOf, previewFleetRevocation, previewTemplateChange, recognise } from "./config/fleet-questions.ts";
import { revokeAllConnections } from "./connections/connections.ts";
import { type Core, type Meta, metas, ringBy, within } from "./core.ts";
import { drainStopped } from "./record/drain.ts";
import { NO_TENANT } from "./remote.ts";
import { formatVersion, migrate } from "./store.ts";

export const BEING_DELETED = "This tenant is being deleted. Its name will be free shortly; try again then.";

/** A Durable Object that may or may not hold a tenant. */
export interface Host {
  ctx: DurableObjectState;
  env: Env;
  core?: Core;
  /** Set while the Fleet object is being asked for what a config needs, and until that has been applied. */
  joining?: Promise<unknown>;
}

function load(ctx: DurableObjectState, env: Env, meta: Meta): Core {
  const core = { sql: ctx.storage.sql, ctx, env, meta } as Core;
  loadConfig(core);
  // A cut that was pending when the object stopped is found again by deciding its call again.
  for (const call of callsOf(core).running.values()) recheck(core, call);
  return core;
}

/** What this object holds, or undefined if it holds nothing. Looking stores nothing. */
export function openCore(ctx: DurableObjectState, env: Env): Core | undefined {
  const storage = { sql: ctx.storage.sql };
  if (formatVersion(storage) === 0) return undefined;
  migrate(storage);
  const meta = metas.get(storage, []);
  return meta && load(ctx, env, meta);
}

export function createCore(ctx: DurableObjectState, env: Env, identity: Omit<Meta, "revision">): Core {
  const storage = { sql: ctx.storage.sql };
  const meta = { ...identity, revision: 0 };
  migrate(storage);
  metas.put(storage, [], meta);
  return load(ctx, env, meta);
}

export function tenantIn(host: Host): Core | undefined {
  return (host.core ??= openCore(host.ctx, host.env));
}

/** Work that was under way may still hold the old tenant, and must not write to a later one's storage. */
function retire(core: Core): void {
  const exec = (): never => {
    throw new Problem(404, NO_TENANT);
  };
  // With an alarm this early on its mind, it never sets another.
  ringBy(core, 1);
  core.sql = { exec } as unknown as SqlStorage;
}

/** One bounded step of deleting the tenant. The Fleet object asks again until it is finished. */
export async function erase(host: Host, core: Core, by: string): Promise<Partial<Committed> & { unfinished: boolean }> {
  const committed = core.meta.deleted
    ? { revision: core.meta.revision }
    : await commit(core, { action: "tenant.delete", by }, () => (core.meta.deleted = true));
  if (host.core === core && (await revokeAllConnections(core))) return { ...committed, unfinished: true };
  await within(TIMES.drain, drainStopped(core));
  if (host.core === core) {
    const { storage } = host.ctx;
    retire(core);
    host.core = undefined;
    await host.ctx.blockConcurrencyWhile(async () => {
      await storage.deleteAlarm();
      await storage.deleteAll();
    });
  }
  return { ...committed, unfinished: false };
}

export const lifecycleOperations = {
  recognise,
  countsOf,
  previewFleetRevocation,
  previewTemplateChange,
  offeredDefinitions,
};
