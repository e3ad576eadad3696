import type { Child } from "hono/jsx";
import type { Series } from "../../audit/filtered-series.ts";
import type { AuditEvent } from "../../policy/events.ts";
import { Problem } from "../../policy/problem.ts";
import { REFUSAL_CODES } from "../../policy/refusals.ts";
import { AuditUnavailable, Result, Subject, unlessUnavailable } from "../events.tsx";
import { Field, Heading, Live, More, Table, withQuery } from "../parts.tsx";
import { count, Name, Time } from "../text.tsx";
import { baseOf, type Desk, Mistake, orMistake, statusOf } from "./desk.tsx";
import { Revocable, Who } from "./kill-switch.tsx";

const KINDS = { "": "Any", call: "Calls", change: "Changes" };
const DECISIONS = {
  "": "Any",
  ...Object.fromEntries(["allowed", "refused", ...REFUSAL_CODES].map((code) => [code, code])),
};
const SPANS = { "": "Last hour", day: "Last day", week: "Last week" };
const SERIES: Record<string, Record<string, string>> = {
  day: { seconds: "1800", spans: "48" },
  week: { seconds: "10800", spans: "56" },
};

function Chart({ series, partial, isFiltered }: Series & { isFiltered: boolean }): Child {
  const total = (kind: "allowed" | "refused"): string =>
    series.reduce((sum, point) => sum + point[kind], 0).toLocaleString("en");
  const top = Math.max(1, ...series.map(({ allowed, refused }) => allowed + refused));
  return (
    <figure class="card">
      <figcaption class="row small">
        <b class="grow">
          {partial ? "The newest of the calls that match" : isFiltered ? "Calls that match" : "All calls"}
        </b>
        <span class="row">
          <span class="key">{total("allowed")} allowed</span>
          <span class="key refused">{total("refused")} refused</span>
        </span>
      </figcaption>
      <svg
        class="chart"
        viewBox={`0 0 ${series.length} ${top}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`Calls over time, at most ${top} in one bar`}
      >
        {series.map(
          ({ allowed, refused }, at) =>
            allowed + refused > 0 && (
              <g>
                <title>{`${allowed} allowed, ${refused} refused`}</title>
                <rect class="allowed" x={at + 0.1} y={top - allowed} width="0.8" height={allowed} />
                <rect class="refused" x={at + 0.1} y={top - allowed - refused} width="0.8" height={refused} />
              </g>
            ),
        )}
      </svg>
      <div class="row muted small">
        <span class="grow">{series[0] && <Time at={series[0].at} />}</span>
        <span>now</span>
      </div>
    </figure>
  );
}

function eventCells(event: AuditEvent & { tenant?: string }, here: string): Child[] {
  const { at, user, agent, server, tool, revocation, tenant } = event;
  const isOfTenant = tenant !== undefined && tenant !== "_fleet";
  const base = isOfTenant ? baseOf(tenant) : here;
  const subject = <Subject event={event} />;
  return [
    <Time at={at} />,
    ...(tenant === undefined
      ? []
      : [
          isOfTenant ? (
            <a href={base}>
              <Name>{tenant}</Name>
            </a>
          ) : (
            <span class="muted">Fleet</span>
          ),
        ]),
    <Who base={base} user={user} />,
    <Who base={base} agent={agent} />,
    server ? (
      <Revocable base={base} target={{ server, tool }}>
        {subject}
      </Revocable>
    ) : (
      (event.kind === "call" || tool) && subject
    ),
    <>
      <Result event={event} />{" "}
      <span class="muted small">
        {event.kind === "change" ? (
          <>
            by <Name>{event.by}</Name>
          </>
        ) : (
          event.durationMs !== undefined && `${event.durationMs} ms`
        )}
      </span>
    </>,
    revocation && <a href={`${base}/revocations/${revocation}`}>Receipt</a>,
  ];
}

export async function auditPage({ ask, tenant, base, form, show }: Desk): Promise<Response> {
  const { chart = "", ...filter } = form;
  const { cursor: _cursor, limit: _limit, ...selection } = filter;
  const { kind, ...calls } = selection;
  const span = Object.hasOwn(SERIES, chart) ? SERIES[chart] : {};
  const [page, counted] = await Promise.all([
    orMistake(
      unlessUnavailable(ask(tenant === undefined ? "fleetAudit" : "audit", { query: { limit: "50", ...filter } })),
    ),
    tenant === undefined || kind === "change"
      ? undefined
      : orMistake(unlessUnavailable(ask("auditSeries", { query: { ...calls, ...span } }))),
  ]);
  const path = `${base}/audit`;
  const aside = (
    <>
      <label class="check">
        <input type="checkbox" data-pause /> Pause
      </label>
      {tenant !== undefined && (
        <a class="button" href={withQuery(`${path}/export`, { ...selection, format: "csv" })}>
          Export CSV
        </a>
      )}
    </>
  );
  return show(
    "Audit",
    <>
      <Heading
        title="Audit"
        hint="Every call and change, as it happens. Choose a user, agent or tool to preview revoking it."
        aside={aside}
      />
      <form class="fields filters" action={path}>
        <Field label="User" name="user" values={form} />
        <Field label="Agent" name="agent" values={form} />
        <Field label="Server" name="server" values={form} />
        <Field label="Tool" name="tool" values={form} />
        <Field label="Kind" name="kind" values={form} options={KINDS} />
        <Field label="Decision" name="decision" values={form} options={DECISIONS} />
        {tenant !== undefined && <Field label="Chart" name="chart" values={form} options={SPANS} />}
        <button>Filter</button>
      </form>
      {tenant !== undefined && kind !== "change" && (
        <Live id="chart">
          {counted && !(counted instanceof Problem) && (
            <Chart {...counted} isFiltered={Object.keys(calls).length > 0} />
          )}
        </Live>
      )}
      <Live id="events">
        {page === undefined ? (
          <AuditUnavailable />
        ) : page instanceof Problem ? (
          <Mistake of={page} />
        ) : (
          <>
            {"behind" in page && Number(page.behind) > 0 && (
              <p class="muted small">
                The newest events of {count(Number(page.behind), "tenant")} may be missing here. Each tenant's own audit
                has them.
              </p>
            )}
            <Table
              columns={["Time", ...(tenant === undefined ? ["Tenant"] : []), "User", "Agent", "About", "Result", ""]}
              rows={page.events.map((event) => eventCells(event, base))}
              isLog
              empty="No events match."
            />
            <More path={path} query={form} next={page.next} />
          </>
        )}
      </Live>
    </>,
    statusOf(page),
  );
}
