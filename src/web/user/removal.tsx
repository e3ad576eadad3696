import type { Child } from "hono/jsx";
import type { AuditEvent } from "../../policy/events.ts";
import type { OwnReceipt } from "../../tenant/self-service/own-receipts.ts";
import { Outcome, Timeline } from "../receipt.tsx";
import { Text } from "../text.tsx";

/** What the parts of the user's page share. */
export interface Overview {
  home: string;
  /** The revocations in force. */
  receipts: OwnReceipt[];
  /** The latest events, newest first. */
  events: AuditEvent[];
}

/** Calls in the short timeline. The receipt's own page has them all. */
const CALLS_SHOWN = 4;

export function Summary({ receipt }: { receipt: OwnReceipt }): Child {
  return (
    <div class="notice stack">
      <Outcome receipt={receipt} subject={["Your agent", "Your agents"]} />
      {receipt.owner !== "user" && (
        <p>
          An administrator did this, and only one can undo it.{receipt.conditional && " It applies to some calls only."}{" "}
          {receipt.message && <Text>{receipt.message}</Text>}
        </p>
      )}
    </div>
  );
}

interface RemovalProps {
  id: string | null | undefined;
  overview: Overview;
}

export function Removal({ id, overview: { home, receipts, events } }: RemovalProps): Child {
  const receipt = receipts.find((each) => each.id === id);
  if (!receipt) return null;
  const calls = events.filter(
    (event) => event.kind === "call" && (event.revocation === id || event.alsoRevokedBy?.includes(receipt.id)),
  );
  return (
    <>
      <Summary receipt={receipt} />
      <Timeline receipt={receipt} events={calls.slice(0, CALLS_SHOWN)} />
      <p class="small">
        <a href={`${home}/receipts/${receipt.id}`}>Full receipt</a>
      </p>
    </>
  );
}
