import type { State } from "../../policy/call.ts";
import type { Endpoint } from "../../policy/policy.ts";
import { readingOf, sourceOf } from "../catalogue/catalogues.ts";
import { refreshIfOlder } from "../catalogue/refresh.ts";
import { type Core, perTenant } from "../core.ts";

/** Calls that must fail in a row before the upstream is suspected. */
const FAILURES_TO_OPEN = 3;
/** The least time between two probes of one upstream. */
export const PROBE_INTERVAL_MS = 1000;

/** Calls that have failed in a row. */
const streaksOf = perTenant(() => new Map<string, number>());

/**
 * The circuit is open when calls keep failing and a catalogue read, which is the probe, finds the upstream down too.
 * So one caller's bad calls cannot shut a server for everyone, and no call is ever sent as an experiment.
 */
export function outage(core: Core, endpoint: Endpoint, user: string): ReturnType<State["outage"]> {
  // Only the caller's own token can read or probe such a server, and that comes along with `prepare`.
  if (endpoint.auth?.type === "token_exchange") return undefined;
  const { digest, error } = readingOf(core, endpoint, user);
  if (digest === undefined) return error?.code ?? "upstream_unavailable";
  if (!error?.down) return undefined;
  return (streaksOf(core).get(sourceOf(endpoint, user)) ?? 0) >= FAILURES_TO_OPEN ? error.code : undefined;
}

export function noteCallHealth(core: Core, endpoint: Endpoint, user: string, down: boolean): void {
  const streaks = streaksOf(core);
  const source = sourceOf(endpoint, user);
  if (!down) {
    streaks.delete(source);
    return;
  }
  const calls = (streaks.get(source) ?? 0) + 1;
  streaks.set(source, calls);
  if (calls >= FAILURES_TO_OPEN)
    void refreshIfOlder(core, endpoint, { user }, calls === FAILURES_TO_OPEN ? 0 : PROBE_INTERVAL_MS);
}
