import * as z from "zod";
import { checkCondition } from "./condition/condition.ts";
import { FIELD_LIMITS } from "./limits.ts";
import { invalid } from "./problem.ts";

export const textField = z.string().min(1, "This must not be empty.").max(FIELD_LIMITS.textLength);

export const TENANT_NAME = /^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$/;

/** The name of a tenant, template, secret or version. */
export const nameField = z
  .string()
  .regex(/^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/, "Use up to 64 letters, digits, dots, dashes and underscores.");

/** No double or trailing underscore, so that `server__tool` splits in one way only. */
export const serverNameField = z
  .string()
  .max(FIELD_LIMITS.serverNameLength)
  .regex(
    /^[A-Za-z0-9]+([_-][A-Za-z0-9]+)*$/,
    "Use letters and digits, with single dashes or underscores between them.",
  );

/** Its shape only. Whether a gateway may reach it is for `urlFault`. */
export const urlField = z
  .url({ protocol: /^https?$/, error: "Give a whole URL that starts with https://." })
  .max(FIELD_LIMITS.urlLength);

export const timeField = z.iso.datetime({
  offset: true,
  error: "Give a time with its zone, as in 2030-01-31T12:00:00Z.",
});

export const conditionField = z.string().check((context) => {
  const mistake = checkCondition(context.value);
  if (!mistake) return;
  context.issues.push({
    code: "custom",
    input: context.value,
    message: `${mistake.message} (at position ${mistake.position})`,
    params: { position: mistake.position },
  });
});

export function isoTime(milliseconds: number): string {
  return new Date(milliseconds).toISOString();
}

/** A caller as an operator or a trusted Worker states one. */
export const callerShape = {
  user: textField,
  agent: textField.optional(),
  groups: z.array(textField).max(FIELD_LIMITS.listEntries).optional(),
  scopes: z.array(textField).max(FIELD_LIMITS.listEntries).optional(),
};

export function requireFuture(field: string, time: string | undefined): void {
  if (time === undefined || Date.parse(time) > Date.now()) return;
  throw invalid([{ field, message: "This time has passed. Give a later one, or leave it out." }]);
}
