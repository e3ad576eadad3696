import { type Env, isLocal } from "../env.ts";
import { randomId } from "../identity/seal.ts";
import { parseConfig } from "../policy/config-check.ts";
import { recheck } from "./commit.ts";
import { type ConfigChange, loadConfig } from "./config.ts";
import { type Core, metas } from "./core.ts";
import { callsOf } from "./running.ts";
import { formatVersion, migrate } from "./store.ts";

/** The tenant that this object holds, or undefined if it holds none. Looking stores nothing. */
export function openTenant(ctx: DurableObjectState, env: Env): Core | undefined {
  const storage = { sql: ctx.storage.sql };
  if (formatVersion(storage) === 0) return undefined;
  migrate(storage);
  const meta = metas.get(storage, []);
  if (!meta) return undefined;
  const core = { ...storage, ctx, env, meta } as Core;
  loadConfig(core);
  // A cut that was pending when the object stopped is found again by deciding its call again.
  for (const call of callsOf(core).running.values()) recheck(core, call);
  return core;
}

/** Makes an empty tenant, unless the config that it is being made for would be refused. */
export function createTenant(
  ctx: DurableObjectState,
  env: Env,
  name: string,
  { document, origin }: ConfigChange,
): void {
  parseConfig(document, isLocal(env));
  const storage = { sql: ctx.storage.sql };
  migrate(storage);
  metas.put(storage, [], { name, id: randomId("ten"), revision: 0, origin });
}

export const lifecycleOperations = {};
