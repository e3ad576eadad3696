import { type Family, prometheusText, type Sample } from "../../audit/prometheus.ts";
import { allEndpoints } from "../../policy/policy.ts";
import { outage } from "../calls/circuit.ts";
import { callsOf } from "../calls/running.ts";
import type { Core } from "../core.ts";
import { activeRevocations } from "../revocations/revocations.ts";
import { auditStatus, type SinkStatus } from "./audit-status.ts";
import { countersOf, DURATION_BOUNDS_MS, type ServerCounts } from "./counters.ts";

function histogram([server, { durations, totalMs }]: [string, ServerCounts]): Sample[] {
  let total = 0;
  const buckets = durations.map((calls, index): Sample => {
    const bound = DURATION_BOUNDS_MS[index];
    return [{ server, le: bound === undefined ? "+Inf" : String(bound / 1000) }, (total += calls), "_bucket"];
  });
  return [...buckets, [{ server }, totalMs / 1000, "_sum"], [{ server }, total, "_count"]];
}

function family(type: Family["type"], name: string, help: string, samples: Sample[] | number): Family {
  return { type, name: `callgate_${name}`, help, samples: typeof samples === "number" ? [[{}, samples]] : samples };
}

/** The tenant's figures in Prometheus's text format. The counters are durable, so a restart resets none. */
export function metrics(core: Core): string {
  const audit = auditStatus(core);
  const { servers, changes } = countersOf(core);
  const byServer = (label: string, field: "decisions" | "outcomes"): Sample[] =>
    servers.flatMap(([server, counts]) =>
      Object.entries(counts[field]).map(([key, calls]): Sample => [{ server, [label]: key }, calls]),
    );
  const bySink = (field: keyof SinkStatus): Sample[] =>
    Object.entries(audit.sinks).map(([sink, status]) => [{ sink }, Number(status[field])]);
  const byAction = Object.entries(changes).map(([action, count]): Sample => [{ action }, count]);
  const circuits = allEndpoints(core.state)
    .filter(({ perUser }) => !perUser)
    .map((each): Sample => [{ server: each.server, version: each.version }, outage(core, each, "") ? 0 : 1]);
  const families = [
    family("counter", "calls_total", "Calls by the decision on them.", byServer("decision", "decisions")),
    family("counter", "call_outcomes_total", "Allowed calls by how they ended.", byServer("outcome", "outcomes")),
    family("histogram", "call_duration_seconds", "How long allowed calls took.", servers.flatMap(histogram)),
    family("counter", "changes_total", "Changes by action.", byAction),
    family("gauge", "calls_running", "Calls that have not ended.", callsOf(core).running.size),
    family("gauge", "revocations_active", "Revocations in force.", activeRevocations(core).length),
    family("gauge", "revision", "The number of the last change.", core.meta.revision),
    family("gauge", "upstream_up", "0 while calls to an upstream are refused without trying.", circuits),
    family("gauge", "audit_events", "Events that D1 keeps.", audit.events),
    family("gauge", "audit_backlog", "Events that have not reached D1.", audit.backlog),
    family("gauge", "sink_queued", "Messages that wait for a sink.", bySink("queued")),
    family("counter", "sink_delivered_total", "Messages that a sink took.", bySink("delivered")),
    family("counter", "sink_dropped_total", "Messages that were given up.", bySink("dropped")),
  ];
  return prometheusText(families, { tenant: core.meta.name });
}
