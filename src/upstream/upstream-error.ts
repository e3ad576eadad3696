import type { Refusal } from "../policy/refusals.ts";

export type UpstreamCode = "upstream_unavailable" | "upstream_rejected" | "outcome_unknown";

/** What the upstream turned down before running anything, and which may be worth getting afresh. */
export type Stale = "credential" | "session" | "protocol";

export interface UpstreamDetails {
  stale?: Stale;
  retryAfterMs?: number;
  /** A same-origin address to send the request to instead. */
  location?: string;
  /** Whether it looks like an upstream that is down, and not like one bad call. */
  down?: boolean;
  status?: number;
  /** What came back was not JSON-RPC at all. */
  unreadable?: boolean;
  /** The JSON-RPC error code that a request of the gateway's own was answered with. */
  rpcCode?: number;
}

/** The message is Callgate's own wording. An upstream's text may repeat a credential, so none gets in. */
export class UpstreamError extends Error {
  readonly code: UpstreamCode;
  readonly details: UpstreamDetails;

  constructor(code: UpstreamCode, message: string, details: UpstreamDetails = {}) {
    super(message);
    this.code = code;
    this.details = details;
  }
}

/** A thrown network error does not say whether the request had arrived, so it proves nothing. */
export function asUpstreamError(error: unknown): UpstreamError {
  if (error instanceof UpstreamError) return error;
  const timedOut = error instanceof Error && error.name === "TimeoutError";
  const message = timedOut ? "The server did not answer in time." : "The connection to the server failed or broke.";
  return new UpstreamError("outcome_unknown", message, { down: true });
}

/** For a failure before the call itself was sent, which therefore cannot have run. */
export function unsentRefusal({ code, message, details }: UpstreamError): Refusal {
  const { retryAfterMs } = details;
  return { code: code === "upstream_rejected" ? code : "upstream_unavailable", note: message, retryAfterMs };
}
