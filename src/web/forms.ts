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

export function fieldsOf(params: URLSearchParams): Form {
  const trimmed = [...params].map(([name, value]): [string, string] => [name, value.trim()]);
  return Object.fromEntries(trimmed.filter(([, value]) => value !== ""));
}

/** The only way to a posted form's fields, so that the check of its origin cannot be left out. */
export async function readForm(request: Request): Promise<Form> {
  requireSameOrigin(request);
  return fieldsOf(new URLSearchParams(await readText(request)));
}
