import { DurableObject } from "cloudflare:workers";
import type { Env } from "../env.ts";
import { ring, unawaited } from "../tenant/alarm.ts";
import type { Core } from "../tenant/core.ts";
import { createCore, openCore } from "../tenant/lifecycle.ts";
import { type Returned, returned } from "../tenant/remote.ts";
import { tendPurges } from "./deletion.ts";
import { tendJobs } from "./fan-out.ts";
import { fleetOperations } from "./operations.ts";
import { FLEET_ID } from "./remote.ts";
import { expireFleetRevocations } from "./revocations.ts";

const purging = unawaited(tendPurges);

/**
 * Orders fleet changes and the creation of tenants. It is never on the call path. It opens its storage
 * as a tenant without servers would, and so has a journal, an audit and an alarm of the same kind.
 */
export class Fleet extends DurableObject<Env> {
  #core: Core | undefined;

  #open(): Core {
    const { ctx, env } = this;
    return (this.#core ??= openCore(ctx, env) ?? createCore(ctx, env, { name: "_fleet", id: FLEET_ID, origin: "" }));
  }

  run(name: string, args: unknown[]): Promise<Returned> {
    const operation = fleetOperations[name as keyof typeof fleetOperations] as (...args: unknown[]) => unknown;
    return returned(() => operation(this.#open(), ...args));
  }

  override async alarm(): Promise<void> {
    const core = this.#open();
    // Side by side, so that neither a slow D1 nor a slow tenant holds up the other's work.
    await Promise.all([ring(core), ring(core, [expireFleetRevocations, tendJobs]), ring(core, [purging])]);
  }
}
