import { closeSession } from "../../login/session.ts";
import { Review } from "../approval.tsx";
import { AuditUnavailable } from "../events.tsx";
import type { Form } from "../forms.ts";
import { messagePage, pageRouter } from "../layout.tsx";
import { Badge, Heading, Live, More, Post, Section, withQuery } from "../parts.tsx";
import { STATUS_LABELS, Target, Timeline } from "../receipt.tsx";
import { Activity, homePage } from "./home.tsx";
import { Summary } from "./removal.tsx";
import { asPerson, type Visit } from "./visit.tsx";

const ME = "/t/:tenant/me";

export const userRoutes = pageRouter();

userRoutes.get(ME, asPerson(homePage));

userRoutes.get(
  `${ME}/activity`,
  asPerson(async ({ c, home, events, show }) => {
    const page = await events({ cursor: c.req.query("cursor") });
    return show(
      "Activity",
      <>
        <Heading
          title="Activity"
          hint="Every call that your agents made or tried, newest first."
          aside={<a href={home}>Back to your page</a>}
        />
        <Activity page={page} />
        <More path={`${home}/activity`} next={page?.next ?? null} />
      </>,
    );
  }),
);

userRoutes.get(
  `${ME}/receipts/:id`,
  asPerson(async ({ c, tenant, viewer, home, events, show }) => {
    const receipt = await tenant.getOwnReceipt(viewer, c.req.param("id") ?? "");
    const { id, owner, status, target } = receipt;
    const calls = await events({ revocation: id, kind: "call", cursor: c.req.query("cursor") });
    const restore = owner === "user" && status === "active" && (
      <Post to={withQuery(`${home}/do/restore`, { id })}>Restore</Post>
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
          aside={
            <>
              <a href={home}>Back to your page</a>
              {restore}
            </>
          }
        />
        <Live id="summary">
          <Summary receipt={receipt} />
        </Live>
        <Section title="Timeline">
          <Live id="timeline">
            {!calls && <AuditUnavailable />}
            <div class="card">
              <Timeline receipt={receipt} events={calls?.events ?? []} />
            </div>
            <More path={`${home}/receipts/${id}`} next={calls?.next ?? null} />
          </Live>
        </Section>
      </>,
    );
  }),
);

userRoutes.get(
  `${ME}/approvals/:id`,
  asPerson(async ({ c, tenant, viewer, home, show }) => {
    const approval = await tenant.getOwnApproval(viewer, c.req.param("id") ?? "");
    const action = (name: string): string => withQuery(`${home}/do/${name}`, { id: approval.id });
    return show(
      "Approval",
      <>
        <Review
          approval={approval}
          approve={approval.canDecide ? action("approve") : undefined}
          deny={action("deny")}
        />
        <p>
          <a href={home}>Back to your page</a>
        </p>
      </>,
    );
  }),
);

type Asked = Record<"server" | "tool" | "id", string>;

/** What each button does. Names travel in the query, where a browser leaves white space in them alone. */
const ACTIONS: Record<string, (visit: Visit, asked: Asked) => Promise<unknown>> = {
  "remove-connection": ({ tenant, viewer }, { server }) => tenant.removeOwnConnection(viewer, server),
  "restore-connection": ({ tenant, viewer }, { server }) => tenant.restoreOwnConnection(viewer, server),
  "remove-tool": ({ tenant, viewer }, { server, tool }) => tenant.removeOwnTool(viewer, server, tool),
  "remove-agent": ({ tenant, viewer }, { id }) => tenant.removeOwnAgent(viewer, id),
  restore: ({ tenant, viewer }, { id }) => tenant.liftOwn(viewer, id),
  approve: ({ tenant, viewer }, { id }) => tenant.decideOwnApproval(viewer, id, "approved"),
  deny: ({ tenant, viewer }, { id }) => tenant.decideOwnApproval(viewer, id, "denied"),
};

/** Back to where the button was. */
function placeAfter(action: string, home: string, { server, id, anchor }: Form): string {
  if (action === "approve" || action === "deny") return `${home}/approvals/${encodeURIComponent(id ?? "")}`;
  if (anchor) return `${withQuery(home, { open: server })}#${encodeURIComponent(anchor)}`;
  if (server) return `${home}#server-${encodeURIComponent(server)}`;
  return action === "remove-agent" ? `${home}#agents` : home;
}

for (const [name, act] of Object.entries(ACTIONS)) {
  userRoutes.post(
    `${ME}/do/${name}`,
    asPerson(async (visit) => {
      const query = visit.c.req.query();
      await act(visit, { server: "", tool: "", id: "", ...query });
      return visit.c.redirect(placeAfter(name, visit.home, query), 303);
    }),
  );
}

userRoutes.post(
  `${ME}/do/sign-out`,
  asPerson(async ({ c }) => {
    await closeSession(c, c.req.param("tenant") ?? "");
    return messagePage(c, { title: "You are signed out", text: "Your agents keep the access that they had." });
  }),
);
