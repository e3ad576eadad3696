import { z } from "zod";
import { nameField, textField, urlField } from "./fields.ts";
import type { Fault } from "./problem.ts";

export const issuerSchema = z.strictObject({
  issuer: urlField,
  jwksUri: urlField.optional(),
  audience: textField.optional(),
  claims: z.record(textField, z.union([z.string(), z.number(), z.boolean()])).optional(),
  userClaim: textField.optional(),
  groupsClaim: textField.optional(),
  userPrefix: textField.optional(),
});
export type IssuerConfig = z.output<typeof issuerSchema>;

export const loginSchema = z.strictObject({ issuer: urlField, clientId: textField, secret: nameField });
export type LoginConfig = z.output<typeof loginSchema>;

export interface IdentityConfig {
  issuers?: IssuerConfig[];
  login?: LoginConfig;
}

/** What is wrong with these settings beyond their shape. */
export function identityFaults({ issuers = [] }: IdentityConfig): Fault[] {
  return issuers.flatMap(({ audience, claims = {} }, index) =>
    audience !== undefined && Object.keys(claims).length === 0
      ? [{ field: `issuers[${index}].claims`, message: "A custom audience needs claims that name this tenant." }]
      : [],
  );
}
