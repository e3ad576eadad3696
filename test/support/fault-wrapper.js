// Served around the production bundle in tests, so that the bundle itself holds no switch for faults.
import { env } from "cloudflare:workers";
import worker, * as bundle from "./index.js";

export * from "./index.js";

let faults = {};
const usage = { requests: {}, alarms: 0, objectRows: 0, d1Rows: 0 };

const reachTenant = env.TENANT.getByName.bind(env.TENANT);

async function crossNetwork(tenant, direction) {
  const broken = () => faults.objects && (faults.tenants?.includes(tenant) ?? true);
  if (!broken() || (faults.objects === "lose-answer" && direction === "out")) return;
  // A timer, because the runtime ends a request that waits on a promise which nothing can settle.
  while (broken() && faults.objects === "hang") await scheduler.wait(50);
  throw Object.assign(new Error("Network connection lost."), { retryable: true });
}

env.TENANT.getByName = (tenant, options) =>
  new Proxy(reachTenant(tenant, options), {
    get(stub, method) {
      if (typeof method === "symbol" || ["then", "id", "name"].includes(method)) return stub[method];
      return async (...args) => {
        const counts = (usage.requests[tenant] ??= {});
        counts[method] = (counts[method] ?? 0) + 1;
        await crossNetwork(tenant, "out");
        const answer = await stub[method](...args);
        await crossNetwork(tenant, "back");
        return answer;
      };
    },
  });

for (const [sample, methods] of [
  [env.AUDIT, ["batch", "exec"]],
  [env.AUDIT.prepare("SELECT 1"), ["first", "run", "all", "raw"]],
]) {
  const prototype = Object.getPrototypeOf(sample);
  for (const method of methods) {
    const original = prototype[method];
    prototype[method] = async function (...args) {
      if (faults.d1) throw new Error("D1_ERROR: Network connection lost.");
      const result = await original.apply(this, args);
      for (const each of [result].flat()) usage.d1Rows += each?.meta?.rows_written ?? 0;
      return result;
    };
  }
}

const inspectable = (Base) =>
  class extends Base {
    constructor(ctx, bindings) {
      const exec = ctx.storage.sql.exec.bind(ctx.storage.sql);
      ctx.storage.sql.exec = (...args) => {
        const cursor = exec(...args);
        usage.objectRows += cursor.rowsWritten;
        return cursor;
      };
      super(ctx, bindings);
    }
    alarm() {
      usage.alarms++;
      return super.alarm();
    }
    testReset() {
      this.ctx.abort("Reset by a test.");
    }
    testSql(query, values) {
      return this.ctx.storage.sql.exec(query, ...values).toArray();
    }
    testAlarm() {
      return this.ctx.storage.getAlarm();
    }
  };

export const Tenant = inspectable(bundle.Tenant);
export const Fleet = inspectable(bundle.Fleet);

const reach = ({ tenant, fleetId }) => (fleetId ? env.FLEET.get(env.FLEET.idFromString(fleetId)) : reachTenant(tenant));

const controls = {
  faults: (next) => (faults = next),
  usage: () => usage,
  reset: (object) =>
    reach(object)
      .testReset()
      .catch(() => null),
  sql: ({ query, values, ...object }) => reach(object).testSql(query, values),
  alarm: (object) => reach(object).testAlarm(),
};

export default {
  ...worker,
  async fetch(request, bindings, ctx) {
    const control = /^https?:\/\/[^/]+\/__test\/(\w+)$/.exec(request.url)?.[1];
    if (control === undefined) return worker.fetch(request, bindings, ctx);
    return Response.json(await controls[control](await request.json()));
  },
};
