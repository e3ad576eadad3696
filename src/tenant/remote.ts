import type { Env } from "../env.ts";
import { logError } from "../log.ts";
import { TENANT_NAME } from "../policy/fields.ts";
import { Problem, type ProblemData } from "../policy/problem.ts";
import { within } from "./core.ts";
import type { Operations } from "./operations.ts";

/** RPC keeps an error's message and drops its fields, so a `Problem` crosses as a value. */
export type Returned<T = unknown> = { value: T } | { problem: ProblemData };

/** An object's operations as a Worker calls them: without their first parameter, and asynchronous. */
export type Remote<Local> = {
  [Name in keyof Local]: Local[Name] extends (self: never, ...args: infer Args) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};

/** Longer than any operation waits by itself. The runtime does not give up on a slow object for us. */
const OPERATION_DEADLINE_MS = 60_000;

export const NO_TENANT = "There is no such tenant. PUT its config to create it.";

export async function returned<T>(work: () => T | Promise<T>): Promise<Returned<T>> {
  try {
    return { value: await work() };
  } catch (error) {
    if (error instanceof Problem)
      return { problem: { status: error.status, detail: error.message, errors: error.errors } };
    logError("operation.failed", error);
    return {
      problem: { status: 500, detail: "Something went wrong inside Callgate. Its log has the place.", errors: [] },
    };
  }
}

export async function unwrap<T>(
  call: () => Promise<Returned<T>>,
  deadlineMs: number = OPERATION_DEADLINE_MS,
): Promise<T> {
  const outcome = await within(deadlineMs, Promise.try(call)).catch(() => undefined);
  if (!outcome)
    throw new Problem(
      503,
      "The gateway's state cannot be reached. The request may or may not have been carried out; it is safe to repeat.",
    );
  if ("problem" in outcome) throw new Problem(outcome.problem.status, outcome.problem.detail, outcome.problem.errors);
  return outcome.value;
}

export function remote<Local>(
  run: (name: string, args: unknown[]) => Promise<Returned>,
  deadlineMs?: number,
): Remote<Local> {
  const get = (_: unknown, name: string): unknown =>
    name === "then" ? undefined : (...args: unknown[]): Promise<unknown> => unwrap(() => run(name, args), deadlineMs);
  return new Proxy({}, { get }) as Remote<Local>;
}

export type TenantRemote = Remote<Operations>;

/** Each operation gets a new stub, since one that has thrown may stay broken. */
export function tenantOf(env: Env, tenant: string, deadlineMs?: number): TenantRemote {
  return remote<Operations>(async (name, args) => {
    if (!TENANT_NAME.test(tenant)) return { problem: { status: 404, detail: NO_TENANT, errors: [] } };
    return (await env.TENANT.getByName(tenant).run(name, args)) as Returned;
  }, deadlineMs);
}
