import type { Child } from "hono/jsx";
import type { EventPage } from "../../audit/query.ts";
import { LIMITS } from "../../policy/limits.ts";
import type { OwnAgent } from "../../tenant/self-service/own-agents.ts";
import type { OwnReceipt } from "../../tenant/self-service/own-receipts.ts";
import { ApprovalList } from "../approval.tsx";
import { AuditUnavailable, Result, Subject } from "../events.tsx";
import { Badge, Empty, Heading, Live, Post, Section, Table, withQuery } from "../parts.tsx";
import { Target } from "../receipt.tsx";
import { REFRESH_HEADER } from "../script.ts";
import { Name, Time } from "../text.tsx";
import { Connection } from "./connections.tsx";
import { type Overview, Removal } from "./removal.tsx";
import type { Visit } from "./visit.tsx";

const EVENTS_READ = 100;
const EVENTS_SHOWN = 8;
/** The gateway's own housekeeping, and what the call beside it says already. The API has these too. */
const ROUTINE = new Set(["feed.open", "link.create", "approval.request", "catalogue.change", "catalogue.read"]);

function Agent({
  agent: { id, name, status, revocation, lastAllowedAt },
  overview,
}: {
  agent: OwnAgent;
  overview: Overview;
}): Child {
  const actions = `${overview.home}/do`;
  return (
    <li class="stack">
      <div class="row">
        <div class="grow">
          <h3>
            <Name>{name ?? id ?? "Agents that give no name"}</Name>{" "}
            {status !== "active" && <Badge label={[status === "removed" ? "Removed" : "Blocked", "bad"]} />}
          </h3>
          <p class="muted small">
            {name && id && (
              <>
                <Name code>{id}</Name> ·{" "}
              </>
            )}
            {lastAllowedAt ? (
              <>
                Last call allowed at <Time at={lastAllowedAt} />
              </>
            ) : (
              "No calls lately"
            )}
            {id === null && ". To stop them, remove the connection."}
          </p>
        </div>
        {id !== null && revocation && (
          <Post to={withQuery(`${actions}/restore`, { id: revocation })} about={name ?? id}>
            Restore
          </Post>
        )}
        {id !== null && !revocation && (
          <Post to={withQuery(`${actions}/remove-agent`, { id })} look="danger" about={name ?? id}>
            Remove
          </Post>
        )}
      </div>
      <Removal id={revocation} overview={overview} />
    </li>
  );
}

export function Activity({ page, limit }: { page: EventPage | undefined; limit?: number }): Child {
  if (!page) return <AuditUnavailable />;
  const events = page.events.filter((event) => event.kind === "call" || !ROUTINE.has(event.action));
  const rows = events
    .slice(0, limit)
    .map((event) => [
      <Time at={event.at} />,
      event.agent && <Name>{event.agent}</Name>,
      <Subject event={event} />,
      <Result event={event} />,
    ]);
  return (
    <Table
      columns={["Time", "Agent", "About", "Result"]}
      rows={rows}
      isLog
      empty="Your agents have made no calls yet."
    />
  );
}

/** What administrators have taken away, where no connection's card says so. */
function Restrictions({ receipts, home }: { receipts: OwnReceipt[]; home: string }): Child {
  const rows = receipts.map(({ id, at, target, attemptsSince }) => [
    <Target target={target} />,
    <Time at={at} />,
    attemptsSince,
    <a href={`${home}/receipts/${id}`}>Receipt</a>,
  ]);
  return (
    <Section title="Removed by an administrator">
      <Table columns={["Covers", "Since", "Attempts", ""]} rows={rows} empty="" />
    </Section>
  );
}

export async function homePage({ c, tenant, viewer, home, events, show }: Visit): Promise<Response> {
  const [connections, tools, agents, approvals, { revocations: receipts }, recent] = await Promise.all([
    tenant.listOwnConnections(viewer),
    c.req.header(REFRESH_HEADER) === undefined ? tenant.listOwnTools(viewer) : [],
    tenant.listOwnAgents(viewer),
    tenant.listOwnApprovals(viewer),
    tenant.listOwnReceipts(viewer, { status: "active", limit: LIMITS.revocationsPerUser + LIMITS.auditPage }),
    events({ limit: EVENTS_READ }),
  ]);
  const overview = { home, receipts, events: recent?.events ?? [] };
  const toolsOf = Map.groupBy(tools, ({ server }) => server);
  const waiting = approvals.filter(({ status }) => status === "pending");
  const bans = new Set(connections.map(({ ban }) => ban?.revocation));
  const restrictions = receipts.filter(({ id, owner }) => owner !== "user" && !bans.has(id));
  return show(
    "Your agents' access",
    <>
      <Heading
        title="Your agents' access"
        hint="Choose what agents may use for you. A change holds from their very next call."
      />
      <Live id="approvals">
        {waiting.length > 0 && (
          <Section title="Waiting for approval">
            <ApprovalList approvals={waiting} path={`${home}/approvals`} />
          </Section>
        )}
      </Live>
      <Section title="Connections">
        {connections.length === 0 ? (
          <Empty>No servers have been made available to you.</Empty>
        ) : (
          <ul class="stack bare">
            {connections.map((connection) => (
              <Connection
                connection={connection}
                tools={toolsOf.get(connection.server) ?? []}
                isOpen={c.req.query("open") === connection.server}
                overview={overview}
              />
            ))}
          </ul>
        )}
      </Section>
      <Live id="restrictions">{restrictions.length > 0 && <Restrictions receipts={restrictions} home={home} />}</Live>
      <Section title="Agents that act for you">
        <Live id="agents">
          {agents.length === 0 ? (
            <Empty>An agent appears here once it has made a call for you.</Empty>
          ) : (
            <ul class="card flush list">
              {agents.map((agent) => (
                <Agent agent={agent} overview={overview} />
              ))}
            </ul>
          )}
        </Live>
      </Section>
      <Section title="Recent activity" aside={<a href={`${home}/activity`}>All activity</a>}>
        <Live id="activity">
          <Activity page={recent} limit={EVENTS_SHOWN} />
        </Live>
      </Section>
    </>,
  );
}
