export type Era = "legacy" | "modern";
export const ERAS: Era[] = ["legacy", "modern"];
export const VERSIONS = { legacy: "2025-11-25", modern: "2026-07-28" };

export const META = {
  version: "io.modelcontextprotocol/protocolVersion",
  capabilities: "io.modelcontextprotocol/clientCapabilities",
  clientInfo: "io.modelcontextprotocol/clientInfo",
  subscription: "io.modelcontextprotocol/subscriptionId",
};

export const POST_HEADERS = { "content-type": "application/json", accept: "application/json, text/event-stream" };

/** The value that a 2026-07-28 request must repeat in `Mcp-Name`, if its method has one. */
export function nameOf({ method, params }) {
  if (method === "tools/call" || method === "prompts/get") return params?.name;
  if (method === "resources/read") return params?.uri;
  return method?.startsWith("tasks/") ? params?.taskId : undefined;
}

export function encodeHeader(value: string) {
  const plain = /^[!-~]([ -~]*[!-~])?$/.test(value) && !value.startsWith("=?base64?");
  return plain ? value : `=?base64?${Buffer.from(value).toString("base64")}?=`;
}

export function decodeHeader(value) {
  const encoded = /^=\?base64\?(.*)\?=$/.exec(value ?? "")?.[1];
  return encoded === undefined ? value : Buffer.from(encoded, "base64").toString();
}
