import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { onStop } from "./cleanup.ts";

export { text as readText } from "node:stream/consumers";

/** An HTTP server on loopback that can stop, dropping its connections, and start again on the same port. */
export async function serve(handle: (request: IncomingMessage, response: ServerResponse) => unknown) {
  // A client that reuses a connection just as the server retires it would see a failure that no test asked for.
  const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    try {
      await handle(request, response);
    } catch (error) {
      if (!response.destroyed && !request.errored) throw error;
    }
  });
  let port = 0;
  async function start() {
    await once(server.listen({ port, host: "127.0.0.1", backlog: 4096 }), "listening");
    port = (server.address() as AddressInfo).port;
  }
  async function stop() {
    const closed = new Promise((resolve) => server.close(resolve));
    server.closeAllConnections();
    await closed;
  }
  await start();
  onStop(stop);
  return { origin: `http://127.0.0.1:${port}`, start, stop };
}

export function sendJson(response: ServerResponse, body: unknown, status = 200) {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

/** The value of a JSON text, or undefined if it is not one. */
export function parseJson(text: string) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
