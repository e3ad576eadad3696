import { INVALID_PARAMS } from "@modelcontextprotocol/server";
import { DENIAL_KEY, describeRefusal, type Refusal } from "../policy/refusals.ts";

export const MISSING_CAPABILITY = -32021;
/** Outside the range that JSON-RPC and MCP reserve. */
const REFUSED = -31000;

/** A request that is at fault as a message, whoever sent it. */
export class RpcError extends Error {
  readonly code: number;
  readonly status: number;
  readonly data: unknown;

  constructor(code: number, message: string, status: number = 200, data?: unknown) {
    super(message);
    this.code = code;
    this.status = status;
    this.data = data;
  }
}

export function invalidParams(message: string): RpcError {
  return new RpcError(INVALID_PARAMS, message);
}

/** In all of these, `id` is the request's id as its own JSON text. */
export function resultText(id: string, result: string): string {
  return `{"jsonrpc":"2.0","id":${id},"result":${result}}`;
}

export function errorText(
  id: string,
  { code, message, data }: { code: number; message: string; data?: unknown },
): string {
  return `{"jsonrpc":"2.0","id":${id},"error":${JSON.stringify({ code, message, data })}}`;
}

export function jsonResponse(text: string, status: number = 200, headers?: Record<string, string>): Response {
  return new Response(text, { status, headers: { "content-type": "application/json", ...headers } });
}

/** The request that a refusal answers. */
export interface Refusing {
  id: string;
  method: string;
  modern: boolean;
  /** What the client called it. */
  name: string;
  callId: string;
}

/** A refused tool call is a result, which the model gets to read. Anything else is an error. */
export function refusalText({ id, method, modern, name, callId }: Refusing, refusal: Refusal): string {
  const { denial, text } = describeRefusal(refusal, callId, name.slice(0, 200));
  const detail = { [DENIAL_KEY]: denial };
  if (refusal.code === "unknown_tool") {
    const data = method === "resources/read" ? { uri: name, ...detail } : detail;
    return errorText(id, { code: INVALID_PARAMS, message: text, data });
  }
  if (method !== "tools/call") return errorText(id, { code: REFUSED, message: text, data: detail });
  const resultType = modern ? "complete" : undefined;
  return resultText(
    id,
    JSON.stringify({ resultType, isError: true, content: [{ type: "text", text }], _meta: detail }),
  );
}
