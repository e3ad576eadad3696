import type { Env } from "../env.ts";
import type { View } from "../tenant/catalogue/lists.ts";
import type { TenantRemote } from "../tenant/remote.ts";

/** A request to one of a tenant's MCP URLs. */
export interface Arrival {
  request: Request;
  env: Env;
  ctx: Pick<ExecutionContext, "waitUntil">;
  tenant: string;
  /** Set on a per-server URL. */
  server?: string;
}

/** An arrival whose credential has been read. The tenant has yet to say whether it is good. */
export interface Visit extends Arrival {
  origin: string;
  authority: TenantRemote;
  view: View;
}
