import { z } from "zod";

export const auditSchema = z.strictObject({
  /** Record each call's arguments. */
  arguments: z.boolean().optional(),
});
export type AuditConfig = z.output<typeof auditSchema>;
