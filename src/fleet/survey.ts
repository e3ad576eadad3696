// A Worker's side of going through the fleet. Each step is one request to the Fleet object.

import type { Env } from "../env.ts";
import { FLEET_LIMITS, FLEET_TIMES } from "../policy/limits.ts";
import type { ProblemData } from "../policy/problem.ts";
import type { TenantRemote } from "../tenant/remote.ts";
import type { Progress, Topic } from "./jobs.ts";
import { fleetOf } from "./remote.ts";
import type { Question } from "./roster.ts";

export interface SurveyOptions extends Partial<Pick<Question, "template" | "except" | "limit" | "deadlineMs">> {
  /** Asked after each page. */
  isDone?: () => boolean;
  /** Takes the answer of a tenant that refuses the operation. */
  onRefusal?: (tenant: string, problem: ProblemData) => void;
}

/** Runs an operation on every tenant. `unasked` counts those that gave no answer or were not reached in time. */
export async function survey<Name extends keyof TenantRemote>(
  env: Env,
  operation: Name,
  args: Parameters<TenantRemote[Name]>,
  onAnswer: (tenant: string, answer: Awaited<ReturnType<TenantRemote[Name]>>) => void,
  { isDone, onRefusal, ...options }: SurveyOptions = {},
): Promise<{ asked: number; unasked: number }> {
  const question = { operation, args, limit: FLEET_LIMITS.tenantsPerStep, deadlineMs: FLEET_TIMES.answer, ...options };
  const until = Date.now() + FLEET_TIMES.request;
  let asked = 0;
  let cursor: string | undefined;
  for (;;) {
    const { answers, total, next } = await fleetOf(env).askTenants({ ...question, cursor });
    for (const [tenant, answer] of answers) {
      if ("value" in answer) onAnswer(tenant, answer.value as Awaited<ReturnType<TenantRemote[Name]>>);
      else if (answer.problem.status >= 500) continue;
      else if (answer.problem.status !== 404) onRefusal?.(tenant, answer.problem);
      asked++;
    }
    if (next === null || isDone?.() || Date.now() > until) return { asked, unasked: Math.max(0, total - asked) };
    cursor = next;
  }
}

/** Moves a stored change on until every tenant has been tried once. The alarm goes on with those that are left. */
export async function deliver(env: Env, topic: Topic): Promise<Progress> {
  const until = Date.now() + FLEET_TIMES.request;
  for (;;) {
    const { more, ...progress } = await fleetOf(env).advance(topic);
    if (!more || Date.now() > until) return progress;
  }
}
