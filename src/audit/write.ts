import type { CallEvent } from "../policy/events.ts";
import type { Batch, NewRow } from "./batch.ts";

/** Whose events they are. */
export interface Source {
  id: string;
  name: string;
}

/** Characters in one bound value before the next is begun. D1 takes 2 MB, and a character is at most three bytes. */
const VALUE_LENGTH = 300_000;

// A deleted tenant of the same name may not have been purged yet. Its events must not pass for this one's.
const UNREGISTER = "DELETE FROM tenants WHERE id <> ? AND name = ?";
const REGISTER = "INSERT OR IGNORE INTO tenants VALUES (?, ?)";
const slice = (start: number, length: number | string): string =>
  `CAST(substr(CAST(?2 AS BLOB), (value >> 32) + ${start}, ${length}) AS TEXT)`;

// Parsing each body again in SQLite would be a third of the cost of a write. So ?2 has every row's time, hash and
// body run together, and ?3 has a number for each row: its offset there (21 bits), its body's length in bytes (20),
// and which entry of ?4 has its other columns (12). Rows that are alike in those share an entry.
const INSERT = `WITH alike (id, kind, user, tool, agent, server, decision, outcome) AS MATERIALIZED
    (SELECT key + 0, value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6
      FROM json_each(?4))
  INSERT OR IGNORE INTO events (tenant, seq, at, hash, body, kind, user, tool, agent, server, decision, outcome)
  SELECT ?1, ?5 + key, ${slice(1, 24)}, ${slice(25, 64)}, ${slice(89, "(value >> 12) & 0xfffff")},
    kind, user, tool, agent, server, decision, outcome
  FROM json_each(?3) CROSS JOIN alike ON alike.id = value & 0xfff`;

// An update, since every row conflicts. UPDATE … FROM cannot fix the order of its join, and reads all the tenant's rows.
const SETTLE = `WITH late (late_at, late_seq, ending, outcome) AS MATERIALIZED
    (SELECT value ->> '$.at', value ->> '$.seq', value -> '$.ending', value ->> '$.ending.outcome' FROM json_each(?2))
  INSERT INTO events (tenant, at, seq, hash, body, ending, outcome)
  SELECT tenant, at, seq, '', '', late.ending, late.outcome
  FROM late CROSS JOIN events ON tenant = ?1 AND at = late_at AND seq = late_seq WHERE TRUE
  ON CONFLICT DO UPDATE SET ending = excluded.ending, outcome = excluded.outcome`;

/** The texts, joined by commas into as few pieces as fit in a value each. */
export function* joined(texts: Iterable<string>): Generator<string> {
  let piece = "";
  for (const text of texts) {
    piece = piece === "" ? text : `${piece},${text}`;
    if (piece.length < VALUE_LENGTH) continue;
    yield piece;
    piece = "";
  }
  if (piece !== "") yield piece;
}

/** The values of ?2 to ?5 for each statement. */
function* packed(rows: NewRow[]): Generator<[text: string, places: string, alike: string, firstSeq: number]> {
  let [text, offset] = ["", 0];
  const places: number[] = [];
  const alike = new Map<string, number>();
  for (const row of rows) {
    const { kind, user, tool, agent, server, decision, outcome } = row.event as CallEvent;
    const columns = JSON.stringify([kind, user, tool, agent, server, decision, outcome]);
    let id = alike.get(columns);
    if (id === undefined) alike.set(columns, (id = alike.size));
    places.push(offset * 2 ** 32 + row.bodyBytes * 2 ** 12 + id);
    text += row.at + row.hash + row.body;
    offset += row.at.length + row.hash.length + row.bodyBytes;
    if (text.length < VALUE_LENGTH && row !== rows.at(-1)) continue;
    yield [text, `[${places.join()}]`, `[${[...alike.keys()].join()}]`, row.seq - places.length + 1];
    [text, offset, places.length] = ["", 0, 0];
    alike.clear();
  }
}

/** One transaction. Writing the same batch again, at any later time, changes nothing. */
export async function writeBatch(db: D1Database, { id, name }: Source, { rows, late }: Batch): Promise<void> {
  const updates = joined(late.map((each) => JSON.stringify(each)));
  await db.batch([
    ...(rows[0]?.seq === 1 ? [UNREGISTER, REGISTER].map((sql) => db.prepare(sql).bind(id, name)) : []),
    ...packed(rows).map((values) => db.prepare(INSERT).bind(id, ...values)),
    ...updates.map((items) => db.prepare(SETTLE).bind(id, `[${items}]`)),
  ]);
}
