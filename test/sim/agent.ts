import { denialOf } from "../support/outcome.ts";
import { META, POST_HEADERS, VERSIONS } from "../support/protocol.ts";
import type { Aim } from "./changes.ts";
import { ORIGIN, TENANT } from "./cluster.ts";
import type { Asker } from "./network.ts";
import { type Moment, NEVER, type World } from "./world.ts";

export type Isolate = Asker & { serveMcp: (arrival: object) => Promise<Response>; died: Moment };

/** One `tools/call`, as its agent saw it. */
export type Call = Aim & {
  /** Its traceparent, which is in what the upstream gets and in the record. */
  mark: string;
  isolate: Isolate;
  began: Moment;
  /** When the runtime ended its request. */
  retired: Moment;
  ended: Moment;
  /** When the last of the upstream's messages was passed on to it. */
  relayed?: Moment;
  /** "ok", a refusal's code, "HTTP 401", "left" if it hung up, or "no answer". */
  outcome?: string;
  denial?: { retry: string; reached: string; revision?: number };
};

export type Manner = { modern: boolean; takes: number; streams: boolean; long: boolean; leavesEarly: boolean };

/** Past what a Worker sends along with its first question. */
const PADDING = "x".repeat(1500);
const WAIT_UNTIL_MS = 30_000;
const decoder = new TextDecoder();

function requestFor({ server, tool, amount, mark }: Call, key: string, { modern, takes, streams, long }: Manner) {
  const name = `${server}__${tool}`;
  const envelope = modern && { [META.version]: VERSIONS.modern, [META.capabilities]: {} };
  const args = { amount, takes, streams, padding: long ? PADDING : "" };
  const params = { name, arguments: args, _meta: { traceparent: mark, progressToken: 1, ...envelope } };
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params });
  const mirrored = modern && { "mcp-protocol-version": VERSIONS.modern, "mcp-method": "tools/call", "mcp-name": name };
  const headers = { ...POST_HEADERS, ...mirrored, authorization: `Bearer ${key}`, "content-length": `${body.length}` };
  return new Request(`${ORIGIN}/t/${TENANT}/mcp`, { method: "POST", headers, body });
}

/** A request lasts until its response is over, and then for as long as `waitUntil` keeps it, up to a limit. */
function keepRequest(world: World, call: Call) {
  const request = world.actor;
  let holds = 1;
  function retire() {
    request.dead = true;
    call.retired = world.moment();
  }
  const letGo = () => --holds === 0 && world.after(0, request, () => holds === 0 && retire());
  const waitUntil = (work: Promise<unknown>) => {
    holds++;
    void Promise.resolve(work).finally(letGo);
  };
  function release() {
    letGo();
    world.after(WAIT_UNTIL_MS, request, retire);
  }
  return { ctx: { waitUntil }, release };
}

/** Makes the call, and notes on it what comes back. The actor must be a request of its own. */
export async function makeCall(world: World, env: object, call: Call, key: string, manner: Manner) {
  const { ctx, release } = keepRequest(world, call);
  world.note(`call ${call.mark.slice(31, 35)} begins: ${call.user} ${call.server} ${call.tool} ${call.amount}`);
  function end(outcome: string) {
    if (call.ended !== NEVER) return;
    Object.assign(call, { outcome, ended: world.moment() });
    world.note(`call ${call.mark.slice(31, 35)} ends: ${outcome} ${JSON.stringify(call.denial) ?? ""}`);
  }
  try {
    const response = await call.isolate.serveMcp({ request: requestFor(call, key, manner), env, ctx, tenant: TENANT });
    for await (const chunk of response.body ?? []) {
      for (const [text] of decoder.decode(chunk).matchAll(/{.*}/g)) {
        const message = JSON.parse(text);
        call.denial = denialOf({ status: 200, messages: [], ...message });
        if (call.denial) end(denialOf({ status: 200, messages: [], ...message }).code);
        else call.relayed = world.moment();
        if (message.method === undefined) end(message.result ? "ok" : text);
      }
      if (manner.leavesEarly) return end("left");
    }
    end("no answer");
  } catch (error: any) {
    end(error.status ? `HTTP ${error.status}` : error.stack);
  } finally {
    release();
  }
}
