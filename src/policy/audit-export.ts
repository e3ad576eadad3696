import {
  type ChainCheck,
  type ChainFault,
  type ChainRow,
  checkEnd,
  checkFrom,
  checkRow,
  type Head,
  type Link,
} from "./audit-chain.ts";
import { type Ending, endingOf } from "./events.ts";
import { isObject } from "./json.ts";
import { duplicateKey } from "./strict-json.ts";

/** What a line of a whole JSON Lines export has beside its event. */
export interface Proof {
  hash: string;
  /** On the first line: the hash that the chain has before it. */
  previous?: string;
  /** On the last line. */
  head?: Head;
  /** The outcome came after the event was chained. */
  late?: true;
}

export interface ExportVerdict {
  intact: boolean;
  /** The lines that passed. */
  events: number;
  head?: Pick<Link, "seq" | "hash">;
  fault?: { kind: ChainFault["kind"] | "unreadable"; seq?: number; line: number };
  message: string;
}

/** The event as the API shows it, with what it takes to rebuild the text that was hashed. */
export function exportLine({ body, hash, ending }: ChainRow, ends?: Pick<Proof, "previous" | "head">): string {
  if (ending === null && !ends) return `${body.slice(0, -1)},"hash":${JSON.stringify(hash)}}`;
  const outcome = ending === null ? {} : { ...(JSON.parse(ending) as Ending), late: true };
  return JSON.stringify({ ...(JSON.parse(body) as object), ...outcome, hash, ...ends });
}

function readLine(text: string): (Proof & { row: ChainRow }) | undefined {
  try {
    const parsed: unknown = JSON.parse(text);
    if (!isObject(parsed) || typeof parsed.hash !== "string" || typeof parsed.seq !== "number") return undefined;
    // A key that is there twice reads one way here, and perhaps the other way to a person.
    if (JSON.stringify(parsed) !== text && duplicateKey(text) !== undefined) return undefined;
    const { hash, previous, head, late, ...event } = parsed as unknown as Proof & Ending & { seq: number };
    if (head && !head.settles.every((each) => Array.isArray(each))) return undefined;
    const unended = { outcome: "running", durationMs: undefined, error: undefined, revocation: undefined };
    const body = JSON.stringify(late ? { ...event, ...unended } : event);
    const ending = late ? JSON.stringify(endingOf(event)) : null;
    return { hash, previous, head, row: { seq: event.seq, hash, body, ending } };
  } catch {
    return undefined;
  }
}

const SAID = { changed: "was changed", missing: "is missing", inserted: "does not belong" };
const UNREADABLE = "is not a line of a whole export. Export as jsonl with no filter, and keep the file as UTF-8.";

/**
 * Checks a whole JSON Lines export with no help from the gateway. Whoever rewrites a file can hash it again,
 * so give as `pinned` a head that was kept elsewhere: everything up to it is then proven.
 */
export async function verifyExport(
  lines: AsyncIterable<string> | Iterable<string>,
  pinned?: Pick<Link, "seq" | "hash">,
): Promise<ExportVerdict> {
  let [line, events] = [0, 0];
  let check: ChainCheck | undefined;
  let end: Head | undefined;
  const broken = (fault: ChainFault): ExportVerdict => {
    const message = `Event ${fault.seq} ${SAID[fault.kind]} (found at line ${line}).`;
    return { intact: false, events, fault: { ...fault, line }, message };
  };
  const breaksPin = ({ seq, hash }: ChainCheck): boolean => seq === pinned?.seq && hash !== pinned.hash;

  for await (const text of lines) {
    line++;
    if (text.trim() === "") continue;
    const read = readLine(text.trim());
    if (!read)
      return { intact: false, events, fault: { kind: "unreadable", line }, message: `Line ${line} ${UNREADABLE}` };
    const { row, previous, head } = read;
    if (!check && previous === undefined) return broken({ kind: "missing", seq: row.seq - 1 });
    if (end) return broken({ kind: "inserted", seq: row.seq });
    check ??= checkFrom({ seq: row.seq - 1, hash: String(previous) });
    if (pinned && pinned.seq < check.first) return broken({ kind: "missing", seq: pinned.seq });
    const fault = checkRow(check, row);
    if (fault) return broken(fault);
    if (breaksPin(check)) return broken({ kind: "changed", seq: check.seq });
    end = head;
    events++;
  }
  if (!check) return { intact: false, events, fault: { kind: "unreadable", line }, message: "The file has no events." };
  const { first, seq, hash } = check;
  if (!end || seq < (pinned?.seq ?? 0)) return broken({ kind: "missing", seq: seq + 1 });
  const fault = checkEnd(check, end);
  if (fault) return broken(fault);
  return {
    intact: true,
    events,
    head: { seq, hash },
    message: `Events ${first} to ${seq} are intact. The head is ${hash}.`,
  };
}
