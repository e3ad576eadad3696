import type { Child } from "hono/jsx";
import type { ApprovalView } from "../tenant/calls/approvals.ts";
import { indentJson } from "./indent-json.ts";
import { Badge, Facts, Heading, type Label, Post } from "./parts.tsx";
import { hasHidden, Name, Text, Time } from "./text.tsx";

const LABELS: Record<ApprovalView["status"], Label> = {
  pending: ["Waiting", "warn"],
  approved: ["Approved", "good"],
  denied: ["Denied", "bad"],
  used: ["Approved and used", "plain"],
};

const MEANINGS: Record<ApprovalView["status"], string> = {
  pending: "Nothing has been sent yet. A yes lets the agent make this call once, with exactly these arguments.",
  approved: "The agent can now make this call once. Tell it to try again.",
  denied: "The call will not be made.",
  used: "The call has been made. Another would need a new approval.",
};

/** Each leads to the page with its arguments, so that nobody approves a call unread. */
export function ApprovalList({ approvals, path }: { approvals: ApprovalView[]; path: string }): Child {
  return (
    <ul class="card flush list">
      {approvals.map(({ id, agent, user, server, tool, status, createdAt, canDecide }) => (
        <li class="row">
          <div class="grow">
            <p>
              <b>
                <Name>{server}</Name> / <Name>{tool}</Name>
              </b>{" "}
              <Badge label={LABELS[status]} />
            </p>
            <p class="muted small">
              Asked by <Name>{agent ?? "an agent"}</Name> for <Name>{user}</Name> at <Time at={createdAt} />
            </p>
          </div>
          <a class={canDecide ? "button primary" : "button"} href={`${path}/${id}`}>
            {canDecide ? "Review" : "View"}
          </a>
        </li>
      ))}
    </ul>
  );
}

function Arguments({ json }: { json: string }): Child {
  const text = indentJson(json);
  return (
    <>
      <h2>Arguments</h2>
      {hasHidden(text) && (
        <p class="notice warn">
          These hold characters that are invisible or that reorder text. Each is highlighted, as its code.
        </p>
      )}
      <pre>
        <Text>{text}</Text>
      </pre>
    </>
  );
}

interface ReviewProps {
  approval: ApprovalView;
  /** Where each decision is posted. One that the reader may not make is absent. */
  approve?: string;
  deny?: string;
}

export function Review({ approval, approve, deny }: ReviewProps): Child {
  const { status, agent, user, server, version, tool, approvers, decidedBy } = approval;
  const isOpen = status === "pending" || status === "approved";
  const decider = [approvers?.user, approvers?.group && `the group ${approvers.group}`].filter(Boolean).join(" in ");
  return (
    <>
      <Heading
        title={status === "pending" && approve ? "Approve this call?" : "Approval"}
        aside={<Badge label={LABELS[status]} />}
      />
      <div class="card">
        <p class={`notice ${status === "pending" ? "" : LABELS[status][1]}`}>{MEANINGS[status]}</p>
        <Facts
          of={{
            Agent: <Text>{agent ?? "Not named"}</Text>,
            "Acting for": <Text>{user}</Text>,
            Server: (
              <>
                {server} <span class="muted">{version}</span>
              </>
            ),
            [{ tool: "Tool", prompt: "Prompt", resource: "Resource" }[approval.kind]]: (
              <code>
                <Text>{tool}</Text>
              </code>
            ),
            Asked: <Time at={approval.createdAt} />,
            Expires: isOpen && <Time at={approval.expiresAt} />,
            Approver: decider && <Text>{decider}</Text>,
            "Decided by": decidedBy && <Text>{decidedBy.replace(/^user:/, "")}</Text>,
          }}
        />
        {approval.arguments !== undefined && <Arguments json={approval.arguments} />}
        <div class="actions">
          {status === "pending" && approve && (
            <Post to={approve} look="primary">
              Approve
            </Post>
          )}
          {isOpen && deny && (
            <Post to={deny} look="danger">
              {status === "pending" ? "Deny" : "Take it back"}
            </Post>
          )}
        </div>
      </div>
    </>
  );
}
