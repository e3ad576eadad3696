import { ApprovalList, Review } from "../approval.tsx";
import { indentJson } from "../indent-json.ts";
import { Empty, Heading, Live } from "../parts.tsx";
import { Text } from "../text.tsx";
import type { Desk } from "./desk.tsx";

export async function approvalsPage({ ask, may, base, show }: Desk): Promise<Response> {
  const { approvals } = await ask("listApprovals");
  const shown = approvals.map((approval) => ({ ...approval, canDecide: approval.canDecide && may("deny") }));
  return show(
    "Approvals",
    <>
      <Heading title="Approvals" hint="Calls that wait for a person, and decisions that have not been used yet." />
      <Live id="approvals">
        {shown.length === 0 ? (
          <Empty>No call is waiting.</Empty>
        ) : (
          <ApprovalList approvals={shown} path={`${base}/approvals`} />
        )}
      </Live>
    </>,
  );
}

export async function approvalPage({ ask, may, base, show }: Desk): Promise<Response> {
  const approval = await ask("getApproval");
  const action = (name: "approve" | "deny"): string | undefined =>
    may(name) ? `${base}/approvals/${approval.id}/${name}` : undefined;
  return show("Approval", <Review approval={approval} approve={action("approve")} deny={action("deny")} />);
}

export async function configPage({ ask, tenant, show }: Desk): Promise<Response> {
  const document = JSON.stringify(await ask("getTenant"));
  return show(
    "Config",
    <>
      <Heading
        title="Config"
        hint={
          <>
            It holds no secrets, so it can live in git. Replace it with <code>PUT /admin/tenants/{tenant}</code>.
          </>
        }
      />
      <div class="card">
        <pre>
          <Text>{indentJson(document)}</Text>
        </pre>
      </div>
    </>,
  );
}
