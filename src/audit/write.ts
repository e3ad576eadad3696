import type { Batch } from "./batch.ts";

/** Whose events they are. */
export interface Source {
  id: string;
  name: string;
}

/** Characters in one bound value before the next is begun. D1 takes 2 MB, and a character is at most three bytes. */
const VALUE_LENGTH = 300_000;

const REGISTER = "INSERT OR IGNORE INTO tenants VALUES (?, ?)";
/** Each body is under its hash, time and number run together, which is cheaper than finding those in it. */
const INSERT = `INSERT OR IGNORE INTO events (tenant, at, seq, hash, user, tool, body)
  SELECT ?1, substr(key, 65, 24), substr(key, 89), substr(key, 1, 64), value ->> '$.user', value ->> '$.tool', value
  FROM json_each(?2)`;
const SETTLE = `UPDATE events SET ending = late.value -> '$.ending' FROM json_each(?2) AS late
  WHERE tenant = ?1 AND at = late.value ->> '$.at' AND seq = late.value ->> '$.seq'`;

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

/** One transaction. Writing the same batch again, at any later time, changes nothing. */
export async function writeBatch(db: D1Database, { id, name }: Source, { rows, late }: Batch): Promise<void> {
  const inserts = joined(rows.map(({ hash, at, seq, body }) => `"${hash}${at}${seq}":${body}`));
  const updates = joined(late.map((each) => JSON.stringify(each)));
  await db.batch([
    ...(rows[0]?.seq === 1 ? [db.prepare(REGISTER).bind(id, name)] : []),
    ...inserts.map((members) => db.prepare(INSERT).bind(id, `{${members}}`)),
    ...updates.map((items) => db.prepare(SETTLE).bind(id, `[${items}]`)),
  ]);
}
