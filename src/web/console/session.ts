import type { Context } from "hono";
import { operatorOf } from "../../api/operator.ts";
import type { Operator } from "../../api/route.ts";
import type { Env } from "../../env.ts";
import { seal, unseal } from "../../identity/seal.ts";
import { clearCookie, readCookie, writeCookie } from "../../login/cookies.ts";
import { PAGE_TIMES } from "../../policy/page-limits.ts";

export type ConsoleContext = Context<{ Bindings: Env }>;

const PURPOSE = ["console-session"];

/** Browsers share cookies between ports, and each local gateway has a token of its own. */
function cookieName(c: ConsoleContext): string {
  return `callgate-console${new URL(c.req.url).port}`;
}

/** The session is the sealed token, so it has that token's role, and ends the moment that the token does. */
export function openConsoleSession(c: ConsoleContext, token: string): void {
  const life = PAGE_TIMES.consoleSession;
  writeCookie(c, cookieName(c), seal(c.env, PURPOSE, { token, expiresAt: Date.now() + life }), life);
}

export function closeConsoleSession(c: ConsoleContext): void {
  clearCookie(c, cookieName(c));
}

export async function consoleOperator(c: ConsoleContext): Promise<Operator | undefined> {
  const session = unseal<{ token: string; expiresAt: number }>(c.env, PURPOSE, readCookie(c, cookieName(c)) ?? "");
  return session && session.expiresAt > Date.now() ? operatorOf(c.env, session.token) : undefined;
}
