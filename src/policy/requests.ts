// The bodies of operators' requests, other than a config and a revocation.

import * as z from "zod";
import { callerShape, textField, timeField } from "./fields.ts";
import { LIMITS } from "./limits.ts";

export const keySchema = z.strictObject({ ...callerShape, expiresAt: timeField.optional() });

export const secretSchema = z.strictObject({
  // A token pasted from a file or a terminal often brings a line break along.
  value: z.string().trim().min(1, "This must not be empty.").max(LIMITS.secretLength),
});

export const acceptSchema = z.strictObject({
  digests: z.array(z.string()).min(1).describe("The digests that were reviewed, from the tenant's status."),
});

export const explainSchema = z.strictObject({
  ...callerShape,
  key: textField.optional(),
  server: textField,
  tool: textField,
  arguments: z.record(z.string(), z.unknown()).optional(),
});
