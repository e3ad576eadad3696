import { type Resource, resourceUrl } from "../identity/resource.ts";
import { serverNameField } from "../policy/fields.ts";

/** An error of RFC 6749 or an extension. Its text goes to the client. */
export class OAuthError extends Error {
  readonly code: string;

  constructor(code: string, description: string) {
    super(description);
    this.code = code;
  }
}

/** One that is empty counts as left out, and none may be given twice (RFC 6749, 3.1). */
export function optional(parameters: URLSearchParams, name: string): string | undefined {
  const [value, ...more] = parameters.getAll(name);
  if (more.length > 0) throw new OAuthError("invalid_request", `Give ${name} only once.`);
  return value || undefined;
}

export function required(parameters: URLSearchParams, name: string): string {
  const value = optional(parameters, name);
  if (value === undefined) throw new OAuthError("invalid_request", `${name} is missing.`);
  return value;
}

/** The MCP URL that `resource` names (RFC 8707), or else the default. A final slash or a query changes nothing. */
export function audienceOf(parameters: URLSearchParams, otherwise: Resource): Resource {
  const text = optional(parameters, "resource");
  if (text === undefined) return otherwise;
  const url = URL.parse(text);
  const named = url ? url.origin + url.pathname.replace(/\/$/, "") : "";
  const server = serverNameField.safeParse(/^\/t\/[^/]+\/servers\/([^/]+)\//.exec(url?.pathname ?? "")?.[1]).data;
  const audience = { ...otherwise, server };
  if (named === resourceUrl(audience)) return audience;
  throw new OAuthError(
    "invalid_target",
    `The resource must be an MCP URL of this tenant, such as ${resourceUrl(otherwise)}.`,
  );
}
