import { Problem } from "../policy/problem.ts";

/** What a table needs of a Durable Object. */
export interface Storage {
  sql: SqlStorage;
}

export type Key = readonly string[];

/** JSON values of one kind under compound keys. A value past its expiry is gone, whether or not it was swept yet. */
export interface Table<T> {
  get(storage: Storage, key: Key): T | undefined;
  put(storage: Storage, key: Key, value: T, expiresAt?: number): void;
  delete(storage: Storage, key: Key): void;
  /** The entries whose key is `prefix` followed by more, in key order. Read it to the end before writing. */
  entries(storage: Storage, prefix?: Key): Generator<[Key, T]>;
  values(storage: Storage, prefix?: Key): T[];
  clear(storage: Storage, prefix?: Key): void;
}

/** Step n takes the stored format from version n to n + 1. A released step never changes. */
const MIGRATIONS = [
  `CREATE TABLE records (
     kind TEXT NOT NULL, key TEXT NOT NULL, part INTEGER NOT NULL, value TEXT NOT NULL, expires INTEGER,
     PRIMARY KEY (kind, key, part)) WITHOUT ROWID;
   CREATE INDEX records_expiry ON records (expires) WHERE expires IS NOT NULL;
   CREATE TABLE journal (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, body TEXT NOT NULL);
   CREATE TABLE format (version INTEGER NOT NULL);
   INSERT INTO format VALUES (0);`,
];

/** Characters in one row. SQLite in a Durable Object takes 2 MB, and a character is at most three bytes. */
const PART_LENGTH = 600_000;
const PART = new RegExp(`[^]{1,${PART_LENGTH}}[\\udc00-\\udfff]?`, "g");

/** The stored format's version; 0 for an object that has stored nothing. Asking stores nothing either. */
export function formatVersion({ sql }: Storage): number {
  if (sql.exec("SELECT 1 FROM sqlite_master WHERE name = 'format'").toArray().length === 0) return 0;
  return sql.exec<{ version: number }>("SELECT version FROM format").one().version;
}

export function migrate(storage: Storage): void {
  const found = formatVersion(storage);
  if (found > MIGRATIONS.length)
    throw new Problem(503, `Stored format ${found} is from a later release of Callgate. Deploy that release again.`);
  if (found === MIGRATIONS.length) return;
  for (const step of MIGRATIONS.slice(found)) storage.sql.exec(step);
  storage.sql.exec("UPDATE format SET version = ?", MIGRATIONS.length);
}

const LIVE = "(expires IS NULL OR expires > ?)";

/** Keys are JSON arrays, so every key under a prefix goes on with a quote, which sorts just before `#`. */
function range(prefix: Key): [string, string] {
  const start = prefix.length === 0 ? "[" : `${JSON.stringify(prefix).slice(0, -1)},`;
  return [`${start}"`, `${start}#`];
}

export function table<T>(kind: string): Table<T> {
  function* entries({ sql }: Storage, prefix: Key = []): Generator<[Key, T]> {
    const query = `SELECT key, value FROM records WHERE kind = ? AND key >= ? AND key < ? AND ${LIVE} ORDER BY key, part`;
    let held: { key: string; value: string } | undefined;
    for (const row of sql.exec<{ key: string; value: string }>(query, kind, ...range(prefix), Date.now())) {
      if (held && held.key !== row.key) yield [JSON.parse(held.key) as Key, JSON.parse(held.value) as T];
      held = held?.key === row.key ? { key: row.key, value: held.value + row.value } : row;
    }
    if (held) yield [JSON.parse(held.key) as Key, JSON.parse(held.value) as T];
  }

  return {
    get({ sql }: Storage, key: Key): T | undefined {
      const query = `SELECT value FROM records WHERE kind = ? AND key = ? AND ${LIVE} ORDER BY part`;
      const parts = sql.exec<{ value: string }>(query, kind, JSON.stringify(key), Date.now()).toArray();
      return parts.length === 0 ? undefined : (JSON.parse(parts.map(({ value }) => value).join("")) as T);
    },
    put({ sql }: Storage, key: Key, value: T, expiresAt?: number): void {
      const name = JSON.stringify(key);
      const json = JSON.stringify(value);
      const parts = json.length > PART_LENGTH ? (json.match(PART) ?? []) : [json];
      for (const [index, part] of parts.entries()) {
        sql.exec("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?)", kind, name, index, part, expiresAt ?? null);
      }
      sql.exec("DELETE FROM records WHERE kind = ? AND key = ? AND part >= ?", kind, name, parts.length);
    },
    delete({ sql }: Storage, key: Key): void {
      sql.exec("DELETE FROM records WHERE kind = ? AND key = ?", kind, JSON.stringify(key));
    },
    entries,
    values: (storage, prefix) => Array.from(entries(storage, prefix), ([, value]) => value),
    clear({ sql }: Storage, prefix: Key = []): void {
      sql.exec("DELETE FROM records WHERE kind = ? AND key >= ? AND key < ?", kind, ...range(prefix));
    },
  };
}

/** Deletes what has expired, and says when the next thing will. */
export function sweep({ sql }: Storage, now: number): number | undefined {
  sql.exec("DELETE FROM records WHERE expires <= ?", now);
  const next = "SELECT min(expires) AS at FROM records WHERE expires IS NOT NULL";
  return sql.exec<{ at: number | null }>(next).one().at ?? undefined;
}

/** A number as part of a key, so that keys sort as the numbers do. */
export function sortable(number: number): string {
  return String(number).padStart(15, "0");
}
