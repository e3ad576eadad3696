import type { Core } from "./core.ts";
import { type Receipt, receiptOf } from "./receipts.ts";
import { reseal } from "./reseal.ts";
import { revoke } from "./revocations.ts";
import { requireServer } from "./state.ts";

/** Remove: a revocation of one server that the user owns. */
export async function removeConnection(core: Core, user: string, server: string, by: string): Promise<Receipt> {
  requireServer(core, server);
  return receiptOf(core, await revoke(core, { server, user }, { owner: "user", by, user }), user);
}

export const connectionOperations = { removeConnection, reseal };
