import * as z from "zod";
import type { Caller } from "./caller.ts";
import { timeField } from "./fields.ts";
import { FIELD_LIMITS } from "./limits.ts";
import { invalid } from "./problem.ts";
import type { Rule } from "./rule-index.ts";
import { type Selector, selectorShape } from "./selector.ts";

export const revocationSchema = z.strictObject({
  ...selectorShape,
  reason: z.string().max(FIELD_LIMITS.noteLength).optional().describe("For operators only."),
  message: z.string().max(FIELD_LIMITS.noteLength).optional().describe("For the user and the agent."),
  expiresAt: timeField.optional(),
  issuedBefore: timeField.optional().describe("Cover only tokens and keys issued before this time."),
  keepListed: z.boolean().optional().describe("Refuse the tool but go on listing it."),
  force: z.boolean().optional().describe("Accept values that the tenant has never seen."),
  all: z.boolean().optional().describe("Confirm that an empty selector is meant to cover everything."),
});
export type RevocationInput = z.output<typeof revocationSchema>;

/** From lowest to highest. Nobody lifts a revocation from above their own level. */
export const OWNERS = ["user", "tenant", "fleet"] as const;
export type Owner = (typeof OWNERS)[number];

export interface RevocationRule extends Rule {
  expiresAt?: number;
  issuedBefore?: number;
  keepListed?: boolean;
  message?: string;
}

/** Whether a revocation holds for this credential now. A token that does not say when it was issued counts as old. */
export function isInForce({ expiresAt, issuedBefore }: RevocationRule, caller: Caller, now: number): boolean {
  return now < (expiresAt ?? Infinity) && (caller.issuedAt ?? -Infinity) < (issuedBefore ?? Infinity);
}

export function selectorOf(input: RevocationInput): Selector {
  return Object.fromEntries(
    Object.entries(input).filter(([key, value]) => key in selectorShape && value !== undefined),
  );
}

/** The selector of a revocation, which may be empty only on purpose. */
export function requireSelector(input: RevocationInput): Selector {
  const selector = selectorOf(input);
  if (Object.keys(selector).length > 0 || input.all) return selector;
  throw invalid([
    { field: "all", message: 'This would revoke everything for everyone. Add "all": true if that is meant.' },
  ]);
}
