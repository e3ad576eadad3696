import { DurableObject } from "cloudflare:workers";
import type { Env } from "../env.ts";
import type { Delivery } from "../fleet/wire.ts";
import { Problem } from "../policy/problem.ts";
import { ring } from "./alarm.ts";
import { exchange } from "./calls/admit.ts";
import { watch } from "./calls/watch.ts";
import type { Answer, Batch, Order } from "./calls/wire.ts";
import { type ConfigRequest, configure, preview } from "./config/configure.ts";
import { receive } from "./config/fleet-changes.ts";
import type { Core } from "./core.ts";
import { type Host, tenantIn } from "./lifecycle.ts";
import { operations } from "./operations.ts";
import { NO_TENANT, type Returned, returned } from "./remote.ts";
import { acceptStream, onStreamClose, onStreamMessage } from "./streams/streams.ts";

/** The one authority for a tenant. */
export class Tenant extends DurableObject<Env> {
  readonly #host: Host = { ctx: this.ctx, env: this.env };

  exchange(batch: Batch): Answer[] {
    const core = tenantIn(this.#host);
    return core ? exchange(core, batch) : batch.asks.map(() => ({ is: "unauthenticated" }));
  }

  async watch(isolate: string, ids: string[]): Promise<Order[]> {
    const core = tenantIn(this.#host);
    return core ? watch(core, isolate, ids) : ids.map((id) => ({ id, refusal: { code: "revoked" } }));
  }

  run(name: string, args: unknown[]): Promise<Returned> {
    return returned(() => {
      const core = tenantIn(this.#host);
      if (!core || core.meta.deleted) throw new Problem(404, NO_TENANT);
      const operation = operations[name as keyof typeof operations] as (core: Core, ...args: unknown[]) => unknown;
      return operation(core, ...args);
    });
  }

  /** Apart from `run`, because there may be no tenant yet. */
  configure(request: ConfigRequest, dryRun: boolean): Promise<Returned> {
    return returned<unknown>(() => (dryRun ? preview : configure)(this.#host, request));
  }

  /** A change from the Fleet object. */
  receive(delivery: Delivery): Promise<Returned> {
    return returned(() => receive(this.#host, delivery));
  }

  /** A Worker's socket for one client's notification stream. */
  override fetch(): Response {
    return acceptStream(this.ctx);
  }

  override webSocketMessage(socket: WebSocket, message: string | ArrayBuffer): void {
    onStreamMessage(tenantIn(this.#host), socket, message);
  }

  override webSocketClose(socket: WebSocket): void {
    onStreamClose(tenantIn(this.#host), socket);
  }

  override webSocketError(socket: WebSocket): void {
    onStreamClose(tenantIn(this.#host), socket);
  }

  override async alarm(): Promise<void> {
    const core = tenantIn(this.#host);
    if (core && !core.meta.deleted) await ring(core);
  }
}
