import * as z from "zod";
import { auditSchema } from "./audit-config.ts";
import { authSchema } from "./auth-config.ts";
import { nameField, serverNameField, textField, urlField } from "./fields.ts";
import { issuerSchema, loginSchema } from "./identity-config.ts";
import { FIELD_LIMITS, LIMITS } from "./limits.ts";
import { selectorShape, whoShape } from "./selector.ts";

const { tool, scope, when } = selectorShape;

const endpointShape = {
  auth: authSchema.optional(),
  timeoutSeconds: z
    .number()
    .positive()
    .max(FIELD_LIMITS.timeoutSeconds)
    .optional()
    .describe("How long the upstream may be silent in a call."),
};

const serverSchema = z.strictObject({
  url: urlField.optional(),
  ...endpointShape,
  versions: z.record(nameField, z.strictObject({ url: urlField, ...endpointShape })).optional(),
  default: nameField.optional().describe("The version that callers get unless a pin or the canary says otherwise."),
  pins: z.array(z.strictObject({ ...whoShape, tool, scope, when, version: nameField })).optional(),
  canary: z.strictObject({ version: nameField, percent: z.number().min(0).max(100) }).optional(),
  definitions: z.enum(["live", "pinned"]).optional(),
  aliases: z
    .record(textField, z.string().regex(/^[A-Za-z0-9_-]+$/, "Use letters, digits, dashes and underscores."))
    .optional()
    .describe("For an upstream's tool name, the name to expose after `server__`."),
});

const approvalSchema = z.strictObject({
  ...selectorShape,
  approvers: z.strictObject({ user: whoShape.user, group: whoShape.group }).optional(),
  seconds: z
    .int()
    .positive()
    .max(FIELD_LIMITS.approvalSeconds)
    .optional()
    .describe("How long a request, and then a yes, lasts."),
});

const limitSchema = z.strictObject({
  ...selectorShape,
  calls: z.int().positive().max(FIELD_LIMITS.limitCalls),
  seconds: z.int().positive().max(FIELD_LIMITS.limitSeconds),
  per: z.enum(["user", "agent", "tenant"]).optional().describe("Who shares one allowance. The default is user."),
});

export const configSchema = z.strictObject({
  $schema: z.string().optional(),
  issuers: z.array(issuerSchema).max(FIELD_LIMITS.issuers).optional(),
  login: loginSchema.optional(),
  groups: z.record(textField, z.array(textField)).optional().describe("Members by group, added to a token's groups."),
  servers: z
    .record(serverNameField, serverSchema)
    .refine((servers) => Object.keys(servers).length <= LIMITS.serversPerTenant, {
      error: `A tenant has at most ${LIMITS.serversPerTenant} servers.`,
    })
    .optional(),
  grants: z.array(z.strictObject({ ...selectorShape, server: textField })).optional(),
  approvals: z.array(approvalSchema).optional(),
  limits: z.array(limitSchema).optional(),
  audit: auditSchema.optional(),
});

export type Config = z.output<typeof configSchema>;
export type ServerConfig = z.output<typeof serverSchema>;
export type ApprovalConfig = z.output<typeof approvalSchema>;
export type LimitConfig = z.output<typeof limitSchema>;
