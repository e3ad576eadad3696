import type { Child } from "hono/jsx";
import type { AgentReport } from "../../tenant/revocations/receipts.ts";
import { AuditUnavailable, unlessUnavailable } from "../events.tsx";
import { Badge, Facts, Heading, Live, More, Post, Section, Table, withQuery } from "../parts.tsx";
import { Outcome, STATUS_LABELS, Target, Timeline } from "../receipt.tsx";
import { count, Name, Text, Time } from "../text.tsx";
import { type Answer, baseOf, CONSOLE, type Desk } from "./desk.tsx";
import { Who } from "./kill-switch.tsx";

const PAGE = "50";
const AGENTS_SHOWN = 200;

export async function revocationsPage({ ask, tenant, base, form, show }: Desk): Promise<Response> {
  const { status, cursor } = form;
  const { revocations, next } = await ask(tenant === undefined ? "listFleetRevocations" : "listRevocations", {
    query: { status, cursor, limit: PAGE },
  });
  // The fleet's list does not ask the tenants, so it has no current count of attempts.
  const rows = revocations.map((receipt) => [
    <Target target={receipt.target} />,
    <Badge label={STATUS_LABELS[receipt.status]} />,
    <Time at={receipt.at} />,
    <>
      <Name>{receipt.by}</Name>{" "}
      {tenant !== undefined && receipt.owner === "fleet" && <Badge label={["fleet", "plain"]} />}
    </>,
    ...(tenant === undefined ? [] : [receipt.attemptsSince]),
    <a href={`${base}/revocations/${receipt.id}`}>Receipt</a>,
  ]);
  const path = `${base}/revocations`;
  const aside = (
    <>
      {status ? (
        <a href={path}>Only those in force</a>
      ) : (
        <a href={withQuery(path, { status: "all" })}>Include ended ones</a>
      )}
      <a class="button danger" href={`${base}/revoke`}>
        Kill switch…
      </a>
    </>
  );
  return show(
    "Revocations",
    <>
      <Heading
        title="Revocations"
        hint={
          tenant === undefined
            ? "These cover every tenant, present and future."
            : "Each outlives config changes, until it is lifted or expires."
        }
        aside={aside}
      />
      <Live id="revocations">
        <Table
          columns={["Covers", "Status", "Made", "By", ...(tenant === undefined ? [] : ["Attempts"]), ""]}
          rows={rows}
          empty={status ? "Nothing has been revoked." : "No revocation is in force."}
        />
        <More path={path} query={{ status }} next={next} />
      </Live>
    </>,
  );
}

export const AGENT_COLUMNS = ["User", "Agent", "Attempts", "Told", "Listed again"];

export function agentCells(report: AgentReport & { tenant?: string }, here: string): Child[] {
  const { user, agent, attempts, notifiedAt, relistedAt, tenant } = report;
  const base = tenant === undefined ? here : baseOf(tenant);
  return [
    <>
      <Who base={base} user={user} /> {tenant && <span class="muted">in {tenant}</span>}
    </>,
    <Who base={base} agent={agent} />,
    attempts,
    notifiedAt ? <Time at={notifiedAt} /> : <span class="muted">Was not listening</span>,
    relistedAt ? (
      <Time at={relistedAt} />
    ) : attempts > 0 ? (
      <Badge label={["Stale: still trying", "warn"]} />
    ) : (
      <span class="muted">Not yet</span>
    ),
  ];
}

/** After a lift, it is the lift that tenants confirm. */
function Spread({
  status,
  tenants: { total, confirmed, pending },
}: Pick<Answer<"getFleetReceipt">, "status" | "tenants">): Child {
  if (confirmed === total) return <p class="notice good">Confirmed by every tenant ({total}).</p>;
  return (
    <p class="notice warn">
      Confirmed by {confirmed} of {count(total, "tenant")}. It{" "}
      {status === "lifted" ? "still holds" : "does not hold yet"} in {pending.slice(0, 20).join(", ")}
      {pending.length > 20 && " and others"}. Callgate keeps trying.
    </p>
  );
}

export async function receiptPage({ ask, may, tenant, base, form, show }: Desk): Promise<Response> {
  const receipt = await ask(tenant === undefined ? "getFleetReceipt" : "getReceipt");
  const { id, status, owner, target, reason, message, expiresAt, issuedBefore, endedBy, agents } = receipt;
  const query = { revocation: id, kind: "call", cursor: form.cursor, limit: PAGE };
  const calls = await unlessUnavailable(ask(tenant === undefined ? "fleetAudit" : "audit", { query }));
  const path = `${base}/revocations/${id}`;
  const isInherited = tenant !== undefined && owner === "fleet";
  const mayLift = status === "active" && !isInherited && may(tenant === undefined ? "liftFleet" : "lift");
  const aside = (
    <>
      {isInherited && may("getFleetReceipt") && <a href={`${CONSOLE}/revocations/${id}`}>The fleet's receipt</a>}
      {mayLift && (
        <Post to={`${path}/lift`} confirm="Lift this revocation? What it covers will work again at once.">
          Lift
        </Post>
      )}
    </>
  );
  return show(
    "Receipt",
    <>
      <Heading
        title="Receipt"
        hint={
          <>
            <Target target={target} /> <Badge label={STATUS_LABELS[status]} />
          </>
        }
        aside={aside}
      />
      <Live id="summary">
        <div class="card">
          <div class="notice">
            <Outcome receipt={receipt} subject={["One agent", "Agents"]} />
          </div>
          {"tenants" in receipt && <Spread status={status} tenants={receipt.tenants} />}
          {"uncounted" in receipt && receipt.uncounted > 0 && (
            <p class="notice warn">
              The attempts in {count(receipt.uncounted, "tenant")} could not be counted just now.
            </p>
          )}
          <Facts
            of={{
              Id: <code>{id}</code>,
              "Made by": (
                <>
                  <Name>{receipt.by}</Name>{" "}
                  <span class="muted">
                    for the {owner}, at revision {receipt.revision}
                  </span>
                </>
              ),
              Reason: reason && <Text>{reason}</Text>,
              Message: message && <Text>{message}</Text>,
              Condition: target.when && (
                <code>
                  <Text>{target.when}</Text>
                </code>
              ),
              Expires: expiresAt && <Time at={expiresAt} />,
              "Issued before": issuedBefore && <Time at={issuedBefore} />,
              "Ended by": endedBy && <Name>{endedBy}</Name>,
            }}
          />
        </div>
      </Live>
      <Section title="Agents">
        <Live id="agents">
          <Table
            columns={AGENT_COLUMNS}
            rows={agents.slice(0, AGENTS_SHOWN).map((agent) => agentCells(agent, base))}
            empty="No agent has been told or has tried since."
          />
          {agents.length > AGENTS_SHOWN && <p class="muted">The API's receipt has all {agents.length}.</p>}
        </Live>
      </Section>
      <Section title="Timeline">
        <Live id="timeline">
          {!calls && <AuditUnavailable />}
          <div class="card">
            <Timeline
              receipt={{ ...receipt, agents: agents.slice(0, AGENTS_SHOWN) }}
              events={calls?.events ?? []}
              withUsers
            />
          </div>
          <More path={path} next={calls?.next ?? null} />
        </Live>
      </Section>
    </>,
  );
}

export async function liftNow({ c, ask, tenant, base }: Desk): Promise<Response> {
  const { id } = await ask(tenant === undefined ? "liftFleet" : "lift");
  return c.redirect(`${base}/revocations/${id}`, 303);
}
