import { DENIAL_KEY, type Denial, type RefusalCode } from "../policy/refusals.ts";

export type Refused = {
  denial: Denial;
  /** For the model, as the tool's result. It includes the message of whoever revoked the tool. */
  result: { isError: true; content: [{ type: "text"; text: string }] };
  /** For a person: plain text, without the instructions that the model gets. */
  userMessage: string;
};

const FOR_PEOPLE: Record<RefusalCode, (tool: string, url: string) => string> = {
  authority_unavailable: (tool) => `Access to ${tool} could not be checked. Try again shortly.`,
  unknown_tool: (tool) => `You do not have ${tool}.`,
  revoked: (tool) => `Your access to ${tool} was removed.`,
  tool_changed: (tool) => `An administrator must review a change to ${tool} before it can be used.`,
  forbidden: (tool) => `You are not allowed to use ${tool} in this way.`,
  connection_required: (tool, url) => `To use ${tool}, connect your account: ${url}`,
  rate_limited: (tool) => `The usage limit for ${tool} has been reached. Try again later.`,
  approval_required: (tool, url) => `Using ${tool} needs approval: ${url}`,
  approval_denied: (tool) => `The request to use ${tool} was denied.`,
  upstream_unavailable: (tool) => `The service behind ${tool} is unavailable. Try again later.`,
  upstream_rejected: (tool) => `The service behind ${tool} refused the sign-in. Tell an administrator.`,
  outcome_unknown: (tool) => `There was no answer from ${tool}.`,
};

function field(value: unknown, ...path: string[]): unknown {
  return path.reduce((owner, key) => (owner instanceof Object ? Reflect.get(owner, key) : undefined), value);
}

function isDenial(value: unknown): value is Denial {
  return ["code", "retry", "reached"].every((key) => typeof field(value, key) === "string");
}

export function messageForUser({ code, url = "", reached }: Denial, tool: string): string {
  // A newer gateway may have codes that this package lacks.
  const sentence = Object.hasOwn(FOR_PEOPLE, code) ? FOR_PEOPLE[code](tool, url) : `Using ${tool} was refused.`;
  return reached === "no" ? sentence : `${sentence} It may already have run: check before repeating it.`;
}

/**
 * The refusal in a tool's result or in an error that the SDK threw. Undefined for anything else,
 * such as a success, the tool's own error or a network failure.
 */
export function readRefusal(resultOrError: unknown, tool: string = "this tool"): Refused | undefined {
  const isResult = field(resultOrError, "isError") === true;
  const denial = field(resultOrError, isResult ? "_meta" : "data", DENIAL_KEY);
  if (!isDenial(denial)) return undefined;
  const userMessage = messageForUser(denial, tool);
  const said = isResult ? field(resultOrError, "content", "0", "text") : field(resultOrError, "message");
  const text = typeof said === "string" ? said : userMessage;
  return { denial, result: { isError: true, content: [{ type: "text", text }] }, userMessage };
}
