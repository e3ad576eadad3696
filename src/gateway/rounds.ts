// Calls that take several requests: an upstream's `input_required`, and a person's yes asked for by URL elicitation.

import { seal, type SealContext, unseal } from "../identity/seal.ts";
import { sha256 } from "../policy/digest.ts";
import { canonical, isObject, type Members } from "../policy/json.ts";
import { TIMES } from "../policy/limits.ts";
import { abilitiesOf } from "../policy/protocol.ts";
import { DENIAL_KEY, describeRefusal, type Refusal } from "../policy/refusals.ts";
import { tenantOf } from "../tenant/remote.ts";
import type { Relayed } from "./calls.ts";
import type { Visit } from "./context.ts";
import { errorText, invalidParams, resultText } from "./rpc.ts";

/** What a `requestState` of the gateway's holds. */
export interface Round {
  /** The upstream's own `requestState`, as JSON text. */
  state?: string;
  version?: string;
  /** The call id of the round that handed this out. */
  previous?: string;
  /** Set if it was the gateway that asked for input, with the approval that the person was sent to, if any. */
  elicited?: { approval?: string };
}

const URL_ELICITATION_REQUIRED = -32042;
const ELICITATION_KEY = "callgate";
const ROUND_METHODS = ["tools/call", "prompts/get", "resources/read"];

/** It opens only for the same caller repeating the same request at the same URL. */
function contextOf({ tenant, server = "", view }: Visit, { method, name, question }: Relayed): SealContext {
  return ["round", tenant, view.credential.holder, server, method, name, sha256(canonical(question.call.args ?? "{}"))];
}

/** As JSON text. */
export function sealRound(visit: Visit, relayed: Relayed, round: Round): string {
  return JSON.stringify(seal(visit.env, contextOf(visit, relayed), { ...round, expiresAt: Date.now() + TIMES.round }));
}

export function setParam(params: Members, key: string, text: string | undefined): void {
  if (text === undefined) params.delete(key);
  else params.set(key, text);
}

/** Opens the request's `requestState`, if it has one, and leaves in its place what the upstream is to get. */
export async function resumeRound(visit: Visit, relayed: Relayed): Promise<void> {
  const { values, params } = relayed.envelope;
  const { requestState: sealed, inputResponses } = values;
  const round =
    typeof sealed === "string" && unseal<Round & { expiresAt: number }>(visit.env, contextOf(visit, relayed), sealed);
  if (!round || round.expiresAt < Date.now()) {
    throw invalidParams("The requestState has expired, or was not given for this request. Start the request again.");
  }
  Object.assign(relayed.question.call, { version: round.version, previous: round.previous });
  setParam(params, "requestState", round.state);
  if (!round.elicited) return;

  params.delete("inputResponses");
  const response = isObject(inputResponses) ? inputResponses[ELICITATION_KEY] : undefined;
  const { approval } = round.elicited;
  // A client comes back as soon as it has opened the page, which is before the person has read it.
  if (approval !== undefined && isObject(response) && response.action === "accept") {
    await tenantOf(visit.env, visit.tenant)
      .awaitApproval(approval)
      .catch(() => undefined);
  }
}

/** A refusal that a person can lift, as the URL elicitation of the client's era. Undefined if the client has none. */
export function urlElicitation(visit: Visit, relayed: Relayed, refusal: Refusal, callId: string): string | undefined {
  const { client } = visit.view;
  const { id, method, name } = relayed;
  const { code, url, approval } = refusal;
  if (url === undefined || code === "approval_denied" || !abilitiesOf(client.capabilities).includes("url"))
    return undefined;
  const { denial, text } = describeRefusal(refusal, callId, name);
  const message =
    approval === undefined ? `Connect your account to use ${name}.` : `This call to ${name} needs approval.`;
  const params = { mode: "url", url, message };
  if (!client.modern) {
    const data = { elicitations: [{ ...params, elicitationId: approval ?? callId }], [DENIAL_KEY]: denial };
    return errorText(id, { code: URL_ELICITATION_REQUIRED, message: text, data });
  }
  // Asking a second time would send a client that answers by itself round in circles.
  if (!ROUND_METHODS.includes(method) || "requestState" in relayed.envelope.values) return undefined;
  const inputRequests = JSON.stringify({ [ELICITATION_KEY]: { method: "elicitation/create", params } });
  const state = sealRound(visit, relayed, { elicited: { approval } });
  const meta = JSON.stringify({ [DENIAL_KEY]: denial });
  return resultText(
    id,
    `{"resultType":"input_required","inputRequests":${inputRequests},"requestState":${state},"_meta":${meta}}`,
  );
}
