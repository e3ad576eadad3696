import type { Env } from "../env.ts";
import { type Remote, remote, type Returned } from "../tenant/remote.ts";
import type { FleetOperations } from "./operations.ts";

export type FleetRemote = Remote<FleetOperations>;

/** The id that the fleet's own events are under in D1. A tenant's starts with `ten_`. */
export const FLEET_ID = "fleet";

export function fleetOf(env: Env, deadlineMs?: number): FleetRemote {
  return remote<FleetOperations>(
    async (name, args) => (await env.FLEET.getByName(FLEET_ID).run(name, args)) as Returned,
    deadlineMs,
  );
}
