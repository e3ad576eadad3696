import { adminClient } from "../client/admin.ts";
import { claimState, loadSecrets } from "./local-state.ts";
import { note } from "./output.ts";
import { startRuntime, type Runtime } from "./runtime.ts";
import type { Gateway } from "./target.ts";

export type LocalGateway = Gateway & { token: string; stop: () => Promise<void> };

/** Claims a state folder, and returns a function that serves it on a port. The environment's secrets win. */
export function openLocalGateway(state: string, verbose = false): (port: number) => Promise<LocalGateway> {
  claimState(state);
  const stored = loadSecrets(state);
  const token = process.env.CALLGATE_ADMIN_TOKEN || stored.adminToken;
  const vars = {
    CALLGATE_ADMIN_TOKEN: token,
    CALLGATE_ENCRYPTION_KEY: process.env.CALLGATE_ENCRYPTION_KEY || stored.encryptionKey,
  };
  // Miniflare ends workerd when the process exits. Left to it, a requested stop would exit as a failure.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => process.exit(0));
  const onLog = ({ level, message }: { level: string; message: string }): void => {
    // workerd marks so its notes to its own developers, such as that an alarm was moved.
    const isTrouble = (level === "error" || level === "warn") && !message.startsWith("NOSENTRY");
    if (verbose || isTrouble) note(message.split("\n"));
  };

  return async (port) => {
    const runtime: Runtime = await startRuntime({ state, ports: [port], vars, onLog }).catch((error: unknown) => {
      if (!/address already in use/i.test(String(error))) throw error;
      throw new Error(`Port ${port} is in use. Choose another with --port.`);
    });
    const url = runtime.urls[0] as string;
    const health = await fetch(`${url}/healthz`);
    const explanation = await health.text();
    if (!health.ok) throw new Error(`The gateway cannot serve: ${explanation}`);
    return { url, token, admin: adminClient({ url, token }), stop: () => runtime.miniflare.dispose() };
  };
}
