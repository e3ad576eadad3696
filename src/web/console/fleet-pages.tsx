import { Problem } from "../../policy/problem.ts";
import { Badge, Field, Heading, More, Post, Section, Table } from "../parts.tsx";
import { count, Name, Time } from "../text.tsx";
import { type Answer, baseOf, CONSOLE, type Desk, Mistake, orMistake, statusOf } from "./desk.tsx";

export async function tenantsPage({ c, operator, ask, may, form, show }: Desk, mistake?: Problem): Promise<Response> {
  const wanted = operator.tenant ?? form.open;
  if (wanted !== undefined) return c.redirect(baseOf(wanted), 303);
  const { tenants, total, next } = await ask("listTenants", { query: { cursor: form.cursor, limit: "100" } });
  const rows = tenants.map(({ name, status, template, createdAt }) => [
    <>
      <a href={baseOf(name)}>
        <b>{name}</b>
      </a>{" "}
      {status === "deleting" && <Badge label={["Being deleted", "warn"]} />}
    </>,
    template ?? <span class="muted">None</span>,
    <Time at={createdAt} />,
  ]);
  const isFirst = total === 0;
  return show(
    "Tenants",
    <>
      {isFirst ? (
        <Heading
          title="Welcome to Callgate"
          hint="Three steps: make a tenant, add an MCP server to it, and connect an agent."
        />
      ) : (
        <>
          <Heading
            title="Tenants"
            hint={`${count(total, "tenant")}, each with servers, rules and an audit of its own.`}
            aside={
              <a class="button danger" href={`${CONSOLE}/revoke`}>
                Kill switch…
              </a>
            }
          />
          {total > tenants.length && (
            <form class="row bottom" action={CONSOLE}>
              <Field label="Go to a tenant" name="open" required />
              <button>Open</button>
            </form>
          )}
          <Table columns={["Tenant", "Template", "Made"]} rows={rows} empty="There are no more tenants." />
          <More path={CONSOLE} next={next} />
        </>
      )}
      {may("putTenant") && (
        <Section title="Make a tenant" hint="One for your company, or one for each of your customers.">
          <form class="card" method="post" action={`${CONSOLE}/tenants`}>
            <Mistake of={mistake} />
            <div class="row bottom">
              <Field label="Name" name="name" values={form} placeholder="acme" required />
              <button class="primary">Make tenant</button>
            </div>
          </form>
        </Section>
      )}
    </>,
    statusOf(mistake),
  );
}

export async function createTenant(desk: Desk): Promise<Response> {
  const { name = "" } = desk.form;
  const headers = new Headers({ "if-none-match": "*" });
  const made = await orMistake(desk.ask("putTenant", { params: { tenant: name }, body: {}, headers }));
  return made instanceof Problem ? tenantsPage(desk, made) : desk.c.redirect(baseOf(name), 303);
}

const ROLE_OPTIONS = {
  read: "read: look, change nothing",
  revoke: "revoke: also take access away",
  admin: "admin: also give it",
};

export async function tokensPage(
  { ask, may, form, show }: Desk,
  made?: Answer<"createToken"> | Problem,
): Promise<Response> {
  const { tokens } = await ask("listTokens");
  const values = made instanceof Problem ? form : {};
  const rows = tokens.map(({ id, name, role, tenant, createdAt, expiresAt }) => [
    <Name>{name}</Name>,
    role,
    tenant ?? "All",
    <>
      <Time at={createdAt} />
      {expiresAt && (
        <p class="muted small">
          Expires <Time at={expiresAt} />
        </p>
      )}
    </>,
    may("deleteToken") && (
      <Post
        to={`${CONSOLE}/tokens/${id}/delete`}
        look="danger"
        about={name}
        confirm={`Delete the token ${name} for good?`}
      >
        Delete
      </Post>
    ),
  ]);
  return show(
    "Tokens",
    <>
      <Heading title="Tokens" hint="For operators and automation. Every change is recorded under its token's name." />
      {made && !(made instanceof Problem) && (
        <div class="card">
          <p class="notice good" role="status">
            Copy this token now. It is not shown again.
          </p>
          <pre>{made.token}</pre>
        </div>
      )}
      {may("createToken") && (
        <Section title="Make a token">
          <form class="card" method="post" action={`${CONSOLE}/tokens`}>
            <Mistake of={made} />
            <div class="fields roomy">
              <Field label="Name" name="name" values={values} required />
              <Field label="Role" name="role" values={values} options={ROLE_OPTIONS} />
              <Field label="Tenant" hint="blank for all" name="tenant" values={values} />
            </div>
            <div class="actions">
              <button class="primary">Make token</button>
            </div>
          </form>
        </Section>
      )}
      <Table columns={["Name", "Role", "Tenant", "Made", ""]} rows={rows} empty="There are no named tokens yet." />
    </>,
    statusOf(made),
  );
}

export async function createToken(desk: Desk): Promise<Response> {
  return tokensPage(desk, await orMistake(desk.ask("createToken", { body: desk.form })));
}
