import { sha256 } from "./digest.ts";
import type { Server } from "./policy.ts";

export const EXPOSED_LENGTH = 64;
/** A name that has to change anyway is made this short, since clients add a prefix of their own. */
const SHORTENED_LENGTH = 48;
const SAFE = /^[A-Za-z0-9_-]+$/;
const HASHED = /-h([\da-f]{10})$/;

export type NamedKind = "tool" | "prompt";

export function nameHash(name: string): string {
  return sha256(name).slice(0, 10);
}

/** The hash at the end of a name that was made safe. */
export function hashIn(name: string): string | undefined {
  return HASHED.exec(name)?.[1];
}

/**
 * The name on the shared URL. It depends on no other tool, so it cannot move when the catalogue
 * changes. An upstream name that imitates a hashed one, or an alias, is hashed itself.
 */
export function exposedName(server: Server, kind: NamedKind, name: string): string {
  const prefix = `${server.name}__`;
  const alias = kind === "tool" ? server.aliases.get(name) : undefined;
  if (alias !== undefined) return prefix + alias;
  const isTaken = kind === "tool" && (server.aliased.get(name) ?? name) !== name;
  if (prefix.length + name.length <= EXPOSED_LENGTH && SAFE.test(name) && !HASHED.test(name) && !isTaken) {
    return prefix + name;
  }
  const suffix = `-h${nameHash(name)}`;
  return (prefix + name.replace(/[^A-Za-z0-9_-]+/g, "_")).slice(0, SHORTENED_LENGTH - suffix.length) + suffix;
}

export function splitExposed(exposed: string): { server: string; name: string } | undefined {
  const at = exposed.indexOf("__");
  return at > 0 ? { server: exposed.slice(0, at), name: exposed.slice(at + 2) } : undefined;
}

const SCHEME = /^[A-Za-z][A-Za-z0-9+.-]*:(\/\/)?/;
const WEB = /^https?:/i;
const WEB_MARK = /[#&]callgate=([\w-]+)$/;

/**
 * A resource URI or template as the shared URL shows it: the scheme stays and `server__` follows it.
 * A web address must stay fetchable, so it carries the server in its fragment.
 */
export function exposedUri(server: string, uri: string): string {
  if (WEB.test(uri)) return `${uri}${uri.includes("#") ? "&" : "#"}callgate=${server}`;
  const scheme = SCHEME.exec(uri)?.[0] ?? "";
  return `${scheme}${server}__${uri.slice(scheme.length)}`;
}

export function splitUri(exposed: string): { server: string; name: string } | undefined {
  if (WEB.test(exposed)) {
    const mark = WEB_MARK.exec(exposed);
    if (mark?.[1] !== undefined) return { server: mark[1], name: exposed.slice(0, mark.index) };
  }
  const scheme = SCHEME.exec(exposed)?.[0] ?? "";
  const split = splitExposed(exposed.slice(scheme.length));
  return split && { server: split.server, name: scheme + split.name };
}
