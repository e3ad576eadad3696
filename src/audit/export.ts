import { exportLine, type Proof } from "../policy/audit-export.ts";
import type { AuditFilter } from "../policy/audit-query.ts";
import { Problem } from "../policy/problem.ts";
import { filterClauses, tableFor } from "./filter.ts";
import { cefLine, CSV_HEADER, csvLine } from "./formats.ts";
import { eventOf, type StoredRow } from "./read.ts";
import { asOf, type Position, scan, type Snapshot } from "./scan.ts";
import type { Chain } from "./verify.ts";

export const EXPORT_FORMATS = ["jsonl", "csv", "cef"] as const;
export type ExportFormat = (typeof EXPORT_FORMATS)[number];

const CONTENT_TYPES = {
  jsonl: "application/x-ndjson",
  csv: "text/csv; charset=utf-8",
  cef: "text/plain; charset=utf-8",
};
const FIRST_PAGE_TRIES = 5;

interface Page {
  snapshot: Snapshot;
  rows: StoredRow[];
  isFirst: boolean;
}

/** Rows that retention took while the export ran must not pass for a whole file. */
async function* pagesOf(chain: Chain, filter: AuditFilter): AsyncGenerator<Page> {
  let snapshot = await chain.snapshot();
  const clauses = filterClauses(filter);
  // With two lower bounds SQLite would seek by the wrong one, and read every page from the start.
  const laterClauses = filterClauses({ ...filter, since: undefined });
  const from = await tableFor(chain.db, filter, snapshot.id);
  let after: Position | undefined;
  for (let tries = 1, more = true; more;) {
    const isFirst = after === undefined;
    const start = after ?? snapshot.anchor;
    const isBySince = isFirst && Date.parse(filter.since ?? "") > (Date.parse(start.at) || 0);
    const page = await scan(chain.db, snapshot, isBySince ? undefined : start, {
      from,
      clauses: isBySince ? clauses : laterClauses,
    });
    const hasGap = clauses.length === 0 && start.seq < snapshot.tip.seq && page.rows[0]?.seq !== start.seq + 1;
    const fresh = hasGap ? await chain.snapshot() : snapshot;
    if (fresh.anchor.seq > start.seq || fresh.id !== snapshot.id) {
      if (!isFirst || tries++ === FIRST_PAGE_TRIES)
        throw new Problem(503, "Retention is deleting events. Try again shortly.");
      snapshot = fresh;
      continue;
    }
    ({ more } = page);
    after = page.rows.at(-1);
    yield { snapshot, rows: page.rows, isFirst };
  }
}

function provenLines({ snapshot, rows, isFirst }: Page): string[] {
  const { seq, at, hash, settles } = snapshot.tip;
  return rows.map((row, index) => {
    let ends: Pick<Proof, "previous" | "head"> | undefined;
    // Without `previous`, a file whose oldest rows are gone from D1 cannot pass for a whole one.
    if (isFirst && index === 0 && row.seq === snapshot.anchor.seq + 1) ends = { previous: snapshot.anchor.hash };
    if (row.seq === seq) ends = { ...ends, head: { seq, at, hash, settles } };
    return `${exportLine(asOf(snapshot, row), ends)}\n`;
  });
}

/** A tenant's events as a file, oldest first. A page is read only when the client has taken the one before. */
export async function exportEvents(
  chain: Chain,
  tenant: string,
  format: ExportFormat,
  filter: AuditFilter,
): Promise<Response> {
  const isWhole = filterClauses(filter).length === 0;
  const render = (page: Page): string[] => {
    if (format === "jsonl" && isWhole) return provenLines(page);
    const events = page.rows.map(eventOf);
    if (format === "csv") return [page.isFirst ? CSV_HEADER : "", ...events.map(csvLine)];
    return events.map((event) => (format === "cef" ? cefLine(event, tenant) : `${JSON.stringify(event)}\n`));
  };
  const pages = pagesOf(chain, filter);
  const encoder = new TextEncoder();
  const nextChunk = async (): Promise<Uint8Array | undefined> => {
    const { done, value } = await pages.next();
    return done ? undefined : encoder.encode(render(value).join(""));
  };
  // Read before the answer begins, so that a failure can still be a status.
  let first = await nextChunk();
  const pull = async (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
    const chunk = first ?? (await nextChunk());
    first = undefined;
    if (chunk?.length) controller.enqueue(chunk);
    else controller.close();
  };
  const headers = {
    "content-type": CONTENT_TYPES[format],
    "content-disposition": `attachment; filename="${tenant}-audit.${format}"`,
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
  };
  return new Response(new ReadableStream({ pull }, { highWaterMark: 0 }), { headers });
}
