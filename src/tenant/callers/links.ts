import { randomId } from "../../identity/seal.ts";
import { sha256 } from "../../policy/digest.ts";
import { isoTime } from "../../policy/fields.ts";
import { CONNECTION_TIMES } from "../../policy/limits.ts";
import { endpointFor, personAs, requireNoBan } from "../connections/rules.ts";
import type { Core } from "../core.ts";
import { record } from "../record/journal.ts";
import { requireServer } from "../state.ts";
import { table } from "../store.ts";
import { isOutdated } from "./people.ts";

/** An operator's word for who holds it. Without a server, it only opens the user's page. */
export interface Link {
  user: string;
  groups?: string[];
  server?: string;
  version?: string;
  returnTo?: string;
}

/** By the hash of the token. */
const links = table<Link & { issuedAt: number }>("link");

export function createLink(core: Core, link: Link, by: string): { path: string; expiresAt: string } {
  const { user, groups, server, version } = link;
  if (server !== undefined) {
    const person = personAs(core, user, groups);
    requireNoBan(core, person, endpointFor(person, requireServer(core, server), version));
  }
  const token = randomId("cgl", 32);
  const issuedAt = Date.now();
  const expiresAt = issuedAt + CONNECTION_TIMES.link;
  links.put(core, [sha256(token)], { ...link, issuedAt }, expiresAt);
  record(core, { action: "link.create", by, user, server });
  // In the query, which logs leave out.
  return { path: `/t/${core.meta.name}/me/open?link=${token}`, expiresAt: isoTime(expiresAt) };
}

/** Finding and spending are one turn, so of two who open a link together only one gets it. */
export function spendLink(core: Core, token: string): (Link & { email?: string }) | undefined {
  const link = links.get(core, [sha256(token)]);
  if (!link) return undefined;
  links.delete(core, [sha256(token)]);
  const person = personAs(core, link.user, link.groups);
  // The session that it opens would be a new one, and so out of the reach of `issuedBefore`.
  return isOutdated(core, { ...person, issuedAt: link.issuedAt }) ? undefined : { ...link, email: person.email };
}
