import type { Child } from "hono/jsx";
import type { Problem } from "../../policy/problem.ts";
import type { ServerStatus } from "../../tenant/config/status.ts";
import { Badge, Check, Facts, Field, Heading, Live, Section, Table } from "../parts.tsx";
import { Target } from "../receipt.tsx";
import { count, Text, Time } from "../text.tsx";
import { type Desk, Mistake, statusOf } from "./desk.tsx";
import { ClientConfig } from "./keys.tsx";
import { RevokeButton } from "./kill-switch.tsx";
import { AGENT_COLUMNS, agentCells } from "./revocations.tsx";
import { HEALTH_LABELS } from "./server.tsx";

const STALE_SHOWN = 20;

function AddServer({ desk: { base, form, may }, mistake }: { desk: Desk; mistake?: Problem }): Child {
  if (!may("putTenant")) return <p class="muted">Adding a server takes a token with the role admin.</p>;
  return (
    <form class="stack" method="post" action={`${base}/servers`}>
      <Mistake of={mistake} />
      <div class="fields roomy">
        <Field label="Name" name="name" values={form} placeholder="stripe" required />
        <Field label="URL" name="url" type="url" values={form} placeholder="https://mcp.example.com/mcp" required />
        <Field label="Bearer token" hint="if needed" name="token" type="password" />
      </div>
      <Check name="grant" values={mistake ? form : { grant: "on" }}>
        Grant its tools to every user of this tenant
      </Check>
      <div class="actions">
        <button class="primary">Add server</button>
      </div>
    </form>
  );
}

function serverCells(
  base: string,
  name: string,
  { health, problem, changed, versions, ...server }: ServerStatus,
): Child[] {
  const total = (figure: "calls" | "errors"): string =>
    Object.values(versions)
      .reduce((sum, version) => sum + version[figure], 0)
      .toLocaleString("en");
  return [
    <a href={`${base}/servers/${name}`}>
      <b>{name}</b>
    </a>,
    <>
      <Badge label={HEALTH_LABELS[health]} />{" "}
      {changed.length > 0 && <Badge label={[`${count(changed.length, "change")} to review`, "warn"]} />}
      {problem && (
        <p class="muted small">
          <Text>{problem}</Text>
        </p>
      )}
    </>,
    Object.keys(versions).join(", "),
    versions[server.default]?.tools.length ?? 0,
    total("calls"),
    total("errors"),
    <RevokeButton base={base} target={{ server: name }} />,
  ];
}

export async function overviewPage(desk: Desk, mistake?: Problem): Promise<Response> {
  const { ask, origin, tenant = "", base, show } = desk;
  const [status, { agents: stale }, { approvals }] = await Promise.all([
    ask("status"),
    ask("staleAgents"),
    ask("listApprovals"),
  ]);
  const servers = Object.entries(status.servers);
  const isUsed = servers.some(([, { versions }]) => Object.values(versions).some(({ calls }) => calls > 0));
  const url = `${origin}/t/${tenant}/mcp`;
  const waiting = approvals.filter((approval) => approval.status === "pending").length;
  return show(
    tenant,
    <>
      <Heading
        title={tenant}
        hint={
          <>
            Agents connect to <code>{url}</code>
          </>
        }
        aside={
          <a class="button danger" href={`${base}/revoke`}>
            Kill switch…
          </a>
        }
      />
      {servers.length === 0 ? (
        <Section
          title="First, add a server"
          hint="Any MCP server that speaks Streamable HTTP. Callgate reads its tools at once."
        >
          <div class="card">
            <AddServer desk={desk} mistake={mistake} />
          </div>
        </Section>
      ) : (
        <>
          <Live id="figures">
            <Facts
              look="figures"
              of={{
                "Running calls": status.running,
                "Awaiting approval": waiting,
                "Stale agents": new Set(stale.map(({ user, agent }) => JSON.stringify([user, agent]))).size,
                Revision: status.revision,
              }}
            />
          </Live>
          <Section title="Servers">
            <Live id="servers">
              <Table
                columns={["Server", "Health", "Versions", "Tools", "Calls in 24 h", "Errors", ""]}
                rows={servers.map(([name, server]) => serverCells(base, name, server))}
                empty=""
              />
            </Live>
            <details open={mistake !== undefined}>
              <summary>Add a server</summary>
              <div class="card">
                <AddServer desk={desk} mistake={mistake} />
              </div>
            </details>
          </Section>
        </>
      )}
      {!isUsed && (
        <Section title={servers.length === 0 ? "Then connect an agent" : "Connect an agent"}>
          <div class="card">
            <p>
              <a href={`${base}/keys`}>Make a key</a> for the user that it acts for, and put it in the agent's MCP
              settings:
            </p>
            <ClientConfig url={url} token="YOUR_KEY" />
          </div>
        </Section>
      )}
      <Live id="attention">
        {stale.length > 0 && (
          <Section
            title="Stale agents"
            hint="They go on calling what was revoked, and have not listed their tools since. Every such call is refused."
          >
            <Table
              columns={[...AGENT_COLUMNS.slice(0, -1), "Revoked"]}
              rows={stale.slice(0, STALE_SHOWN).map((agent) => [
                ...agentCells(agent, base).slice(0, -1),
                <a href={`${base}/revocations/${agent.revocation}`}>
                  <Target target={agent.target} />
                </a>,
              ])}
              empty=""
            />
          </Section>
        )}
      </Live>
      <Live id="rejections">
        {status.rejections.length > 0 && (
          <Section title="Credentials turned away lately">
            <Table
              columns={["Reason", "Times", "Last"]}
              rows={status.rejections.map(({ reason, count: times, lastAt }) => [
                <Text>{reason}</Text>,
                times,
                <Time at={lastAt} />,
              ])}
              empty=""
            />
          </Section>
        )}
      </Live>
    </>,
    statusOf(mistake),
  );
}
