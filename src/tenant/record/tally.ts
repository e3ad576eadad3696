import type { CallEvent } from "../../policy/events.ts";
import { exposedName } from "../../policy/names.ts";
import { isInForce } from "../../policy/revocation.ts";
import { atomically } from "../commit.ts";
import type { Core } from "../core.ts";
import { countAllowed, countAttempts } from "../revocations/receipts.ts";
import { noteCaller, noteUse } from "../revocations/usage.ts";
import { observe } from "./counters.ts";
import { type CallEntry, journalOf, moveMarks, type Party } from "./journal.ts";
import { countEndings } from "./version-stats.ts";

/** Calls that are alike in all that is counted. */
interface Run {
  party: Party;
  last: CallEntry;
  count: number;
}

function tallyAllowed(core: Core, { party: { caller, credential }, last, count }: Run): void {
  const { server = "", version = "", tool, revision } = last.event;
  const known = core.state.servers.get(server);
  const exposed = known && tool !== undefined ? exposedName(known, "tool", tool) : undefined;
  const target = { server, version, host: last.host ?? "", tool, exposed };
  const at = Date.parse(last.event.at);
  noteUse(core, credential.holder, { caller, target, at });
  // A check of the record against the revocations. If it ever counts a call, a promise was broken.
  for (const rule of core.state.revocations.matching(caller, target)) {
    const isOutright = rule.selector.when === undefined && rule.selector.scope === undefined;
    if (isOutright && rule.order <= revision && isInForce(rule, caller, at)) countAllowed(core, rule.id, count);
  }
}

function revocationsOf({ decision, revocation, alsoRevokedBy = [] }: CallEvent): string[] {
  return decision === "revoked" && revocation !== undefined ? [revocation, ...alsoRevokedBy] : [];
}

/** Brings receipts, usage and version figures up to date with the journal, in a few writes for many calls. */
export function tally(core: Core): void {
  const journal = journalOf(core);
  if (journal.untallied.length === 0) return;
  const pages = journal.untallied.splice(0);
  const runs = new Map<string, Run>();
  for (const { calls, parties } of pages) {
    for (const last of calls) {
      const party = parties[last.party];
      if (!party) continue;
      const { decision, server, version, tool, revision } = last.event;
      const what = decision === "allowed" ? `${server}/${version}/${tool}` : revocationsOf(last.event).join();
      const key = `${party.credential.holder}/${party.caller.issuedAt}/${revision}/${what}`;
      runs.set(key, { party, last, count: (runs.get(key)?.count ?? 0) + 1 });
    }
  }
  atomically(core, () => {
    for (const run of [...runs.values()].toSorted((a, b) => a.last.event.seq - b.last.event.seq)) {
      const { event } = run.last;
      noteCaller(core, run.party, Date.now());
      if (event.decision === "allowed") tallyAllowed(core, run);
      for (const id of revocationsOf(event)) countAttempts(core, id, run.party.caller, run.count, event.at);
    }
    countEndings(
      core,
      pages.flatMap(({ endings }) => endings),
    );
    observe(core, pages);
    moveMarks(core, { tallied: journal.lastRow, talliedSeq: journal.lastSeq });
  });
}
