import { isoTime } from "../policy/fields.ts";
import { PAGE_TIMES } from "../policy/page-limits.ts";
import { type Core, ringBy } from "../tenant/core.ts";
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

export const consoleLinkOperations = { keepConsoleLink, takeConsoleLink };
