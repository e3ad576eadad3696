import { setTimeout as pause } from "node:timers/promises";
import { acceptedContent, inputRequired, type McpServer } from "@modelcontextprotocol/server";
import { declaresTasksExtension, InMemoryTaskStore, TasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import { z } from "zod";
import { onStop } from "../support/cleanup.ts";
import { say, tool } from "./content.ts";
import { ask, askName } from "./input.ts";

export function createTasks() {
  const store = new InMemoryTaskStore();
  const extension = new TasksExtension(store, { defaultPollIntervalMs: 100 });

  async function start(context, work) {
    const task = await extension.create(context);
    const handle = store.handle(task.taskId);
    void work(handle).then(
      (result) => handle.complete(result),
      (error) => handle.signal.aborted || handle.fail({ code: -32603, message: error.message }),
    );
    return task;
  }

  const askAll = (requests) => (context) =>
    start(context, async (handle) => say(JSON.stringify(await handle.requireInput(requests))));

  function addTo(server: McpServer) {
    const greeting = z.object({ name: z.string().default("World") });
    server.registerTool("greet", { description: "Answers at once", inputSchema: greeting }, ({ name }) =>
      say(`Hello, ${name}!`),
    );
    const computation = z.object({ seconds: z.number().default(0) });
    server.registerTool(
      "slow_compute",
      { description: "Takes its time", inputSchema: computation },
      ({ seconds }, context) => {
        const work = ({ signal }) => pause(seconds * 1000, say("Computed."), { signal, ref: false });
        return declaresTasksExtension(context) ? start(context, work) : work(context.mcpReq);
      },
    );
    tool(server, "failing_job", (context) =>
      start(context, () => pause(200, { ...say("The job failed."), isError: true })),
    );
    tool(server, "protocol_error_job", (context) =>
      start(context, () => Promise.reject(new Error("The job crashed."))),
    );
    tool(server, "confirm_delete", askAll({ confirm: ask("Delete it?", "confirm", "boolean") }));
    tool(server, "multi_input", askAll({ ...askName, confirm: ask("Go on?", "confirm", "boolean") }));
    tool(server, "test_tool_with_task", (context) => {
      const name = acceptedContent(context.mcpReq.inputResponses, "user_name")?.name;
      if (typeof name !== "string") return inputRequired({ inputRequests: askName });
      return start(context, () => pause(50, say(`Hello, ${name}!`)));
    });
  }

  onStop(() => store.close());
  return { extension, addTo };
}
