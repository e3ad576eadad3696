import { join } from "node:path";
import { convertV4MiniflareOptions, Miniflare, type V4WorkerdStructuredLog, type V4WorkerOptions } from "miniflare";
import { BUNDLE_FOLDER, loadBundle, type Bundle, type Migration } from "./bundle.ts";

export type RuntimeOptions = {
  /** The folder that holds the objects' storage and D1. */
  state: string;
  /** One Worker isolate is started per port, all bound to the same objects. Port 0 takes a free one. */
  ports: number[];
  /** Secrets and variables. */
  vars: Record<string, string>;
  /** The source of a module to serve in place of the bundle, which it may import as "./index.js". */
  wrapper?: string;
  /** Further Workers in the same process, which may bind to the gateway as a service. */
  workers?: V4WorkerOptions[];
  inspectorPort?: number;
  onLog?: (log: V4WorkerdStructuredLog) => void;
};

export type Runtime = { urls: string[]; miniflare: Miniflare };

export const LOOPBACK = "127.0.0.1";

/** Serves the production bundle on workerd, with D1 migrated. Stop it with `miniflare.dispose()`. */
export async function startRuntime(options: RuntimeOptions): Promise<Runtime> {
  const bundle = await loadBundle();
  const isolates = options.ports.map((port, index) => isolate(bundle, options, port, index));
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      host: LOOPBACK,
      port: 0,
      cf: false,
      telemetry: { enabled: false },
      resourcePersistencePath: options.state,
      inspectorHost: LOOPBACK,
      inspectorPort: options.inspectorPort,
      handleStructuredLogs: options.onLog,
      workers: [...isolates, ...(options.workers ?? [])],
    }),
  );
  try {
    const urls = await Promise.all(isolates.map(({ name }) => miniflare.unsafeGetDirectURL(name)));
    for (const { binding, migrations } of bundle.databases) await migrate(miniflare, binding, migrations);
    return { urls: urls.map((url) => url.origin), miniflare };
  } catch (error) {
    // After a failed start, dispose cleans up and then rejects with the same error.
    await miniflare.dispose().catch(() => {});
    throw error;
  }
}

function isolate(bundle: Bundle, options: RuntimeOptions, port: number, index: number): V4WorkerOptions {
  const sources = { ...(options.wrapper && { "wrapper.js": options.wrapper }), "index.js": bundle.script };
  return {
    name: index === 0 ? bundle.name : `${bundle.name}-${index}`,
    modulesRoot: BUNDLE_FOLDER,
    modules: Object.entries(sources).map(([file, contents]) => ({
      type: "ESModule",
      path: join(BUNDLE_FOLDER, file),
      contents,
    })),
    compatibilityDate: bundle.compatibilityDate,
    compatibilityFlags: bundle.compatibilityFlags,
    bindings: { ...bundle.vars, CALLGATE_LOCAL: "1", ...options.vars },
    durableObjects: Object.fromEntries(
      bundle.objects.map(({ name, class_name }) => [
        name,
        { className: class_name, scriptName: bundle.name, useSQLite: true },
      ]),
    ),
    d1Databases: bundle.databases.map(({ binding }) => binding),
    // Miniflare's entry proxy costs more than half the throughput, and production has no such hop.
    unsafeDirectSockets: [{ host: LOOPBACK, port }],
    // Otherwise every outgoing request takes a detour through a Worker that removes one header.
    stripCfConnectingIp: false,
  };
}

/** Keeps the same ledger as `wrangler d1 migrations apply`. */
async function migrate(miniflare: Miniflare, binding: string, migrations: Migration[]): Promise<void> {
  const database = await miniflare.getD1Database(binding);
  await database.exec(
    "CREATE TABLE IF NOT EXISTS d1_migrations (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, " +
      "applied_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP NOT NULL)",
  );
  const applied = (await database.prepare("SELECT name FROM d1_migrations").raw<[string]>()).flat();
  for (const { name, statements } of migrations) {
    if (applied.includes(name)) continue;
    await database.batch([
      ...statements.map((statement) => database.prepare(statement)),
      database.prepare("INSERT INTO d1_migrations (name) VALUES (?)").bind(name),
    ]);
  }
}
