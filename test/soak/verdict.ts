import { type Call, numberIn } from "./traffic.ts";

/** From a revocation's acknowledgement to the request to lift it. */
export type Ban = { user: string; revision: number; from: number; until: number };

/** Half of an isolate's 128 MB. */
const HEAP_CEILING_MB = 64;
/** At 50 calls a second for 10 minutes, a leak of 300 bytes a call is over this. */
const HEAP_GROWTH_MB = 2;

/** What is wrong, with a count for each. */
export function faultsOf(calls: Call[], bans: Ban[], events: any[], heaps: number[]) {
  const recorded = Map.groupBy(
    events.filter(({ traceparent }) => traceparent),
    ({ traceparent }) => numberIn(traceparent),
  );
  const count = (isFaulty: (call: Call, own: any[]) => unknown) =>
    calls.filter((call, number) => isFaulty(call, recorded.get(number) ?? [])).length;
  const isBanned = ({ user, began, ended = Infinity }: Call) =>
    bans.some((ban) => ban.user === user && began > ban.from && ended < ban.until);
  const revisions = new Set(events.filter(({ kind }) => kind === "change").map(({ revision }) => revision));
  const third = Math.ceil(heaps.length / 3);
  const growth = Math.min(...heaps.slice(-third)) - Math.min(...heaps.slice(third, 2 * third));

  return {
    "calls run twice": count(({ runs }) => runs > 1),
    "calls run though told that they had not": count(({ runs, denial }) => runs && denial?.reached === "no"),
    "calls run while revoked": count((call) => call.runs && isBanned(call)),
    "calls run without an event": count(({ runs }, [event]) => runs && event?.decision !== "allowed"),
    "refusals without an event": count(({ denial }, own) => denial?.revision !== undefined && own.length === 0),
    "calls with two events": count((_, own) => own.length > 1),
    "calls left as running": count((_, [event]) => event?.outcome === "running"),
    "answers that are neither result nor refusal": count(({ outcome }) => outcome?.startsWith("HTTP")),
    "revocations without an event": bans.filter(({ revision }) => !revisions.has(revision)).length,
    "gaps or repeats in seq": events.filter(({ seq }, index) => seq !== events.length - index).length,
    [`heap samples over ${HEAP_CEILING_MB} MB`]: heaps.filter((heap) => heap > HEAP_CEILING_MB).length,
    [`heap growth over ${HEAP_GROWTH_MB} MB`]: Number(growth > HEAP_GROWTH_MB),
  };
}
