import { request } from "node:http";
import { pipeline } from "node:stream";
import { serve } from "../support/http.ts";

/**
 * The suite cannot send a credential and the gateway has no open mode, so this adds one.
 * Every other header passes as it came, since the suite checks how Host and Origin are judged.
 */
export function startProxy(target: string, credential: string) {
  const { hostname, port } = new URL(target);
  return serve((incoming, outgoing) => {
    const headers = [...incoming.rawHeaders, "Authorization", `Bearer ${credential}`];
    const { method, url: path } = incoming;
    const forwarded = request({ hostname, port, method, path, headers, agent: false }, (answer) => {
      outgoing.writeHead(answer.statusCode ?? 502, answer.rawHeaders).flushHeaders();
      pipeline(answer, outgoing, () => {});
    });
    forwarded.on("error", () => outgoing.destroy());
    outgoing.on("close", () => forwarded.destroy());
    incoming.pipe(forwarded);
  });
}
