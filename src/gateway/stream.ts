import type { Visit } from "./context.ts";
import type { OwnMethod } from "./own-methods.ts";

/** The older era's GET stream. */
export async function openStream({ authority, view }: Visit): Promise<Response> {
  await authority.checkCredential(view.credential);
  return new Response(null, { status: 405, headers: { allow: "POST, DELETE" } });
}

export const LEGACY_STREAM_METHODS = new Map<string, OwnMethod>();
export const MODERN_STREAM_METHODS = new Map<string, OwnMethod>();
