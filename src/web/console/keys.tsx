import type { Child } from "hono/jsx";
import { Problem } from "../../policy/problem.ts";
import { Field, Heading, Post, Section, Table } from "../parts.tsx";
import { Name, Time } from "../text.tsx";
import { type Answer, type Desk, listOf, Mistake, orMistake, statusOf } from "./desk.tsx";
import { Who } from "./kill-switch.tsx";

/** The settings that most MCP clients take. */
export function ClientConfig({ url, token }: { url: string; token: string }): Child {
  const callgate = { type: "http", url, headers: { Authorization: `Bearer ${token}` } };
  return <pre>{JSON.stringify({ mcpServers: { callgate } }, null, 2)}</pre>;
}

export function CallerFields({ form }: Pick<Desk, "form">): Child {
  return (
    <>
      <Field label="User" name="user" values={form} required />
      <Field label="Agent" name="agent" values={form} />
      <Field label="Groups" placeholder="support, finance" name="groups" values={form} />
      <Field label="Scopes" placeholder="read, write" name="scopes" values={form} />
    </>
  );
}

export function callerOf({ form: { user, agent, groups, scopes } }: Desk): object {
  return { user, agent, groups: listOf(groups), scopes: listOf(scopes) };
}

export async function keysPage(
  { ask, may, origin, tenant, base, form, show }: Desk,
  made?: Answer<"createKey"> | Problem,
): Promise<Response> {
  const { keys } = await ask("listKeys");
  const rows = keys.map(({ id, user, agent, groups, scopes, createdAt, expiresAt }) => [
    <Who base={base} user={user} />,
    <Who base={base} agent={agent} />,
    groups.length + scopes.length > 0 && <Name>{[...groups, ...scopes].join(", ")}</Name>,
    <code>{id}</code>,
    <>
      <Time at={createdAt} />
      {expiresAt && (
        <p class="muted small">
          Expires <Time at={expiresAt} />
        </p>
      )}
    </>,
    may("deleteKey") && (
      <Post
        to={`${base}/keys/${id}/delete`}
        look="danger"
        about={id}
        confirm="Delete this key for good? Its agent will stop working."
      >
        Delete
      </Post>
    ),
  ]);
  return show(
    "Keys",
    <>
      <Heading title="Keys" hint="A key stands for one user and one agent. Deleting it stops its running calls." />
      {made && !(made instanceof Problem) && (
        <div class="card">
          <p class="notice good" role="status">
            Copy this key now. It is not shown again.
          </p>
          <pre id="new-key">{made.key}</pre>
          <p>In the agent's MCP settings:</p>
          <ClientConfig url={`${origin}/t/${tenant}/mcp`} token={made.key} />
        </div>
      )}
      {may("createKey") && (
        <Section title="Make a key">
          <form class="card" method="post" action={`${base}/keys`}>
            <Mistake of={made} />
            <div class="fields">
              <CallerFields form={made instanceof Problem ? form : {}} />
            </div>
            <div class="actions">
              <button class="primary">Make key</button>
            </div>
          </form>
        </Section>
      )}
      <Table
        columns={["User", "Agent", "Groups, scopes", "Id", "Made", ""]}
        rows={rows}
        empty="There are no keys yet."
      />
    </>,
    statusOf(made),
  );
}

export async function createKey(desk: Desk): Promise<Response> {
  return keysPage(desk, await orMistake(desk.ask("createKey", { body: callerOf(desk) })));
}
