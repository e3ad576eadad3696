import { createHash } from "node:crypto";
import * as z from "zod";
import { fetchDocument } from "../identity/provider.ts";
import { textField } from "../policy/fields.ts";
import { FIELD_LIMITS, IDENTITY_LIMITS } from "../policy/limits.ts";
import { parseInput, Problem } from "../policy/problem.ts";
import { isLoopback } from "../policy/url-guard.ts";

export interface Client {
  id: string;
  /** What it calls itself. Nobody vouches for it. */
  name: string;
  /** The host that publishes its metadata, which is all that is known for sure. A registered client has none. */
  publisher?: string;
}

/** Characters of a name in a registered client's id, once it is percent-encoded. */
const NAME_LENGTH = 120;
const REGISTERED = /^((?:[\w-]|%[\dA-F]{2})+)((?:\.[\w-]{16})+)$/;
const BROWSER_SCHEMES = /^(about|blob|data|file|filesystem|ftp|intent|javascript|mailto|vbscript|view-source|wss?):$/;

/** https, http on the person's own machine, or an application's own scheme (RFC 8252). */
function isRedirectUri(text: string): boolean {
  const url = URL.parse(text);
  if (!url || text.includes("#") || url.username || url.password) return false;
  return url.protocol === "http:" ? isLoopback(url.hostname) : !BROWSER_SCHEMES.test(url.protocol);
}

const redirectField = z
  .string()
  .max(FIELD_LIMITS.urlLength)
  .refine(isRedirectUri, "Use https, http on a loopback address, or an app's own scheme, without a fragment.");

const registrationSchema = z.object({
  client_name: z.string().optional(),
  redirect_uris: z.array(redirectField).min(1).max(IDENTITY_LIMITS.redirectUris),
});

const documentSchema = z.object({
  client_id: z.string(),
  client_name: z.string().optional(),
  redirect_uris: z.array(z.string()),
  token_endpoint_auth_method: z.string().default("none"),
  token_endpoint_auth_methods_supported: z.array(z.string()).default([]),
});

/** A short stand-in for a redirect URI. A program on loopback takes whichever port is free, so that is left out. */
function markOf(uri: string): string {
  const url = URL.parse(uri);
  const isOwnMachine = url?.protocol === "http:" && isLoopback(url.hostname);
  if (isOwnMachine) url.port = "";
  return createHash("sha256")
    .update(url?.href ?? uri)
    .digest("base64url")
    .slice(0, 16);
}

function encodeName(name: string): string {
  let encoded = "";
  for (const character of name.toWellFormed().trim()) {
    const next = /[!'()*._~]/.test(character)
      ? `%${character.charCodeAt(0).toString(16).toUpperCase()}`
      : encodeURIComponent(character).replace("%20", "_");
    if (encoded.length + next.length > NAME_LENGTH) break;
    encoded += next;
  }
  return encoded || "Unnamed_client";
}

function decodeName(encoded: string): string {
  return new URLSearchParams(`name=${encoded.replaceAll("_", "+")}`).get("name") ?? "";
}

/**
 * RFC 7591, with nothing stored: the id holds the name and a hash of each redirect URI, as in `Claude.3q2-7wEjRWeJq83v`.
 * Anybody may register anything, so it needs no signature. Every copy of a program gets one id, to revoke them by.
 */
export function register(input: unknown): Record<string, unknown> {
  const { client_name: name = "", redirect_uris: uris } = parseInput(registrationSchema, input);
  const encoded = encodeName(name);
  return {
    client_id: [encoded, ...new Set(uris.map(markOf).toSorted())].join("."),
    client_name: decodeName(encoded),
    redirect_uris: uris,
    token_endpoint_auth_method: "none",
    grant_types: ["authorization_code", "refresh_token"],
    response_types: ["code"],
  };
}

async function published(id: string, local: boolean): Promise<{ client: Client; marks: string[] }> {
  const url = URL.parse(id);
  if (url?.href !== id || url.pathname === "/" || id.includes("#")) {
    throw new Problem(400, "The client_id is neither a registered one nor the URL of a client metadata document.");
  }
  const document = parseInput(documentSchema, await fetchDocument(id, local, IDENTITY_LIMITS.clientBytes));
  if (document.client_id !== id) throw new Problem(400, "The client's metadata document names another client_id.");
  if (![document.token_endpoint_auth_method, ...document.token_endpoint_auth_methods_supported].includes("none")) {
    throw new Problem(400, 'The client must offer the token_endpoint_auth_method "none".');
  }
  const name = decodeName(encodeName(document.client_name ?? url.host));
  return { client: { id, name, publisher: url.host }, marks: document.redirect_uris.map(markOf) };
}

/** The client behind an id, provided that the redirect URI is its own. */
export async function findClient(id: string, redirectUri: string, local: boolean): Promise<Client> {
  if (!textField.safeParse(id).success) throw new Problem(400, "Give a client_id of up to 512 characters.");
  const [, name, hashes] = REGISTERED.exec(id) ?? [];
  const { client, marks } =
    name && hashes ? { client: { id, name: decodeName(name) }, marks: hashes.split(".") } : await published(id, local);
  if (redirectField.safeParse(redirectUri).success && marks.includes(markOf(redirectUri))) return client;
  throw new Problem(400, "The redirect_uri is missing, or is not one of this client's.");
}
