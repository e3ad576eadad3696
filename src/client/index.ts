export type { Denial, RefusalCode, Retry } from "../policy/refusals.ts";
export { adminClient, AdminError } from "./admin.ts";
export type { AdminClient, AdminInput, AdminOptions, AdminPreview, AdminResult } from "./admin.ts";
export { guardClient, type CallOutcome, type GuardedClient, type GuardOptions } from "./guard.ts";
export { readRefusal, type Refused } from "./refusal.ts";
export type { CallOptions, CallParams, ListedTool, ToolClient } from "./sdk.ts";
