import type { Fleet } from "./fleet/fleet.ts";
import type { Tenant } from "./tenant/tenant.ts";

export interface Env {
  TENANT: DurableObjectNamespace<Tenant>;
  FLEET: DurableObjectNamespace<Fleet>;
  AUDIT: D1Database;
  CALLGATE_ADMIN_TOKEN: string;
  /** One or more keys, separated by commas. The first encrypts; any decrypts. */
  CALLGATE_ENCRYPTION_KEY: string;
  /** "1" on a local run, which may reach loopback addresses over http. */
  CALLGATE_LOCAL?: string;
}

export function isLocal(env: Env): boolean {
  return env.CALLGATE_LOCAL === "1";
}
