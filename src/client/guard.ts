import type { Denial, RefusalCode } from "../policy/refusals.ts";
import { backoffMs, pause } from "./backoff.ts";
import { messageForUser, readRefusal, type Refused } from "./refusal.ts";
import { sendCall, type CallOptions, type CallParams, type ListedTool, type ToolClient } from "./sdk.ts";
import { followTools, ignore, type ToolList } from "./tool-list.ts";

export type GuardOptions<Tool> = {
  /** The most times that one call is sent. Default 4. */
  maxAttempts?: number;
  /** No retry starts later than this after the first attempt did. Default 30,000. */
  budgetMs?: number;
  /** The first wait, which doubles each time. Default 500. */
  firstDelayMs?: number;
  /** Gets the first list, and each one after it. */
  onTools?: (tools: Tool[]) => void;
};

type Answer<Result> = { refused: false; result: Result } | ({ refused: true } & Refused);

/** `result` is always fit to give to the model. A tool's own error is not a refusal. */
export type CallOutcome<Result> = Answer<Result> & { attempts: number };

export type GuardedClient<Tool, Result> = ToolList<Tool> & {
  callTool(this: void, params: CallParams, options?: CallOptions): Promise<CallOutcome<Result>>;
};

/** Refusals which show that the harness's list is out of date. */
const STALE: ReadonlySet<RefusalCode> = new Set(["revoked", "unknown_tool", "tool_changed"]);

async function attempt<Result>(
  client: ToolClient<ListedTool, Result>,
  params: CallParams,
  options: CallOptions,
): Promise<Answer<Result>> {
  try {
    const result = await sendCall(client, params, options);
    const refusal = readRefusal(result, params.name);
    return refusal ? { refused: true, ...refusal } : { refused: false, result };
  } catch (error) {
    const refusal = readRefusal(error, params.name);
    // Without a refusal, nothing says that the call did not run, so it is not sent again.
    if (!refusal) throw error;
    return { refused: true, ...refusal };
  }
}

async function mayRetry(list: ToolList<ListedTool>, { retry, reached }: Denial, name: string): Promise<boolean> {
  if (retry !== "backoff" && retry !== "if_idempotent") return false;
  if (reached === "no") return true;
  const tools = await list.tools().catch(ignore);
  const hints = tools?.find((tool) => tool.name === name)?.annotations;
  return hints?.readOnlyHint === true || hints?.idempotentHint === true;
}

/** Wraps a connected client of either SDK line, so that calls are retried only where that is safe and can help. */
export async function guardClient<Tool extends ListedTool, Result>(
  client: ToolClient<Tool, Result>,
  { maxAttempts = 4, budgetMs = 30_000, firstDelayMs = 500, onTools }: GuardOptions<Tool> = {},
): Promise<GuardedClient<Tool, Result>> {
  for (const [name, value] of Object.entries({ maxAttempts, budgetMs, firstDelayMs })) {
    if (!Number.isFinite(value) || value < 0) throw new RangeError(`${name} must be a finite number, 0 or more`);
  }
  const list = await followTools(client, onTools);

  async function callTool(params: CallParams, options: CallOptions = {}): Promise<CallOutcome<Result>> {
    const deadline = performance.now() + budgetMs;
    let reached: Denial["reached"] = "no";
    for (let attempts = 1; ; attempts++) {
      const answer = await attempt(client, params, options);
      if (!answer.refused) return { ...answer, attempts };
      // A later attempt that reached nothing does not undo an earlier one that may have.
      if (answer.denial.reached !== "no") reached = "maybe";
      const denial = { ...answer.denial, reached };
      if (STALE.has(denial.code)) await list.refresh().catch(ignore);

      const wait = (denial.retryAfterMs ?? 0) + backoffMs(firstDelayMs, attempts);
      const again = attempts < maxAttempts && (await mayRetry(list, denial, params.name));
      if (!again || performance.now() + wait > deadline) {
        return { ...answer, denial, userMessage: messageForUser(denial, params.name), attempts };
      }
      await pause(wait, options.signal);
    }
  }

  return { ...list, callTool };
}
