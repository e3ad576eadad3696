import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

/** The official MCP client, connected with a key or a token. */
export async function connectAgent(url: string, key: string): Promise<Client> {
  // The runtime's own complaint about a header would quote the key.
  if (!/^[\x21-\x7e]+$/.test(key)) throw new Error("The key must be one word of ASCII text.");
  const agent = new Client({ name: "callgate", version: "1" }, { versionNegotiation: { mode: "auto" } });
  const requestInit = { headers: { authorization: `Bearer ${key}` } };
  await agent.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  return agent;
}
