import { advertised, loginIssuer, type Resource, resourceQuery, resourceUrl } from "../identity/resource.ts";
import { serverNameField } from "../policy/fields.ts";
import { Problem } from "../policy/problem.ts";
import { type LoginContext, requireLogin, settingsOf } from "./tenant.ts";

/** RFC 9728. It is the same for a server that does not exist, so that it gives no names away. */
export async function resourceMetadata(c: LoginContext, resource: Resource): Promise<Response> {
  const settings = await settingsOf(c, resource.tenant);
  const { servers, scopes } = advertised(resource, settings);
  if (servers.length === 0 || !serverNameField.optional().safeParse(resource.server).success) {
    throw new Problem(404, "No authorization server is set up for this URL. It takes API keys only.");
  }
  return c.json({
    resource: resourceUrl(resource) + resourceQuery(c.req.url, settings),
    authorization_servers: servers,
    scopes_supported: scopes,
    bearer_methods_supported: ["header"],
  });
}

/** RFC 8414. */
export async function serverMetadata(c: LoginContext, resource: Resource): Promise<Response> {
  const { scopes } = await requireLogin(c, resource.tenant);
  const issuer = loginIssuer(resource);
  return c.json({
    issuer,
    authorization_endpoint: `${issuer}/oauth/authorize`,
    token_endpoint: `${issuer}/oauth/token`,
    registration_endpoint: `${issuer}/oauth/register`,
    revocation_endpoint: `${issuer}/oauth/revoke`,
    scopes_supported: scopes,
    response_types_supported: ["code"],
    response_modes_supported: ["query"],
    grant_types_supported: ["authorization_code", "refresh_token"],
    code_challenge_methods_supported: ["S256"],
    token_endpoint_auth_methods_supported: ["none"],
    revocation_endpoint_auth_methods_supported: ["none"],
    client_id_metadata_document_supported: true,
    authorization_response_iss_parameter_supported: true,
  });
}
