import type { Refused } from "../../policy/call.ts";
import type { Refusal } from "../../policy/refusals.ts";
import { connectPath } from "../connections/connect-path.ts";
import type { Core } from "../core.ts";

/** What the agent may know of a verdict. A `url` is a path, which the Worker completes with its own origin. */
export function refusalOf(core: Core, verdict: Refused, user: string): Refusal {
  const { decision: code, revocations = [], retryAfterMs, note, approval, call } = verdict;
  const { revision, name } = core.meta;
  const refusal: Refusal = { code, revision, retryAfterMs, note };
  if (code === "revoked") {
    refusal.revocation = revocations[0]?.id;
    refusal.note = revocations.find(({ message }) => message)?.message;
  }
  if (code === "connection_required" && call) refusal.url = connectPath(core, user, call);
  if (approval?.state) {
    refusal.approval = approval.state.id;
    refusal.url = `/t/${name}/me/approvals/${approval.state.id}`;
  }
  return refusal;
}
