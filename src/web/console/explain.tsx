import type { Child } from "hono/jsx";
import { parseJson } from "../../api/invoke.ts";
import { withMembers } from "../../policy/json.ts";
import { invalid, Problem } from "../../policy/problem.ts";
import { REFUSAL_LABELS } from "../events.tsx";
import { Badge, Facts, Field, Heading } from "../parts.tsx";
import { type Answer, type Desk, Mistake, orMistake, statusOf } from "./desk.tsx";
import { CallerFields, callerOf } from "./keys.tsx";

/** The arguments go in as they were typed, since parsing them would round what a call would not. */
async function askWhy(desk: Desk): Promise<Answer<"explain">> {
  const { server, tool, arguments: args = "{}" } = desk.form;
  try {
    parseJson(args);
  } catch (error) {
    throw invalid([{ field: "arguments", message: (error as Problem).message.replace("The body", "This") }]);
  }
  return desk.ask("explain", {
    text: withMembers(JSON.stringify({ ...callerOf(desk), server, tool }), { arguments: args }),
  });
}

function Verdict({
  base,
  answer: { decision, rule, version, retryAfterMs, revision },
}: {
  base: string;
  answer: Answer<"explain">;
}): Child {
  return (
    <div class="card" role="status">
      <Facts
        of={{
          Decision: (
            <>
              <Badge label={decision === "allowed" ? ["Allowed", "good"] : REFUSAL_LABELS[decision]} />{" "}
              <code>{decision}</code>
            </>
          ),
          Rule:
            rule === null ? (
              "None applies"
            ) : (
              <a href={rule.includes("[") ? `${base}/config` : `${base}/revocations/${rule}`}>
                <code>{rule}</code>
              </a>
            ),
          Version: version,
          "Retry after": retryAfterMs && `${Math.ceil(retryAfterMs / 1000)} s`,
          Revision: revision,
        }}
      />
    </div>
  );
}

export async function explainPage(desk: Desk): Promise<Response> {
  const { c, base, form, show } = desk;
  const answer = c.req.method === "POST" ? await orMistake(askWhy(desk)) : undefined;
  return show(
    "Explain",
    <>
      <Heading
        title="Explain"
        hint="What a call would get, by the code that decides calls. Nothing is sent to the server."
      />
      <Mistake of={answer} />
      {answer && !(answer instanceof Problem) && <Verdict base={base} answer={answer} />}
      <form class="card" method="post" action={`${base}/explain`}>
        <div class="fields">
          <CallerFields form={form} />
          <Field label="Server" name="server" values={form} required />
          <Field label="Tool" name="tool" values={form} required />
        </div>
        <Field label="Arguments" hint="as JSON" name="arguments" values={form} rows={4} placeholder="{}" />
        <div class="actions">
          <button class="primary">Explain</button>
        </div>
      </form>
    </>,
    statusOf(answer),
  );
}
