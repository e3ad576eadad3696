import { auditOperations } from "../tenant/record/drain.ts";
import { consoleLinkOperations } from "./console-links.ts";
import { deleteTenant } from "./deletion.ts";
import { advance } from "./fan-out.ts";
import { getFleetReceipt, liftFleet, listFleetReceipts, repeatRevocation, revokeFleet } from "./revocations.ts";
import { askTenants, join, listTenants, settleMembership } from "./roster.ts";
import { rotateKey } from "./rotation.ts";
import { templateOperations } from "./templates.ts";
import { createToken, deleteToken, listTokens, tokenHolder } from "./tokens.ts";

/** All that a Worker or a tenant can ask of the Fleet object. */
export const fleetOperations = {
  join,
  settleMembership,
  listTenants,
  askTenants,
  deleteTenant,
  advance,
  rotateKey,
  revokeFleet,
  repeatRevocation,
  liftFleet,
  getFleetReceipt,
  listFleetReceipts,
  createToken,
  listTokens,
  deleteToken,
  tokenHolder,
  ...templateOperations,
  ...auditOperations,
  ...consoleLinkOperations,
};

export type FleetOperations = typeof fleetOperations;
