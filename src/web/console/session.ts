import type { Context } from "hono";
import { operatorOf } from "../../api/operator.ts";
import type { Operator } from "../../api/route.ts";
import type { Env } from "../../env.ts";
import { fleetOf } from "../../fleet/remote.ts";
import { randomId, seal, unseal } from "../../identity/seal.ts";
import { clearCookie, readCookie, writeCookie } from "../../login/cookies.ts";
import { PAGE_TIMES, TIMES } from "../../policy/limits.ts";

export type ConsoleContext = Context<{ Bindings: Env }>;

/** It is sealed into the cookie, so it has its token's role, and ends the moment that the token does. */
interface Session {
  id: string;
  token: string;
  expiresAt: number;
}

const PURPOSE = ["console-session"];

/** Browsers share cookies between ports, and each local gateway has a token of its own. */
function cookieName(c: ConsoleContext): string {
  return `callgate-console${new URL(c.req.url).port}`;
}

function sessionOf(c: ConsoleContext): Session | undefined {
  const session = unseal<Session>(c.env, PURPOSE, readCookie(c, cookieName(c)) ?? "");
  return session && session.expiresAt > Date.now() ? session : undefined;
}

/** Ends the browser's session for every copy of its cookie. */
async function endSession(c: ConsoleContext): Promise<void> {
  const session = sessionOf(c);
  if (session) await fleetOf(c.env, TIMES.authority).closeConsoleSession(session.id, session.expiresAt);
}

/** The session that it replaces is ended, since nobody could sign out of that one later. */
export async function openConsoleSession(c: ConsoleContext, token: string): Promise<void> {
  await endSession(c);
  const life = PAGE_TIMES.consoleSession;
  const session: Session = { id: randomId("ses"), token, expiresAt: Date.now() + life };
  writeCookie(c, cookieName(c), seal(c.env, PURPOSE, session), life);
}

export async function closeConsoleSession(c: ConsoleContext): Promise<void> {
  await endSession(c);
  clearCookie(c, cookieName(c));
}

export async function consoleOperator(c: ConsoleContext): Promise<Operator | undefined> {
  const session = sessionOf(c);
  if (!session) return undefined;
  const [isClosed, operator] = await Promise.all([
    fleetOf(c.env, TIMES.authority).isConsoleSessionClosed(session.id),
    operatorOf(c.env, session.token),
  ]);
  return isClosed ? undefined : operator;
}
