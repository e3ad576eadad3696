import { DurableObject } from "cloudflare:workers";
import type { Env } from "../env.ts";
import { Problem } from "../policy/problem.ts";
import { exchange } from "./admit.ts";
import { ring } from "./alarm.ts";
import type { ConfigChange } from "./config.ts";
import type { Core } from "./core.ts";
import { createTenant, openTenant } from "./lifecycle.ts";
import { operations } from "./operations.ts";
import { NO_TENANT, type Returned, returned } from "./remote.ts";
import { watch } from "./watch.ts";
import type { Answer, Batch, Order } from "./wire.ts";

/** The one authority for a tenant. */
export class Tenant extends DurableObject<Env> {
  #core: Core | undefined;

  #open(): Core | undefined {
    return (this.#core ??= openTenant(this.ctx, this.env));
  }

  exchange(batch: Batch): Answer[] {
    const core = this.#open();
    return core ? exchange(core, batch) : batch.asks.map(() => ({ is: "unauthenticated" }));
  }

  async watch(isolate: string, ids: string[]): Promise<Order[]> {
    const core = this.#open();
    return core ? watch(core, isolate, ids) : ids.map((id) => ({ id, refusal: { code: "revoked" } }));
  }

  run(name: string, args: unknown[]): Promise<Returned> {
    return returned(() => {
      const core = this.#open();
      if (!core) throw new Problem(404, NO_TENANT);
      const operation = operations[name as keyof typeof operations] as (core: Core, ...args: unknown[]) => unknown;
      return operation(core, ...args);
    });
  }

  create(name: string, change: ConfigChange): Promise<Returned<boolean>> {
    return returned(() => {
      if (this.#open()) return false;
      createTenant(this.ctx, this.env, name, change);
      return true;
    });
  }

  override async alarm(): Promise<void> {
    const core = this.#open();
    if (core) await ring(core);
  }
}
