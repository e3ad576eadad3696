import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { onStop } from "./cleanup.ts";

const INFO = { name: "sdk-agent", version: "1.0.0" };

const bearer = (credential: string) => ({ requestInit: { headers: { authorization: `Bearer ${credential}` } } });

async function connected<T extends Client | v2.Client>(client: T, transport) {
  await client.connect(transport);
  onStop(() => client.close());
  return Object.assign(client, {
    /** `callTool` that returns what it would throw, so that the matchers can read either. */
    call: (name: string, args = {}): Promise<any> => client.callTool({ name, arguments: args }).catch((error) => error),
  });
}

/** The official 1.x client, which speaks the older era. */
export function connectSdk1(url: string, credential: string, options = {}) {
  return connected(new Client(INFO, options), new StreamableHTTPClientTransport(new URL(url), bearer(credential)));
}

/** The official 2.x client, which speaks 2026-07-28 wherever it is offered. */
export function connectSdk2(url: string, credential: string, options: v2.ClientOptions = {}) {
  const client = new v2.Client(INFO, { versionNegotiation: { mode: "auto" }, ...options });
  return connected(client, new v2.StreamableHTTPClientTransport(new URL(url), bearer(credential)));
}

export const SDKS = [
  { sdk: "1.x", connect: connectSdk1 },
  { sdk: "2.x", connect: connectSdk2 },
];
