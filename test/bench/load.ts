import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Agent } from "../support/agent.ts";
import { parseJson } from "../support/http.ts";
import { denialOf } from "../support/outcome.ts";
import { expectedText, SLOW_MS, type Tool } from "./upstream.ts";
import { bodyText, FILLER, LARGE, messageReader, writeMessage } from "./wire.ts";

/** One connection, which makes its next call as soon as the last is answered. */
export type Caller = {
  agent: Agent;
  tool: Tool;
  /** What the contender puts before a tool's name. */
  prefix: string;
  /** Which answers are right. The default is the tool's result alone. */
  expect?: "result" | "revoked" | "either";
};

export type Tally = { results: number; refusals: number; latencies: number[]; perSecond: number };

const NUMBER = "<n>";
const STALL_MS = 30_000;
let lastNumber = 0;

/** Runs the callers until `done` says so, and rejects at the first wrong answer. Returns a tally for each. */
export async function drive(callers: Caller[], done: () => boolean): Promise<Tally[]> {
  let failed = false;
  const stop = () => failed || done();
  async function start(caller: Caller, index: number) {
    // Slow calls that all begin together stay in step, and arrive as a burst five times a second instead of a load.
    if (caller.tool === "slow") await sleep((SLOW_MS * index) / callers.length);
    return call(caller, stop);
  }
  return Promise.all(callers.map(start)).finally(() => (failed = true));
}

export function after(seconds: number) {
  const end = performance.now() + seconds * 1000;
  return () => performance.now() >= end;
}

async function call(caller: Caller, done: () => boolean) {
  const { agent, tool, prefix } = caller;
  const { host, hostname, port, pathname } = new URL(agent.url);
  const params = { name: prefix + tool, arguments: { n: NUMBER, text: tool === "upload" ? FILLER : "printer" } };
  const message = agent.message("tools/call", params, { id: NUMBER });
  const pieces = JSON.stringify(message).split(`"${NUMBER}"`);
  const headers = Object.entries({ host, ...agent.headersFor(message) }).map(
    ([name, value]) => `${name}: ${value}\r\n`,
  );
  const head = `POST ${pathname} HTTP/1.1\r\n${headers.join("")}`;

  const onread = messageReader(receive);
  const socket = connect({ host: hostname, port: Number(port), timeout: STALL_MS, noDelay: true, onread });
  await once(socket, "connect");
  const tally: Tally = { results: 0, refusals: 0, latencies: [], perSecond: 0 };
  const start = performance.now();
  const { promise, resolve, reject } = Promise.withResolvers<Tally>();
  let n = 0;
  let sentAt = 0;

  function send() {
    n = ++lastNumber;
    sentAt = performance.now();
    writeMessage(socket, head, pieces.join(String(n)), tool === "upload" ? LARGE.argument : undefined);
  }

  socket.on("error", reject);
  socket.on("timeout", () => reject(new Error(`No answer from ${agent.url} in ${STALL_MS} ms`)));
  socket.on("close", () => reject(new Error(`${agent.url} closed a connection`)));

  function receive(answerHead: string, body: Buffer) {
    tally.latencies.push(performance.now() - sentAt);
    const text = bodyText(body, LARGE.result);
    const kind = answerHead.startsWith("HTTP/1.1 200") ? classify(text, n, caller) : undefined;
    if (!kind)
      return reject(new Error(`Wrong answer to call ${n} at ${agent.url}:\n${answerHead}\n\n${text.slice(0, 2000)}`));
    tally[kind]++;
    if (!done()) return send();
    resolve({ ...tally, perSecond: (tally.latencies.length / (performance.now() - start)) * 1000 });
  }

  send();
  return promise.finally(() => socket.destroy());
}

function classify(text: string, n: number, { tool, expect = "result" }: Caller) {
  const { id, result } = parseJson(text[0] === "{" ? text : (/^data: ?(\{.*)$/m.exec(text)?.[1] ?? "")) ?? {};
  if (id !== n || !result) return undefined;
  if (expect !== "revoked" && result.content?.[0]?.text === expectedText(tool, n)) return "results";
  if (expect !== "result" && denialOf(result)?.code === "revoked") return "refusals";
}
