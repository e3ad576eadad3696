import type { LoggedRequest } from "./upstream.ts";

export type CallContext = {
  request: LoggedRequest;
  /** Lasts as long as the session, on a stateful upstream. */
  state: Record<string, any>;
  /** Resolves at the upstream's next `release()`, or when the request is aborted. */
  held: () => Promise<void>;
  /** Sends a notification on the call's own stream. */
  notify: (method: string, params?: object) => void;
  /** Makes a request of an older-era client on the call's own stream, and resolves with its whole response. */
  ask: (method: string, params?: object) => Promise<any>;
};

/** Returns a result, or for a tool a string of text. Throwing an object with a `code` gives that JSON-RPC error. */
export type Handler = (params: any, context: CallContext) => unknown;

/** A tool that answers with its arguments unless it has a `run`. Every other field is listed as it is. */
export function tool(name: string, fields: { run?: Handler; [field: string]: unknown } = {}) {
  return { name, description: `The ${name} tool.`, inputSchema: { type: "object" }, ...fields };
}

export const DESK_TOOLS = [
  tool("echo"),
  tool("list_tickets", { annotations: { readOnlyHint: true }, run: () => "#1 Printer on fire" }),
  tool("close_ticket", { run: () => "closed" }),
  tool("hang", { run: (_args, { held }) => held().then(() => "released") }),
];

function find(items, field: string, value) {
  const found = items.find((item) => item[field] === value);
  if (!found) throw { code: -32602, message: `Unknown ${field}: ${value}` };
  return found;
}

/** The methods of a server whose lists are read from `lists` on every request. */
export function standardMethods(lists, pageSize = Infinity): Record<string, Handler> {
  const page =
    (key: string): Handler =>
    ({ cursor = 0 }) => {
      const end = Number(cursor) + pageSize;
      return {
        [key]: lists[key].slice(Number(cursor), end),
        nextCursor: end < lists[key].length ? `${end}` : undefined,
      };
    };
  return {
    "tools/list": page("tools"),
    "prompts/list": page("prompts"),
    "resources/list": page("resources"),
    "resources/templates/list": page("resourceTemplates"),
    "tools/call": async ({ name, arguments: args = {} }, context) => {
      const { run = () => JSON.stringify(args) } = find(lists.tools, "name", name);
      const result = await run(args, context);
      return typeof result === "string" ? { content: [{ type: "text", text: result }] } : result;
    },
    "prompts/get": ({ name, arguments: args = {} }, context) =>
      find(lists.prompts, "name", name).run?.(args, context) ?? {
        messages: [{ role: "user", content: { type: "text", text: `${name} ${JSON.stringify(args)}` } }],
      },
    "resources/read": ({ uri }, context) => {
      const templated = lists.resourceTemplates.find(({ uriTemplate }) => uri.startsWith(uriTemplate.split("{")[0]));
      const resource = lists.resources.find((each) => each.uri === uri) ?? templated ?? find([], "uri", uri);
      return resource.run?.({ uri }, context) ?? { contents: [{ uri, text: `Contents of ${uri}` }] };
    },
    "completion/complete": ({ argument }) => ({ completion: { values: [`${argument.value}1`, `${argument.value}2`] } }),
  };
}
