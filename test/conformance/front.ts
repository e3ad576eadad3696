import { startGateway } from "../support/gateway.ts";
import { startProxy } from "./proxy.ts";

/** Puts the gateway before these servers, and gives the URL at which the suite reaches each. */
export async function startFront(urls: Record<string, string>) {
  const gateway = await startGateway({ instrumented: false });
  const admin = gateway.tenant("conformance");
  await admin.configure({
    servers: Object.fromEntries(Object.entries(urls).map(([server, url]) => [server, { url }])),
    grants: Object.keys(urls).map((server) => ({ server })),
  });
  const proxy = await startProxy(gateway.url, (await admin.key()).key);
  return Object.fromEntries(
    Object.keys(urls).map((server) => [server, admin.mcpUrl({ server }).replace(gateway.url, proxy.origin)]),
  );
}
