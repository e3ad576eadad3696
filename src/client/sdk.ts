// The parts of an MCP client that both lines of the official SDK have, so that neither is imported.

export type CallParams = { name: string; arguments?: Record<string, unknown>; _meta?: Record<string, unknown> };

/** Passed on to the SDK, with whatever else it takes, such as `timeout` and `onprogress`. */
export type CallOptions = { signal?: AbortSignal; [option: string]: unknown };

export type ListedTool = { name: string; annotations?: { readOnlyHint?: boolean; idempotentHint?: boolean } };

export type Subscription = { closed: Promise<unknown>; close(): Promise<void> };

export interface ToolClient<Tool extends ListedTool, Result> {
  readonly transport?: unknown;
  callTool(params: CallParams, second?: unknown, third?: unknown): Promise<Result>;
  listTools(params?: { cursor: string }): Promise<{ tools: Tool[]; nextCursor?: string }>;
  fallbackNotificationHandler?(this: void, notification: { method: string }): Promise<void>;
  /** 2.x only. */
  getProtocolEra?(): string | undefined;
  /** 2.x only. */
  listen?(filter: { toolsListChanged: boolean }): Promise<Subscription>;
}

export function sendCall<Result>(
  client: ToolClient<ListedTool, Result>,
  params: CallParams,
  options: CallOptions,
): Promise<Result> {
  // 1.x takes a result schema before the options.
  return client.getProtocolEra ? client.callTool(params, options) : client.callTool(params, undefined, options);
}
