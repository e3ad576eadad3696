import { fingerprint } from "../../policy/digest.ts";
import type { Core } from "../core.ts";

/** Says whom a link is for without saying who that is. */
export function addressee(core: Core, user: string): string {
  return fingerprint(["connect", core.meta.id, user]).slice(0, 16);
}

/** The link that an agent is given. It holds no authority: whoever opens it must be signed in as that user. */
export function connectPath(
  core: Core,
  user: string,
  { server, version }: { server: string; version?: string },
): string {
  const query = new URLSearchParams({ for: addressee(core, user) });
  if (version !== undefined && core.state.servers.get(server)?.endpoints.size !== 1) query.set("version", version);
  return `/t/${core.meta.name}/me/connections/${server}/connect?${query.toString()}`;
}
