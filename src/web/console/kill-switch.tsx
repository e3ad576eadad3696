import type { Child } from "hono/jsx";
import { isoTime } from "../../policy/fields.ts";
import { invalid, Problem } from "../../policy/problem.ts";
import { selectorShape } from "../../policy/selector.ts";
import { EXACT, type Form } from "../forms.ts";
import { Check, Facts, Field, Heading, Hidden, Section, withQuery } from "../parts.tsx";
import { Target } from "../receipt.tsx";
import { Name, Time } from "../text.tsx";
import { type Answer, type Desk, Mistake, orMistake, statusOf } from "./desk.tsx";

type Preview = Extract<Answer<"revoke" | "revokeFleet">, { dryRun: true }>;

const FIELDS = Object.keys(selectorShape);
const SPANS = { "": "Until it is lifted", "15m": "For 15 minutes", "60m": "For an hour", "1440m": "For a day" };
/** Tools, callers or tenants that a preview names. */
const NAMED = 12;

/** Trimmed, "alice " would revoke alice and miss the one who was meant. */
function previewUrl(base: string, target: Form): string {
  const isPadded = Object.values(target).some((name) => name !== name?.trim());
  return withQuery(`${base}/revoke`, { ...target, [EXACT]: isPadded ? "1" : undefined });
}

/** The first click of two: it leads to the preview. */
export function RevokeButton({
  base,
  target,
  children = "Revoke",
}: {
  base: string;
  target: Form;
  children?: string;
}): Child {
  return (
    <a
      class="button danger"
      href={previewUrl(base, target)}
      aria-label={`${children} ${Object.values(target).join(" ")}`}
    >
      {children}…
    </a>
  );
}

/** A name that leads to the preview of revoking what it names. */
export function Revocable({ base, target, children }: { base: string; target: Form; children: Child }): Child {
  return (
    <a class="quiet" href={previewUrl(base, target)} title="Preview revoking this">
      {children}
    </a>
  );
}

/** A user or an agent in a list. */
export function Who({ base, user, agent }: { base: string; user?: string; agent?: string | null }): Child {
  const name = user ?? agent;
  return (
    name && (
      <Revocable base={base} target={{ user, agent: agent ?? undefined }}>
        <Name>{name}</Name>
      </Revocable>
    )
  );
}

function Some({ names }: { names: string[] }): Child {
  if (names.length === 0) return "None so far";
  return (
    <>
      {names.slice(0, NAMED).map((name, at) => (
        <>
          {at > 0 && ", "}
          <Name>{name}</Name>
        </>
      ))}
      {names.length > NAMED && ` and ${names.length - NAMED} more`}
    </>
  );
}

function Coverage({ preview }: { preview: Preview }): Child {
  const { tools, callers, running, lastAllowedAt } = preview;
  const tenants = "tenants" in preview ? preview.tenants : undefined;
  return (
    <Facts
      of={{
        Tenants: tenants && (
          <>
            {tenants.affected} of {tenants.total}: <Some names={tenants.names} />
          </>
        ),
        "Not asked": tenants?.unasked || undefined,
        Tools: <Some names={[...new Set(tools.map(({ server, tool }) => `${server}/${tool}`))]} />,
        Callers:
          typeof callers === "number" ? (
            callers
          ) : (
            <Some names={callers.map(({ user, agent }) => (agent ? `${user} (${agent})` : user))} />
          ),
        "Running calls": running,
        "Last allowed": lastAllowedAt ? <Time at={lastAllowedAt} /> : "Not lately",
      }}
    />
  );
}

function aimOf(form: Form): Form {
  return Object.fromEntries([...FIELDS, "force", "all"].map((field) => [field, form[field]]));
}

function Confirmation({ desk, preview }: { desk: Desk; preview: Preview }): Child {
  const { base, form, tenant, may } = desk;
  return (
    <div class="card">
      <h2>
        This revokes <Target target={preview.target} />
        {tenant === undefined && " in every tenant"}
      </h2>
      <Coverage preview={preview} />
      <p class="muted small">
        It also covers whatever matches later. Running calls are stopped; what they have done is not undone.
      </p>
      {may(tenant === undefined ? "revokeFleet" : "revoke") ? (
        <form class="stack" method="post" action={`${base}/revoke`}>
          <Hidden fields={{ ...aimOf(form), [EXACT]: form[EXACT] }} />
          <div class="fields roomy">
            <Field label="Reason" hint="for operators" name="reason" values={form} />
            <Field label="Message" hint="for users and agents" name="message" values={form} />
            <Field label="How long" name="span" values={form} options={SPANS} />
          </div>
          <div class="actions">
            <button class="primary danger">Revoke now</button>
          </div>
        </form>
      ) : (
        <p class="notice">Your token can preview a revocation, but not make one.</p>
      )}
    </div>
  );
}

async function askToRevoke(
  { ask, tenant, form }: Desk,
  dryRun?: "1",
): Promise<Answer<"revoke" | "revokeFleet"> | Problem> {
  const { reason, message, span, force, all } = form;
  if (!Object.hasOwn(SPANS, span ?? "")) return invalid([{ field: "span", message: "Choose how long from the list." }]);
  const expiresAt = span === undefined ? undefined : isoTime(Date.now() + Number.parseInt(span, 10) * 60_000);
  const body = { ...aimOf(form), reason, message, expiresAt, force: force !== undefined, all: all !== undefined };
  return orMistake(ask(tenant === undefined ? "revokeFleet" : "revoke", { query: { dryRun }, body }));
}

export async function previewPage(desk: Desk, mistake?: Problem): Promise<Response> {
  const { base, form, show } = desk;
  const isAimed = Object.values(aimOf(form)).some(Boolean);
  const preview = isAimed ? await askToRevoke(desk, "1") : undefined;
  const isReady = preview !== undefined && "dryRun" in preview;
  return show(
    "Kill switch",
    <>
      <Heading
        title="Kill switch"
        hint="Nothing changes until you have seen what it covers. Then it holds from the next call."
      />
      <Mistake of={mistake ?? preview} />
      {isReady && <Confirmation desk={desk} preview={preview} />}
      <Section
        title={isReady ? "Change what it covers" : "What to revoke"}
        hint="All the fields that you fill in must match. A tool may have * in it."
      >
        <form class="card" action={`${base}/revoke`}>
          <div class="fields many">
            {FIELDS.map((name) => (
              <Field
                label={name === "when" ? "Condition" : name.replace(/^./, (first) => first.toUpperCase())}
                name={name}
                values={form}
              />
            ))}
          </div>
          <Check name="force" values={form}>
            Force: accept names that have never been seen
          </Check>
          <Check name="all" values={form}>
            All: with no field filled in, revoke everything for everyone
          </Check>
          <div class="actions">
            <button class={isReady ? undefined : "primary"}>Preview</button>
          </div>
        </form>
      </Section>
    </>,
    statusOf(mistake ?? preview),
  );
}

export async function revokeNow(desk: Desk): Promise<Response> {
  const receipt = await askToRevoke(desk);
  if (receipt instanceof Problem) return previewPage(desk, receipt);
  return desk.c.redirect(`${desk.base}/revocations/${"id" in receipt ? receipt.id : ""}`, 303);
}
