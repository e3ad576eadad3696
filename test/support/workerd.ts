import { AsyncLocalStorage } from "node:async_hooks";
import type { ChildProcess } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";

const spawned = new AsyncLocalStorage<ChildProcess[]>();
subscribe("child_process", (message) => spawned.getStore()?.push((message as { process: ChildProcess }).process));

/** Runs `start` and also returns the workerd that it spawned, which miniflare does not expose. */
export async function withWorkerd<T>(start: () => Promise<T>): Promise<[T, ChildProcess]> {
  const children: ChildProcess[] = [];
  const started = await spawned.run(children, start);
  return [started, children.findLast((child) => child.spawnargs.includes("serve"))!];
}
