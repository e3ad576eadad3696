import type { Context } from "hono";
import { getCookie, setCookie } from "hono/cookie";
import { isLoopback } from "../policy/url-guard.ts";

/** The `__Host-` prefix stops a neighbour under the same domain from planting a cookie. It needs https and path `/`. */
function prefixOf(c: Context): "host" | undefined {
  const { protocol, hostname } = new URL(c.req.url);
  return protocol === "http:" && isLoopback(hostname) ? undefined : "host";
}

export function readCookie(c: Context, name: string): string | undefined {
  return getCookie(c, name, prefixOf(c)) || undefined;
}

export function writeCookie(c: Context, name: string, value: string, lifeMs: number): void {
  setCookie(c, name, value, { prefix: prefixOf(c), path: "/", httpOnly: true, sameSite: "Lax", maxAge: lifeMs / 1000 });
}

export function clearCookie(c: Context, name: string): void {
  writeCookie(c, name, "", 0);
}
