import { STATUS_CODES } from "node:http";
import { Unauthenticated } from "../gateway/authenticate.ts";
import { logError } from "../log.ts";
import { Problem } from "../policy/problem.ts";

export function asProblem(error: unknown): Problem {
  if (error instanceof Problem) return error;
  logError("request.failed", error);
  return new Problem(500, "Something went wrong inside Callgate. Its log has the place.");
}

/** The one exit for errors outside MCP: an RFC 9457 document. */
export function problemResponse(error: unknown): Response {
  const { status, message: detail, errors } = asProblem(error);
  const headers = new Headers({ "content-type": "application/problem+json", "cache-control": "no-store" });
  if (status === 401) headers.set("www-authenticate", error instanceof Unauthenticated ? error.challenge : "Bearer");
  if (status === 429 || status === 503) headers.set("retry-after", "1");
  const document = {
    type: "about:blank",
    title: STATUS_CODES[status],
    status,
    detail,
    ...(errors.length > 0 && { errors }),
  };
  return new Response(JSON.stringify(document), { status, headers });
}
