import type { State } from "../policy/call.ts";
import { unknownValue } from "../policy/nearest.ts";
import type { Policy, Server } from "../policy/policy.ts";
import { invalid } from "../policy/problem.ts";
import { approvalState } from "./calls/approvals.ts";
import { outage } from "./calls/circuit.ts";
import { quotaWait } from "./calls/quota.ts";
import { catalogueOf } from "./catalogue/catalogues.ts";
import { isAccepted } from "./catalogue/definitions.ts";
import { isConnected } from "./connections/upstream-auth.ts";
import type { Core } from "./core.ts";
import { revocationIndex } from "./revocations/revocations.ts";

/** A policy joined to the rest of what this tenant knows. */
export function stateOf(core: Core, policy: Policy): State {
  return {
    ...policy,
    revocations: revocationIndex(core),
    catalogue: (endpoint, user) => catalogueOf(core, endpoint, user),
    isAccepted: (endpoint, tool) => isAccepted(core, endpoint, tool),
    isConnected: (endpoint, user) => isConnected(core, endpoint, user),
    quotaWait: (limit, caller, now) => quotaWait(core, limit, caller, now),
    approval: (rule, caller, call) => approvalState(core, rule, caller, call),
    outage: (endpoint, user) => outage(core, endpoint, user),
  };
}

export function requireServer(core: Core, name: string): Server {
  const { servers } = core.state;
  const server = servers.get(name);
  if (!server) throw invalid([unknownValue("server", name, servers.keys(), "Name one of the tenant's servers.")], 404);
  return server;
}
