import type { Child } from "hono/jsx";
import { fingerprint } from "../../policy/digest.ts";
import type { ConnectionInfo } from "../../tenant/connections/connections.ts";
import type { OwnTool } from "../../tenant/self-service/own-tools.ts";
import { Badge, type Label, Live, Post, withQuery } from "../parts.tsx";
import { count, Name, Text, Time } from "../text.tsx";
import { type Overview, Removal } from "./removal.tsx";

const LABELS: Record<ConnectionInfo["status"], Label> = {
  connected: ["Connected", "good"],
  shared: ["Available", "good"],
  not_connected: ["Not connected", "plain"],
  removed: ["Removed", "bad"],
};

function explanation({ status, connectedAt, ban }: ConnectionInfo): Child {
  if (ban || status === "removed") return "Your agents cannot use it.";
  if (status === "not_connected") return "Connect your account to let your agents use it.";
  if (status === "shared") return "Set up by your organisation. Your agents can use it.";
  return (
    <>
      Your agents use it as you
      {connectedAt && (
        <>
          , since <Time at={connectedAt} />
        </>
      )}
      .
    </>
  );
}

function Buttons({
  connection: { server, kind, status, ban },
  home,
}: {
  connection: ConnectionInfo;
  home: string;
}): Child {
  const action = (name: string): string => withQuery(`${home}/do/${name}`, { server });
  const isOff = status === "removed" || status === "not_connected";
  if (!isOff)
    return (
      <Post to={action("remove-connection")} look="danger" about={server}>
        Remove
      </Post>
    );
  if (ban) return null;
  if (kind !== "oauth")
    return (
      <Post to={action("restore-connection")} about={server}>
        Restore
      </Post>
    );
  return (
    <Post to={`${home}/connections/${server}/connect`} look="primary" about={server}>
      Connect
    </Post>
  );
}

function ToolSwitch({ tool: own, home }: { tool: OwnTool; home: string }): Child {
  const { server, tool, description, status, revocation } = own;
  // The answer to the post leads back to this switch, so that someone on a keyboard keeps their place.
  const anchor = `tool-${fingerprint([server, tool])}`;
  const change = revocation
    ? withQuery("restore", { id: revocation, server, anchor })
    : withQuery("remove-tool", { server, tool, anchor });
  return (
    <li class="row">
      <div class="grow">
        <span id={`${anchor}-name`}>
          <Name code>{tool}</Name>
        </span>{" "}
        {status === "blocked" && <Badge label={["Withheld by an administrator", "warn"]} />}
        {description && (
          <p class="muted small clamp">
            <Text>{description.replace(/\s+/g, " ")}</Text>
          </p>
        )}
      </div>
      {revocation && (
        <a class="small" href={`${home}/receipts/${revocation}`}>
          Receipt
        </a>
      )}
      <form method="post" action={`${home}/do/${change}`}>
        <button
          id={anchor}
          role="switch"
          aria-checked={String(status === "on")}
          aria-labelledby={`${anchor}-name`}
          disabled={status === "blocked"}
        />
      </form>
    </li>
  );
}

interface ConnectionProps {
  connection: ConnectionInfo;
  tools: OwnTool[];
  /** Whether its tools are unfolded. */
  isOpen: boolean;
  overview: Overview;
}

export function Connection({ connection, tools, isOpen, overview }: ConnectionProps): Child {
  const { server, status, revocation, ban } = connection;
  const on = tools.filter((tool) => tool.status === "on").length;
  return (
    <li class="card" id={`server-${server}`}>
      <Live id={`live-${server}`}>
        <div class="row">
          <span class="avatar" aria-hidden="true">
            {server[0]}
          </span>
          <div class="grow">
            <h3>
              {server} <Badge label={ban ? ["Blocked", "bad"] : LABELS[status]} />
            </h3>
            <p class="muted small">{explanation(connection)}</p>
          </div>
          <Buttons connection={connection} home={overview.home} />
        </div>
        <Removal id={revocation} overview={overview} />
        <Removal id={ban?.revocation} overview={overview} />
      </Live>
      {!ban && status !== "removed" && tools.length > 0 && (
        <details open={isOpen}>
          <summary class="small">
            {on} of {count(tools.length, "tool")} on
          </summary>
          <ul class="list inner">
            {tools.map((tool) => (
              <ToolSwitch tool={tool} home={overview.home} />
            ))}
          </ul>
        </details>
      )}
    </li>
  );
}
