import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { startRuntime, type RuntimeOptions } from "../../src/cli/runtime.ts";
import { apiRequest, tenantAdmin, type RequestOptions } from "./admin.ts";
import { onStop, scratchFolder } from "./cleanup.ts";
import { withWorkerd } from "./workerd.ts";

type Options = Partial<Pick<RuntimeOptions, "state" | "vars" | "workers" | "inspectorPort">> & {
  /** Each stands in for an edge location. The objects live in the first. */
  isolates?: number;
  /** False serves the bundle with nothing around it, which leaves out `fail`, `usage` and the `object` helpers. */
  instrumented?: boolean;
};

type Faults = {
  /** How requests to tenant objects fail. With "lose-answer" the object acts, and then the caller gets an error. */
  objects?: "throw" | "hang" | "lose-answer";
  /** Only these tenants' objects fail. */
  tenants?: string[];
  d1?: boolean;
  /** Only this isolate is affected. */
  isolate?: number;
};

export type Gateway = Awaited<ReturnType<typeof startGateway>>;

const WRAPPER = readFileSync(new URL("fault-wrapper.js", import.meta.url), "utf8");
const randomSecret = () => randomBytes(32).toString("base64url");

let shared: Promise<Gateway> | undefined;

/** The test file's own gateway, with three isolates. Give each test a fresh tenant on it. */
export const sharedGateway = () => (shared ??= startGateway({ isolates: 3 }));

export async function startGateway({ isolates = 1, instrumented = true, ...options }: Options = {}) {
  const state = options.state ?? scratchFolder();
  const vars = { CALLGATE_ADMIN_TOKEN: randomSecret(), CALLGATE_ENCRYPTION_KEY: randomSecret(), ...options.vars };
  const logs: string[] = [];
  const onLog = ({ level, message }) => {
    logs.push(message);
    if (level === "error" || level === "warn" || process.env.CALLGATE_TEST_LOGS) console.error(`[worker] ${message}`);
  };
  const wrapper = instrumented ? WRAPPER : undefined;
  const boot = (ports: number[]) => withWorkerd(() => startRuntime({ ...options, state, ports, vars, wrapper, onLog }));

  let [runtime, workerd] = await boot(Array.from({ length: isolates }, () => 0));
  let stopped: Promise<void> | undefined;
  const { urls } = runtime;

  async function control(name: string, body = {}, url = urls[0]) {
    const response = await apiRequest(url, "POST", `/__test/${name}`, body);
    if (response.status !== 200) throw new Error(`The test control "${name}" failed: ${response.text}`);
    return response.body;
  }

  const object = (address: () => Promise<object>) => ({
    /** Drops its memory, pending requests and WebSockets, as a deploy or a failover does. */
    reset: async () => control("reset", await address()),
    sql: async (query: string, ...values) => control("sql", { ...(await address()), query, values }),
    /** When its alarm is due, or null. */
    alarm: async () => control("alarm", await address()),
  });

  const gateway = {
    url: urls[0],
    urls,
    state,
    vars,
    token: vars.CALLGATE_ADMIN_TOKEN,
    /** Everything that the Worker and its objects have logged. */
    logs,
    get miniflare() {
      return runtime.miniflare;
    },
    get pid() {
      return workerd.pid!;
    },

    /** Any path, with the admin token unless `token` says otherwise. Never throws on a status. */
    request: (method: string, path: string, body?: unknown, { isolate = 0, ...rest }: RequestOptions = {}) =>
      apiRequest(urls[isolate], method, path, body, { token: vars.CALLGATE_ADMIN_TOKEN, ...rest }),
    /** The operator's view of one tenant, which exists once it is configured. */
    tenant: (name = `t${randomBytes(6).toString("hex")}`) => tenantAdmin(gateway, name),

    /** Rows from the audit database, also while `fail` has it down. */
    async d1(query: string, ...values): Promise<any[]> {
      const statement = (await runtime.miniflare.getD1Database("AUDIT")).prepare(query);
      return (await statement.bind(...values).all()).results;
    },
    object: (tenant: string) => object(async () => ({ tenant })),
    fleetObject: object(async () => ({ fleetId: (await runtime.miniflare.listDurableObjectIds("Fleet"))[0] })),

    /** Replaces the faults in force, until `heal`. */
    async fail({ isolate, ...faults }: Faults) {
      await Promise.all(urls.map((url, index) => control("faults", (isolate ?? index) === index ? faults : {}, url)));
    },
    heal: () => gateway.fail({}),

    /** Billable work since the last start: requests to tenant objects (or to one), and rows written by everything. */
    async usage(tenant?: string) {
      const total = { objectRequests: 0, byMethod: {} as Record<string, number>, alarms: 0, objectRows: 0, d1Rows: 0 };
      for (const usage of await Promise.all(urls.map((url) => control("usage", {}, url)))) {
        total.alarms += usage.alarms;
        total.objectRows += usage.objectRows;
        total.d1Rows += usage.d1Rows;
        const counts = tenant ? [usage.requests[tenant] ?? {}] : Object.values(usage.requests);
        for (const [method, count] of counts.flatMap((each) => Object.entries<number>(each))) {
          total.byMethod[method] = (total.byMethod[method] ?? 0) + count;
          total.objectRequests += count;
        }
      }
      return total;
    },

    /** `kill -9`. What was confirmed stays on disk for `restart`. */
    kill() {
      if (!stopped) workerd.kill("SIGKILL");
      // In the same turn, or miniflare would start another workerd by itself.
      return (stopped ??= runtime.miniflare.dispose());
    },
    /** Kills it if it runs, and starts it on the same state and ports, with any changes to its variables. */
    async restart(changes: { vars?: Record<string, string> } = {}) {
      await gateway.kill();
      Object.assign(vars, changes.vars);
      [runtime, workerd] = await boot(urls.map((url) => Number(new URL(url).port)));
      stopped = undefined;
    },
  };
  onStop(() => gateway.kill());
  return gateway;
}
