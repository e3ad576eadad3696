import { setTimeout as delay } from "node:timers/promises";
import type { Env } from "../../env.ts";
import { TENANT_NAME } from "../../policy/fields.ts";
import { TIMES } from "../../policy/limits.ts";
import { Problem } from "../../policy/problem.ts";
import { within } from "../../tenant/core.ts";
import { NO_TENANT } from "../../tenant/remote.ts";
import { type Applied, type Hello, type Notice, PING, PONG } from "../../tenant/streams/wire.ts";

const FIRST_RETRY_MS = 100;

/** Waits longer after each failure, and not as long as everyone else who failed together. Ends early on `signal`. */
export async function backOff(failures: number, longestMs: number, signal: AbortSignal): Promise<void> {
  const wait = Math.min(FIRST_RETRY_MS * 2 ** failures, longestMs) * (0.5 + Math.random() / 2);
  await delay(wait, undefined, { signal }).catch(() => undefined);
}

/** One connection to the tenant's object. */
export interface Socket {
  /** The object's answer to the hello. */
  first: Notice;
  /** Starts passing on notices, from the first. It resolves when the connection is lost. */
  follow(onNotice: (notice: Notice) => void): Promise<void>;
  send(message: Applied): void;
  /**
   * True once every notice that the object had sent by now has been passed on, since the answer to a ping
   * queues behind them. False if the connection is lost, which an unanswered ping proves.
   */
  isCaughtUp(): Promise<boolean>;
  close(): void;
}

/** Undefined if the object cannot be reached. */
export async function connectSocket(env: Env, tenant: string, hello: Hello): Promise<Socket | undefined> {
  const upgrade = { headers: { upgrade: "websocket" } };
  if (!TENANT_NAME.test(tenant)) throw new Problem(404, NO_TENANT);
  const reaching = Promise.try(() => env.TENANT.getByName(tenant).fetch("https://tenant/stream", upgrade));
  const socket = (await within(TIMES.authority, reaching).catch(() => undefined))?.webSocket;
  if (!socket) return undefined;

  const greeted = Promise.withResolvers<Notice | undefined>();
  const lost = Promise.withResolvers<void>();
  const pings: ((answered: boolean) => void)[] = [];
  const early: Notice[] = [];
  let listener = (notice: Notice): void => void early.push(notice);
  let isOpen = true;

  const close = (): void => {
    if (!isOpen) return;
    isOpen = false;
    if (socket.readyState !== WebSocket.CLOSED) socket.close(1000);
    for (const ping of pings.splice(0)) ping(false);
    greeted.resolve(undefined);
    lost.resolve();
  };
  const write = (text: string): void => {
    if (socket.readyState === WebSocket.OPEN) socket.send(text);
  };

  socket.accept();
  socket.addEventListener("close", close);
  socket.addEventListener("error", close);
  socket.addEventListener("message", ({ data }) => {
    if (!isOpen) return;
    if (data === PONG) return pings.shift()?.(true);
    const notice = JSON.parse(data as string) as Notice;
    greeted.resolve(notice);
    listener(notice);
  });
  write(JSON.stringify(hello));
  const first = await within(TIMES.authority, greeted.promise);
  if (!first) {
    close();
    return undefined;
  }

  return {
    first,
    follow(onNotice: (notice: Notice) => void): Promise<void> {
      listener = onNotice;
      for (const notice of early.splice(0)) onNotice(notice);
      return lost.promise;
    },
    send: (message) => write(JSON.stringify(message)),
    async isCaughtUp(): Promise<boolean> {
      if (!isOpen) return false;
      const answered = new Promise<boolean>((resolve) => pings.push(resolve));
      write(PING);
      if (await within(TIMES.authority, answered)) return true;
      close();
      return false;
    },
    close,
  };
}
