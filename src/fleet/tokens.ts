import * as z from "zod";
import { type Operator, ROLES } from "../api/route.ts";
import { randomId } from "../identity/seal.ts";
import { sha256 } from "../policy/digest.ts";
import { isoTime, requireFuture, textField, timeField } from "../policy/fields.ts";
import { unknownValue } from "../policy/nearest.ts";
import { invalid, Problem } from "../policy/problem.ts";
import { type Core, fence } from "../tenant/core.ts";
import { table } from "../tenant/store.ts";
import { changeFleet } from "./change.ts";
import { memberNamed, memberNames } from "./roster.ts";

export const ROOT_NAME = "admin";
export const ADMIN_TOKEN = /^cga_[\da-f]{64}$/;

export const tokenSchema = z.strictObject({
  name: z
    .string()
    .regex(/^[A-Za-z0-9][\w.@+-]{0,127}$/, "Use up to 128 letters, digits and the marks . _ - + @")
    .refine((name) => ![ROOT_NAME, "callgate"].includes(name.toLowerCase()) && !name.startsWith("tok_"), {
      error: "This name is reserved. Choose another.",
    })
    .describe("What the audit shows as `by`."),
  role: z.enum(ROLES),
  tenant: textField.optional().describe("The one tenant that it works for."),
  expiresAt: timeField.optional(),
});

export interface TokenInfo extends z.output<typeof tokenSchema> {
  id: string;
  createdAt: string;
}

/** By the token's SHA-256. */
const stored = table<TokenInfo>("admin-token");

export function createToken(
  core: Core,
  input: z.output<typeof tokenSchema>,
  by: string,
): TokenInfo & { token: string } {
  const { name, tenant, expiresAt } = input;
  requireFuture("expiresAt", expiresAt);
  if (stored.values(core).some((each) => each.name.toLowerCase() === name.toLowerCase())) {
    throw invalid([{ field: "name", message: "Another token has this name. Delete it, or choose another." }], 409);
  }
  const member = tenant === undefined ? undefined : memberNamed(core, tenant);
  if (tenant !== undefined && (!member || member.deletedBy)) {
    throw invalid([unknownValue("tenant", tenant, memberNames(core), "Create the tenant first.")]);
  }
  const token = randomId("cga", 32);
  const info = { id: randomId("tok"), ...input, createdAt: isoTime(Date.now()) };
  changeFleet(core, { action: "token.create", by, details: { id: info.id, ...input } }, () =>
    stored.put(core, [sha256(token)], info, expiresAt === undefined ? undefined : Date.parse(expiresAt)),
  );
  return { ...info, token };
}

export function listTokens(core: Core): TokenInfo[] {
  return stored.values(core).toSorted((a, b) => (a.name < b.name ? -1 : 1));
}

export function deleteToken(core: Core, idOrName: string, by: string): { revision: number } {
  const found = [...stored.entries(core)].find(([, { id, name }]) => id === idOrName || name === idOrName);
  if (!found) throw new Problem(404, "There is no such token. List the tokens to find its name.");
  const [key, { id, name, role, tenant }] = found;
  return changeFleet(core, { action: "token.delete", by, details: { id, name, role, tenant } }, (revision) => {
    stored.delete(core, key);
    return { revision };
  });
}

/** Within the deletion of a tenant, so that none of its tokens works for a later tenant of that name. */
export function deleteTokensOf(core: Core, tenant: string): void {
  for (const [key] of [...stored.entries(core)].filter(([, info]) => info.tenant === tenant)) stored.delete(core, key);
}

export function tokenHolder(core: Core, digest: string): Operator | undefined {
  const info = stored.get(core, [digest]);
  if (!info) return undefined;
  fence(core);
  return { name: info.name, role: info.role, tenant: info.tenant };
}
