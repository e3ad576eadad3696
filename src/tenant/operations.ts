import type { RevocationInput } from "../policy/revocation.ts";
import { identitySettings, noteRejection } from "./callers/credentials.ts";
import { createKey, deleteKey, listKeys } from "./callers/keys.ts";
import { signInOperations } from "./callers/sign-in.ts";
import { awaitApproval, decideApproval, getApproval, listApprovals } from "./calls/approvals.ts";
import {
  cancelCall,
  checkCredential,
  deliverAnswer,
  endSession,
  rootsChanged,
  setLogLevel,
  upstreamChanged,
} from "./calls/client-messages.ts";
import { prepare } from "./calls/prepare.ts";
import { finishTask, openTask } from "./calls/tasks.ts";
import { acceptDefinitions } from "./catalogue/definitions.ts";
import { describeServers, listItems } from "./catalogue/lists.ts";
import type { InFlight } from "./commit.ts";
import { getConfig } from "./config/config.ts";
import { explain, previewRevocation } from "./config/previews.ts";
import { deleteSecret, listSecrets, putSecret } from "./config/secrets.ts";
import { refreshServer, status } from "./config/status.ts";
import { connectionOperations } from "./connections/connections.ts";
import type { Core } from "./core.ts";
import { lifecycleOperations } from "./lifecycle.ts";
import { auditOperations } from "./record/drain.ts";
import { getReceipt, listReceipts, type Receipt, receiptOf, staleAgents } from "./revocations/receipts.ts";
import { type Author, isRepeat, lift, revoke } from "./revocations/revocations.ts";
import { aim } from "./revocations/target.ts";
import { selfServiceOperations } from "./self-service/self-service.ts";
import { streamOperations } from "./streams/streams.ts";

async function createRevocation(core: Core, input: RevocationInput, author: Author): Promise<Receipt> {
  // What it names may have gone since it was first made.
  const aimed = aim(core, isRepeat(core, input, author) ? { ...input, force: true } : input);
  return receiptOf(core, await revoke(core, aimed, author), author.user);
}

/** The receipt, with the revision and the count of the lift itself. */
async function liftRevocation(core: Core, id: string, author: Author): Promise<Receipt & { inFlight: InFlight }> {
  const committed = await lift(core, id, author);
  return { ...getReceipt(core, id), ...committed };
}

/** All that a Worker can ask of a tenant, apart from admissions, watches and streams. */
export const operations = {
  getConfig,
  status,
  refreshServer,
  acceptDefinitions,
  explain,
  listSecrets,
  putSecret,
  deleteSecret,
  listKeys,
  createKey,
  deleteKey,
  createRevocation,
  previewRevocation,
  liftRevocation,
  getReceipt,
  listReceipts,
  staleAgents,
  listApprovals,
  getApproval,
  decideApproval,
  awaitApproval,
  identitySettings,
  noteRejection,
  checkCredential,
  describeServers,
  listItems,
  prepare,
  openTask,
  finishTask,
  cancelCall,
  deliverAnswer,
  setLogLevel,
  rootsChanged,
  endSession,
  upstreamChanged,
  ...auditOperations,
  ...connectionOperations,
  ...lifecycleOperations,
  ...selfServiceOperations,
  ...signInOperations,
  ...streamOperations,
};

export type Operations = typeof operations;
