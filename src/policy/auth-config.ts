import * as z from "zod";
import { nameField, textField, urlField } from "./fields.ts";
import { CONNECTION_LIMITS, FIELD_LIMITS } from "./limits.ts";

/** What a header can carry in every runtime. */
export const HEADER_VALUE = /^[\x20-\x7e]+$/;

const PROTOCOL_HEADER =
  /^(mcp-.*|content-.*|accept(-encoding)?|host|connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect)$/i;
const CREDENTIAL_HEADER = /^(.*authorization|cookie|.*(api-?key|secret|token|password))$/i;
const FLOW_PARAMETER = /^(client_\w+|redirect_uri|response_(type|mode)|state|scope|resource|code_challenge\w*)$/;

const headersField = z
  .record(
    z
      .string()
      .regex(/^[!#$%&'*+.^_`|~\w-]+$/, "This is not a valid header name.")
      .refine((name) => !PROTOCOL_HEADER.test(name), "Callgate sets this header itself. Leave it out."),
    z.union(
      [
        z.string().max(FIELD_LIMITS.urlLength).regex(HEADER_VALUE, "Use printable ASCII on one line."),
        z.strictObject({ secret: nameField }),
      ],
      'Give the value as text, or as { "secret": "name" }.',
    ),
  )
  .check(({ value: headers, issues }) => {
    const names = Object.keys(headers).map((name) => name.toLowerCase());
    const fault = (message: string, ...path: string[]): void =>
      void issues.push({ code: "custom", input: headers, path, message });
    if (names.length > CONNECTION_LIMITS.headers) fault(`A server has at most ${CONNECTION_LIMITS.headers} headers.`);
    else if (new Set(names).size < names.length) fault("A header is given twice, in different letter case. Keep one.");
    for (const [name, value] of Object.entries(headers)) {
      if (typeof value !== "string" || !CREDENTIAL_HEADER.test(name)) continue;
      fault('A config can be read back. Put this value in a secret, and give { "secret": "name" }.', name);
    }
  })
  .describe("Sent with every request to the server.");

/** Beside a type that sets `Authorization` itself. */
const furtherHeaders = headersField
  .refine((headers) => Object.keys(headers).every((name) => name.toLowerCase() !== "authorization"), {
    error: 'This type of auth sets Authorization itself. Leave that header out, or use the type "headers".',
  })
  .optional();

const clientShape = {
  clientId: textField,
  secret: nameField.describe("The secret that holds the client's secret."),
  clientAuth: z.enum(["basic", "post"]).optional().describe("How the client's secret is sent."),
  issuer: urlField.optional().describe("The provider. By default, the one that the server's metadata names."),
  tokenUrl: urlField.optional().describe("For a provider that publishes no metadata."),
  scopes: z
    .array(textField.regex(/^\S+$/, "Give each scope as an item of its own."))
    .max(FIELD_LIMITS.scopes)
    .optional(),
  resource: z
    .union([textField, z.literal(false)], "Give a URI, or false.")
    .optional()
    .describe("The RFC 8707 resource. By default the server; false for a provider that rejects the parameter."),
  audience: textField.optional(),
  headers: furtherHeaders,
};

const oauthSchema = z
  .strictObject({
    type: z.literal("oauth"),
    ...clientShape,
    clientId: clientShape.clientId.optional().describe("By default, Callgate registers itself with the provider."),
    secret: clientShape.secret.optional(),
    authorizationUrl: urlField.optional(),
    revocationUrl: urlField.optional(),
    params: z
      .record(
        textField.refine((name) => !FLOW_PARAMETER.test(name), "Callgate sets this parameter itself. Leave it out."),
        textField,
      )
      .optional()
      .describe("Added to the authorization request."),
  })
  .refine(({ secret, clientId }) => secret === undefined || clientId !== undefined, {
    path: ["clientId"],
    error: "Give the id of the client that the secret belongs to.",
  })
  .refine(
    ({ issuer, clientId, authorizationUrl, tokenUrl }) =>
      (authorizationUrl ?? tokenUrl) === undefined || [issuer, clientId, authorizationUrl, tokenUrl].every(Boolean),
    "A provider without metadata needs all of issuer, clientId, authorizationUrl and tokenUrl.",
  );

const exchangeSchema = z
  .strictObject({
    type: z.literal("token_exchange"),
    ...clientShape,
    subjectTokenType: z.enum(["access_token", "jwt", "id_token"]).optional(),
  })
  .refine(({ issuer, tokenUrl }) => (issuer ?? tokenUrl) !== undefined, {
    path: ["issuer"],
    error: "Give issuer or tokenUrl. Callers' tokens are sent there, so the server itself cannot be the one to say.",
  });

/** How the gateway proves itself to an upstream. */
export const authSchema = z.discriminatedUnion(
  "type",
  [
    z.strictObject({ type: z.literal("bearer"), secret: nameField, headers: furtherHeaders }),
    z.strictObject({ type: z.literal("headers"), headers: headersField }),
    z.strictObject({ type: z.literal("client_credentials"), ...clientShape }),
    oauthSchema,
    exchangeSchema,
  ],
  "Give a type: bearer, headers, oauth, client_credentials or token_exchange.",
);
export type AuthConfig = z.output<typeof authSchema>;
export type OAuthConfig = z.output<typeof oauthSchema>;
/** The types that get their tokens from a provider. */
export type ProviderConfig = Exclude<AuthConfig, { type: "bearer" | "headers" }>;

/** Whether the upstream sees each user's own credential, so that its catalogue is that user's too. */
export function isPerUser(auth: AuthConfig | undefined): boolean {
  return auth?.type === "oauth" || auth?.type === "token_exchange";
}
