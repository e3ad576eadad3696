import * as z from "zod";
import { nameField, urlField } from "./fields.ts";
import { AUDIT_LIMITS, DEFAULT_RETENTION } from "./limits.ts";

export const WEBHOOK_TOPICS = ["change", "approval.request", "catalogue.change", "removed_tool.attempt"] as const;
export type WebhookTopic = (typeof WEBHOOK_TOPICS)[number];

const retentionSchema = z.strictObject({
  days: z
    .int()
    .min(1)
    .max(AUDIT_LIMITS.retentionDays)
    .optional()
    .describe(`How long events are kept. The default is ${DEFAULT_RETENTION.days}.`),
  events: z
    .int()
    .min(100)
    .max(AUDIT_LIMITS.retentionEvents)
    .optional()
    .describe(`How many of the newest events are kept. The default is ${DEFAULT_RETENTION.events}.`),
});

const webhookSchema = z.strictObject({
  name: nameField.refine((name) => name !== "otlp", "The OTLP sink has this name. Choose another."),
  url: urlField,
  secret: nameField.describe("The name of the secret that holds the signing key, whsec_ and then base64."),
  events: z.array(z.enum(WEBHOOK_TOPICS)).min(1).optional().describe("What to send. The default is all of these."),
});
export type WebhookConfig = z.output<typeof webhookSchema>;

const headerNameField = z
  .string()
  .regex(/^[A-Za-z0-9_-]{1,64}$/, "Use letters, digits, dashes and underscores.")
  .refine((name) => !/^(content-.*|host|connection|transfer-encoding)$/i.test(name), "Callgate sets this header.");

const otlpSchema = z.strictObject({
  url: urlField.describe("The whole URL, which usually ends in /v1/logs."),
  headers: z
    .record(headerNameField, z.strictObject({ secret: nameField }))
    .optional()
    .describe("For each header, the secret that holds its whole value."),
});
export type OtlpConfig = z.output<typeof otlpSchema>;

export const auditSchema = z.strictObject({
  arguments: z.boolean().optional().describe("Record each call's arguments."),
  retention: retentionSchema.optional(),
  webhooks: z
    .array(webhookSchema)
    .max(AUDIT_LIMITS.webhooksPerTenant)
    .refine((hooks) => new Set(hooks.map(({ name }) => name)).size === hooks.length, "Give each its own name.")
    .optional(),
  otlp: otlpSchema.optional(),
});
export type AuditConfig = z.output<typeof auditSchema>;
