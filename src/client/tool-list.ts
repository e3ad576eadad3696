import { backoffMs, pause } from "./backoff.ts";
import type { ListedTool, Subscription, ToolClient } from "./sdk.ts";

export type ToolList<Tool> = {
  /** The tools as of the last known change. */
  tools(this: void): Promise<Tool[]>;
  /** Lists again. Only a harness with a `list_changed` handler of its own needs to call it. */
  refresh(this: void): Promise<Tool[]>;
  /** Stops following changes. The client stays connected. */
  close(this: void): Promise<void>;
};

const FIRST_RECONNECT_MS = 500;

async function listAll<Tool extends ListedTool>(client: ToolClient<Tool, unknown>): Promise<Tool[]> {
  let page = await client.listTools();
  let tools = page.tools;
  while (page.nextCursor) {
    page = await client.listTools({ cursor: page.nextCursor });
    tools = tools.concat(page.tools);
  }
  return tools;
}

/** A failed background listing needs no report: the next `tools()` lists again, and throws if that fails. */
export function ignore(): undefined {
  return undefined;
}

export async function followTools<Tool extends ListedTool>(
  client: ToolClient<Tool, unknown>,
  onTools?: (tools: Tool[]) => void,
): Promise<ToolList<Tool>> {
  const stop = new AbortController();
  let latest: Promise<Tool[]> = Promise.resolve([]);
  let queued = false;
  let subscription: Subscription | undefined;

  // A listing under way may predate the change, so one more follows it. All who ask meanwhile share that one.
  function refresh(): Promise<Tool[]> {
    if (queued) return latest;
    queued = true;
    latest = latest.catch(ignore).then(async () => {
      queued = false;
      const tools = await listAll(client);
      if (!stop.signal.aborted) onTools?.(tools);
      return tools;
    });
    return latest;
  }

  // Calls work without a stream, so failing to open one is no error.
  async function listen(): Promise<Subscription | undefined> {
    return client.listen?.({ toolsListChanged: true }).catch(ignore);
  }

  // The SDK does not reopen a 2026-07-28 stream, and every deploy of the gateway ends one.
  async function keepListening(): Promise<void> {
    for (let failures = 1; ; failures = subscription ? 1 : failures + 1) {
      await subscription?.closed;
      if (!client.transport) return;
      await pause(backoffMs(FIRST_RECONNECT_MS, failures), stop.signal);
      subscription = await listen();
      if (stop.signal.aborted) return subscription?.close();
      if (subscription) await refresh().catch(ignore);
    }
  }

  // The fallback, so that a handler that the harness has set is never replaced.
  const previous = client.fallbackNotificationHandler;
  client.fallbackNotificationHandler = async (notification: { method: string }): Promise<void> => {
    if (notification.method === "notifications/tools/list_changed" && !stop.signal.aborted) refresh().catch(ignore);
    await previous?.(notification);
  };

  async function close(): Promise<void> {
    stop.abort();
    await subscription?.close();
  }

  try {
    // Listening comes first, so that no change falls between the list and the stream.
    if (client.getProtocolEra?.() === "modern") {
      subscription = await listen();
      keepListening().catch(ignore);
    }
    await refresh();
  } catch (error) {
    await close();
    throw error;
  }
  return { tools: (): Promise<Tool[]> => latest.catch(refresh), refresh, close };
}
