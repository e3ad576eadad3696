import type { Call } from "../../policy/call.ts";
import { decide } from "../../policy/decide.ts";
import { TIMES } from "../../policy/limits.ts";
import { ABILITIES } from "../../policy/protocol.ts";
import { request } from "../../upstream/peer.ts";
import { resolve } from "../callers/credentials.ts";
import { type Core, perTenant } from "../core.ts";
import type { Party } from "../record/journal.ts";
import { table } from "../store.ts";
import { callsOf } from "./running.ts";
import { peerOf } from "./sessions.ts";

/** Work that goes on at an upstream after the call that began it has been answered. Its handle is that call's id. */
export interface Task {
  party: Party;
  /** The call that began it, with what its conditions came to in place of its arguments. */
  call: Call;
  /** The upstream's own id for it. */
  taskId: string;
  createdAt: number;
  expiresAt: number;
}

const tasks = table<Task>("task");
/** The tasks that have not been seen to end, which a change may have to cancel. */
const unfinished = table<true>("unfinished-task");

const openOf = perTenant((core) => {
  const handles = Array.from(unfinished.entries(core), ([[handle = ""]]) => handle);
  return new Map(handles.map((handle) => [handle, tasks.get(core, [handle])]));
});

/** A handle works only for the party that it was given to. */
export function taskOf(core: Core, handle: string, holder: string): Task | undefined {
  const task = tasks.get(core, [handle]);
  return task?.party.credential.holder === holder ? task : undefined;
}

export function finishTask(core: Core, handle: string): void {
  if (openOf(core).delete(handle)) unfinished.delete(core, [handle]);
}

/** Takes over from a running call the task that its upstream has answered with. False if that call is not known. */
export async function openTask(
  core: Core,
  handle: string,
  taskId: string,
  ttlMs: number | undefined,
): Promise<boolean> {
  const running = callsOf(core).running.get(handle);
  if (!running) return false;
  const { party, call, admittedAt: createdAt, verdict } = running;
  // An upstream may lengthen a task's life later, so the handle is kept for at least the default.
  const expiresAt = Date.now() + Math.max(ttlMs ?? 0, TIMES.task);
  const task = {
    party,
    call: { ...call, args: undefined, facts: call.known ?? verdict?.facts ?? {} },
    taskId,
    createdAt,
    expiresAt,
  };
  openOf(core).set(handle, task);
  tasks.put(core, [handle], task, expiresAt);
  unfinished.put(core, [handle], true, expiresAt);
  // The change that cut this call came too early to know of its task.
  if (running.refusal) await Promise.all(taskCanceller(core)());
  return true;
}

/**
 * Called before a change is applied, while a task's upstream and credential are still known: the change may
 * remove both. The function that it returns asks each upstream to stop the tasks that are refused by then.
 */
export function taskCanceller(core: Core): () => Promise<unknown>[] {
  const now = Date.now();
  const open = [...openOf(core)].flatMap(([handle, task]) => {
    const endpoint = task && core.state.servers.get(task.call.server)?.endpoints.get(task.call.version ?? "");
    if (task && task.expiresAt > now) return [{ handle, task, peer: endpoint && peerOf(core, task, endpoint) }];
    finishTask(core, handle);
    return [];
  });
  return () =>
    open.flatMap(({ handle, task, peer }) => {
      const party = resolve(core, task.party.credential, task.createdAt);
      if (party && decide(core.state, party.caller, task.call, now).decision === "allowed") return [];
      finishTask(core, handle);
      const cancel = { method: "tasks/cancel", params: { taskId: task.taskId }, capabilities: ABILITIES.tasks };
      return peer
        ? [request(peer, { ...cancel, signal: AbortSignal.timeout(TIMES.acknowledge) }).catch(() => undefined)]
        : [];
    });
}
