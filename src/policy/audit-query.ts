import * as z from "zod";
import { OUTCOMES } from "./events.ts";
import { timeField } from "./fields.ts";
import { LIMITS } from "./limits.ts";
import { REFUSAL_CODES } from "./refusals.ts";

/** A form sends the fields that were left empty too. */
function unlessBlank<Schema extends z.ZodType>(schema: Schema): z.ZodType<z.output<Schema> | undefined> {
  return z.preprocess((value) => (value === "" ? undefined : value), schema.optional());
}

const valueField = unlessBlank(z.string().max(LIMITS.nameLength));

/** The `+` of a zone, typed into a URL, arrives as a space. */
const boundField = unlessBlank(
  z
    .string()
    .transform((text) => text.replace(/ (?=\d\d:\d\d$)/, "+").replace(/^\d{4}-\d\d-\d\d$/, "$&T00:00:00Z"))
    .pipe(timeField),
);

export const auditFilterShape = {
  user: valueField,
  agent: valueField,
  server: valueField,
  tool: valueField.describe("The upstream's own name."),
  kind: unlessBlank(z.enum(["call", "change"])),
  decision: unlessBlank(z.enum(["allowed", "refused", ...REFUSAL_CODES])).describe("`refused` is any refusal code."),
  outcome: unlessBlank(z.enum(OUTCOMES)),
  revocation: valueField.describe("Its creation and its end, the calls that it refused, and those that it cut."),
  callId: valueField,
  action: valueField,
  since: boundField.describe("Events at this time or later."),
  until: boundField.describe("Events at this time or earlier."),
};

export const auditQuerySchema = z.strictObject({
  ...auditFilterShape,
  limit: unlessBlank(z.coerce.number().int().min(1).max(LIMITS.auditPage)).describe("The default is 100."),
  cursor: valueField.describe("The `next` of the page before."),
});

/** `agent: null` selects the events that name no agent. */
export type AuditQuery = Partial<Omit<z.output<typeof auditQuerySchema>, "agent">> & { agent?: string | null };
export type AuditFilter = Omit<AuditQuery, "limit" | "cursor">;
