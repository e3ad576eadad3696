// What the Fleet object keeps of signing in to the console and out of it.

import { isoTime } from "../policy/fields.ts";
import { PAGE_TIMES } from "../policy/limits.ts";
import { type Core, fence, ringBy } from "../tenant/core.ts";
import { table } from "../tenant/store.ts";

/** By the link's SHA-256. Each is sealed to the link itself, so what is stored opens nothing. */
const links = table<string>("console-link");

function keepConsoleLink(core: Core, digest: string, sealed: string): string {
  const expiresAt = Date.now() + PAGE_TIMES.consoleLink;
  links.put(core, [digest], sealed, expiresAt);
  ringBy(core, expiresAt);
  return isoTime(expiresAt);
}

function takeConsoleLink(core: Core, digest: string): string | undefined {
  const sealed = links.get(core, [digest]);
  if (sealed !== undefined) links.delete(core, [digest]);
  return sealed;
}

/** The ids of the sessions that were signed out of, each until its cookie would have run out anyway. */
const closed = table<true>("closed-console-session");

function closeConsoleSession(core: Core, id: string, expiresAt: number): void {
  closed.put(core, [id], true, expiresAt);
  ringBy(core, expiresAt);
}

function isConsoleSessionClosed(core: Core, id: string): boolean {
  fence(core);
  return closed.get(core, [id]) ?? false;
}

export const consoleLinkOperations = { keepConsoleLink, takeConsoleLink, closeConsoleSession, isConsoleSessionClosed };
