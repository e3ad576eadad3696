// The agents and the upstreams of the soak. Each call carries its number, by which the three logs are compared.
import { setTimeout as sleep } from "node:timers/promises";
import { createDice } from "../sim/world.ts";
import { type Agent, startUpstream, tool } from "../support/index.ts";
import type { UpstreamOptions } from "../support/upstream.ts";

export type Call = {
  user: string;
  /** How many times an upstream began it. */
  runs: number;
  began: number;
  ended?: number;
  /** "ok", a refusal's code, or "broken" if the connection to the gateway was. */
  outcome?: string;
  denial?: { reached: string; revision?: number };
};

export const dice = createDice(1);
export const calls: Call[] = [];

export const numberIn = (traceparent: string) => Number(traceparent.slice(3, 35)) - 1;
const traceparentOf = (number: number) => `00-${String(number + 1).padStart(32, "0")}-${"1".repeat(16)}-01`;

const JSON_TYPE = { "content-type": "application/json" };
const MISBEHAVIOUR = [
  (response) => response.destroy(),
  (response) => response.writeHead(500).end(),
  (response) => response.writeHead(200, JSON_TYPE).end("<html>"),
  (response) => response.writeHead(200, { "content-type": "text/event-stream" }).end('data: {"jsonrpc":'),
  // Silence, until the gateway gives up.
  () => {},
];

/** A server that fails one call in twenty, after it has begun it. */
export async function startUnreliableUpstream(options: UpstreamOptions) {
  async function run({ takes, resultBytes }) {
    await sleep(takes);
    return "r".repeat(resultBytes);
  }
  const upstream = await startUpstream({ ...options, tools: [tool("work", { run })] });
  upstream.intercept("tools/call", ({ params, headers }, response) => {
    upstream.requests.length = 0;
    if (options.stateful && !upstream.sessions.has(String(headers["mcp-session-id"]))) return false;
    if (dice.chance(0.01)) return response.writeHead(429).end();
    calls[numberIn(params._meta.traceparent)].runs++;
    return dice.chance(0.05) ? dice.pick(MISBEHAVIOUR)(response) : false;
  });
  return upstream;
}

export async function makeCall(user: string, agent: Agent, server: string) {
  const call: Call = { user, runs: 0, began: performance.now() };
  const meta = { traceparent: traceparentOf(calls.push(call) - 1) };
  const args = {
    takes: dice.upTo(dice.pick([0, 0, 50, 2000])),
    resultBytes: dice.chance(0.005) ? 1_000_000 : 200,
    padding: "a".repeat(dice.chance(0.01) ? 200_000 : 50),
  };
  const answer = await agent.call(`${server}__work`, args, { meta }).catch(() => undefined);
  call.ended = performance.now();
  call.denial = answer?.denial;
  const isBroken = !answer || (answer.broken !== undefined && !answer.result);
  call.outcome = isBroken ? "broken" : (answer.denial?.code ?? (answer.result ? "ok" : `HTTP ${answer.status}`));
}
