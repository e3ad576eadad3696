import type { Child } from "hono/jsx";
import { Problem } from "../../policy/problem.ts";
import { fits, type Selector, toolPatterns } from "../../policy/selector.ts";
import type { PendingDefinition } from "../../tenant/catalogue/definitions.ts";
import type { ServerStatus, VersionStatus } from "../../tenant/config/status.ts";
import { diffLines } from "../diff-lines.ts";
import { indentJson } from "../indent-json.ts";
import { Badge, Facts, Heading, type Label, Post, Section, Table } from "../parts.tsx";
import { count, Name, Text, Time } from "../text.tsx";
import type { Desk } from "./desk.tsx";
import { RevokeButton } from "./kill-switch.tsx";

export const HEALTH_LABELS: Record<VersionStatus["health"], Label> = {
  ok: ["Healthy", "good"],
  failing: ["Failing", "warn"],
  down: ["Down", "bad"],
  per_user: ["Connected by each user", "plain"],
};

function Diff({ definition, accepted }: PendingDefinition): Child {
  const linesOf = (json: string | null): string[] => (json === null ? [] : indentJson(json).split("\n"));
  return (
    <pre class="diff">
      {diffLines(linesOf(accepted), linesOf(definition)).map(({ change, text }) => {
        if (change === "same")
          return (
            <span>
              {"  "}
              <Text>{text}</Text>
            </span>
          );
        return change === "added" ? (
          <ins>
            + <Text>{text}</Text>
          </ins>
        ) : (
          <del>
            - <Text>{text}</Text>
          </del>
        );
      })}
    </pre>
  );
}

function Version({
  base,
  name,
  server,
  version,
}: {
  base: string;
  name: string;
  server: ServerStatus;
  version: string;
}): Child {
  const { url, health, problem, protocolVersion, readAt, tools, prompts, resources, calls, errors, latencyMs } = server
    .versions[version] as VersionStatus;
  return (
    <div class="card">
      <div class="row">
        <h3 class="grow">
          {version} <Badge label={HEALTH_LABELS[health]} />{" "}
          {version === server.default && <Badge label={["Default", "plain"]} />}{" "}
          {version === server.canary?.version && <Badge label={[`Canary, ${server.canary.percent}%`, "plain"]} />}
        </h3>
        {Object.keys(server.versions).length > 1 && <RevokeButton base={base} target={{ server: name, version }} />}
      </div>
      {problem && (
        <p class="notice warn">
          <Text>{problem}</Text>
        </p>
      )}
      <Facts
        of={{
          URL: (
            <code>
              <Text>{url}</Text>
            </code>
          ),
          Protocol: protocolVersion,
          "Last read": readAt && <Time at={readAt} />,
          Offers: [count(tools.length, "tool"), count(prompts, "prompt"), count(resources, "resource")].join(", "),
          "Calls in 24 h": calls,
          Errors: calls > 0 && `${errors} (${((100 * errors) / calls).toFixed(1)}%)`,
          Latency: latencyMs && `p50 ${latencyMs.p50} ms, p95 ${latencyMs.p95} ms, p99 ${latencyMs.p99} ms`,
        }}
      />
    </div>
  );
}

/** Whether a revocation names this tool or its server, and if so for whom. */
function revokedLabel(targets: Selector[], server: string, tool: string): Label | undefined {
  const covering = targets.filter(
    (target) => target.server === server && toolPatterns(target).some((pattern) => fits(pattern, tool)),
  );
  if (covering.length === 0) return undefined;
  const isTotal = covering.some((target) =>
    Object.keys(target).every((field) => field === "server" || field === "tool"),
  );
  return isTotal ? ["Revoked", "bad"] : ["Revoked for some", "warn"];
}

export async function serverPage({ c, ask, may, base, show }: Desk): Promise<Response> {
  const name = c.req.param("server") ?? "";
  const [{ servers }, { revocations }] = await Promise.all([ask("status"), ask("listRevocations")]);
  const server = Object.hasOwn(servers, name) ? servers[name] : undefined;
  if (!server) throw new Problem(404, "This tenant has no such server.");
  const path = `${base}/servers/${name}`;
  const versions = Object.entries(server.versions);
  const targets = revocations.map(({ target, issuedBefore }) => ({ ...target, ...(issuedBefore && { issuedBefore }) }));
  const offers = versions.flatMap(([version, { tools }]) => tools.map((tool) => ({ ...tool, version })));
  const rows = Array.from(
    Map.groupBy(offers, (tool) => tool.name),
    ([tool, offered]) => {
      const label = revokedLabel(targets, name, tool);
      return [
        <>
          <Name code>{tool}</Name> {label && <Badge label={label} />}{" "}
          {server.changed.some((each) => each.name === tool) && <Badge label={["Changed", "warn"]} />}
        </>,
        <code>{offered[0]?.exposed}</code>,
        offered.map(({ version }) => version).join(", "),
        <RevokeButton base={base} target={{ server: name, tool }} />,
      ];
    },
  );
  const withheld = versions.flatMap(([version, each]) =>
    each.withheld.map((item) => [<Name code>{item.name}</Name>, version, <Text>{item.reason}</Text>]),
  );
  return show(
    name,
    <>
      <Heading
        title={name}
        hint={
          server.definitions === "pinned"
            ? "Definitions are pinned: a tool that changes is withheld until you accept it."
            : "Definitions are live: agents get what the server offers now."
        }
        aside={
          <>
            {may("refreshServer") && <Post to={`${path}/refresh`}>Read again</Post>}
            <RevokeButton base={base} target={{ server: name }}>
              Revoke server
            </RevokeButton>
          </>
        }
      />
      {server.changed.length > 0 && (
        <Section
          title="Changes to review"
          hint="A model reads these words as instructions. Accept only what you would say to it yourself."
        >
          {server.changed.map((change) => (
            <div class="card">
              <div class="row">
                <h3 class="grow">
                  <Name>{change.name}</Name>{" "}
                  <Badge label={[`${change.accepted === null ? "New" : "Changed"} in ${change.version}`, "warn"]} />
                </h3>
                {may("acceptDefinitions") && (
                  <Post to={`${path}/accept`} fields={{ digest: change.digest }} look="primary" about={change.name}>
                    Accept
                  </Post>
                )}
              </div>
              <Diff {...change} />
            </div>
          ))}
        </Section>
      )}
      <Section title="Versions">
        <div class="columns">
          {versions.map(([version]) => (
            <Version base={base} name={name} server={server} version={version} />
          ))}
        </div>
      </Section>
      <Section title="Tools">
        <Table
          columns={["Tool", "Agents call it", "Versions", ""]}
          rows={rows}
          empty="No tools have been read from this server yet."
        />
      </Section>
      {withheld.length > 0 && (
        <Section title="Withheld" hint="Clients would reject these, and might drop the whole list with them.">
          <Table columns={["Name", "Version", "Why"]} rows={withheld} empty="" />
        </Section>
      )}
    </>,
  );
}
