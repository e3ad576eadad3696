import { z } from "zod";
import { nameField } from "./fields.ts";

/** How the gateway proves itself to an upstream. */
export const authSchema = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("bearer"), secret: nameField }),
  z.strictObject({ type: z.literal("oauth") }),
]);
export type AuthConfig = z.output<typeof authSchema>;

/** Whether the upstream sees each user's own credential, so that its catalogue is that user's too. */
export function isPerUser(auth: AuthConfig | undefined): boolean {
  return auth?.type === "oauth";
}
