import { readText } from "../api/invoke.ts";
import { Problem } from "../policy/problem.ts";

/** A form's fields, trimmed. One that was left blank is absent. */
export type Form = Record<string, string | undefined>;

/**
 * The defence against forged requests, for whatever a cookie authorises. No page can set either
 * header. A sibling subdomain or port, which SameSite cookies let through, is refused too.
 */
export function requireSameOrigin(request: Request): void {
  const site = request.headers.get("sec-fetch-site");
  if (site === null ? request.headers.get("origin") === new URL(request.url).origin : site === "same-origin") return;
  throw new Problem(403, "This request came from another site, so nothing was done. Open the page and try from there.");
}

/** Marks names that a page supplied and nobody typed. White space around them is part of them. */
export const EXACT = "exact";

export function fieldsOf(params: URLSearchParams): Form {
  const isExact = params.has(EXACT);
  const fields = [...params].map(([name, value]): [string, string] => [name, isExact ? value : value.trim()]);
  return Object.fromEntries(fields.filter(([, value]) => value !== ""));
}

/** The only way to a posted form's fields, so that the check of its origin cannot be left out. */
export async function readForm(request: Request): Promise<Form> {
  requireSameOrigin(request);
  return fieldsOf(new URLSearchParams(await readText(request)));
}
