import type { RevocationInput } from "../policy/revocation.ts";
import { awaitApproval, decideApproval, getApproval, listApprovals } from "./approvals.ts";
import {
  cancelCall,
  checkCredential,
  deliverAnswer,
  endSession,
  rootsChanged,
  setLogLevel,
  upstreamChanged,
} from "./client-messages.ts";
import type { InFlight } from "./commit.ts";
import { getConfig } from "./config.ts";
import { connectionOperations } from "./connections.ts";
import type { Core } from "./core.ts";
import { identitySettings, noteRejection } from "./credentials.ts";
import { acceptDefinitions } from "./definitions.ts";
import { auditOperations } from "./drain.ts";
import { createKey, deleteKey, listKeys } from "./keys.ts";
import { lifecycleOperations } from "./lifecycle.ts";
import { describeServers, listItems } from "./lists.ts";
import { prepare } from "./prepare.ts";
import { explain, previewRevocation } from "./previews.ts";
import { getReceipt, listReceipts, type Receipt, receiptOf, staleAgents } from "./receipts.ts";
import { aim } from "./revocation-target.ts";
import { type Author, lift, revoke } from "./revocations.ts";
import { deleteSecret, listSecrets, putSecret } from "./secrets.ts";
import { selfServiceOperations } from "./self-service.ts";
import { signInOperations } from "./sign-in.ts";
import { refreshServer, status } from "./status.ts";
import { streamOperations } from "./streams.ts";
import { finishTask, openTask } from "./tasks.ts";

async function createRevocation(core: Core, input: RevocationInput, author: Author): Promise<Receipt> {
  return receiptOf(core, await revoke(core, aim(core, input), author), author.user);
}

/** The receipt, with the revision and the count of the lift itself. */
async function liftRevocation(core: Core, id: string, author: Author): Promise<Receipt & { inFlight: InFlight }> {
  const committed = await lift(core, id, author);
  return { ...getReceipt(core, id), ...committed };
}

/** All that a Worker can ask of a tenant, apart from admissions, watches and streams. */
export const operations = {
  ...{ getConfig, status, refreshServer, acceptDefinitions, explain },
  ...{ listSecrets, putSecret, deleteSecret, listKeys, createKey, deleteKey },
  ...{ createRevocation, previewRevocation, liftRevocation, getReceipt, listReceipts, staleAgents },
  ...{ listApprovals, getApproval, decideApproval, awaitApproval },
  ...{ identitySettings, noteRejection, checkCredential, describeServers, listItems, prepare, openTask, finishTask },
  ...{ cancelCall, deliverAnswer, setLogLevel, rootsChanged, endSession, upstreamChanged },
  ...auditOperations,
  ...connectionOperations,
  ...lifecycleOperations,
  ...selfServiceOperations,
  ...signInOperations,
  ...streamOperations,
};

export type Operations = typeof operations;
