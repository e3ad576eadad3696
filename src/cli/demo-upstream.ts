import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { localhostHostValidation, toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer, type CallToolResult } from "@modelcontextprotocol/server";
import * as z from "zod";
import { LOOPBACK } from "./runtime.ts";

export type DemoUpstream = { url: string; callsSeen: () => number };

/** Marks the demo's upstream in a config, whatever port it had when that was saved. */
export const DEMO_PATH = "/callgate-demo/mcp";

const SUBJECTS = ["The printer is on fire", "I cannot sign in", "My invoice is wrong"];

/** A small help desk on the official SDK, on a free port. It does not keep the process alive. */
export async function startDemoUpstream(): Promise<DemoUpstream> {
  const tickets = SUBJECTS.map((subject, index) => ({ id: index + 1, subject, status: "open" }));
  let callsSeen = 0;

  function answer(text: string, isError = false): CallToolResult {
    callsSeen++;
    return { content: [{ type: "text", text }], ...(isError && { isError }) };
  }

  function helpDesk(): McpServer {
    const desk = new McpServer({ name: "demo-desk", version: "1.0.0" });
    desk.registerTool("list_tickets", { description: "List the tickets.", annotations: { readOnlyHint: true } }, () =>
      answer(tickets.map(({ id, subject, status }) => `#${id} ${subject} (${status})`).join("\n")),
    );
    desk.registerTool(
      "close_ticket",
      { description: "Close a ticket.", inputSchema: z.object({ id: z.int() }), annotations: { idempotentHint: true } },
      ({ id }) => {
        const ticket = tickets.find((each) => each.id === id);
        if (ticket === undefined) return answer(`There is no ticket #${id}.`, true);
        ticket.status = "closed";
        return answer(`Closed #${id}: ${ticket.subject}`);
      },
    );
    return desk;
  }

  const handle = toNodeHandler(createMcpHandler(helpDesk));
  const hostIsLocal = localhostHostValidation();
  const server = createServer((request, response) => {
    if (hostIsLocal(request, response)) void handle(request, response);
  });
  await once(server.listen(0, LOOPBACK).unref(), "listening");
  const { port } = server.address() as AddressInfo;
  return { url: `http://${LOOPBACK}:${port}${DEMO_PATH}`, callsSeen: () => callsSeen };
}
