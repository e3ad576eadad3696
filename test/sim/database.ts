import { DatabaseSync, type StatementSync } from "node:sqlite";

export type Write = [query: string, values: any[]];
export type Database = ReturnType<typeof open>;

function open(base: Write[]) {
  const db = new DatabaseSync(":memory:");
  const statements = new Map<string, StatementSync>();

  function run(query: string, values: any[] = []): { rows: any[]; wrote: boolean } {
    if (/^\s*(CREATE|ALTER|--)/.test(query)) {
      db.exec(query);
      return { rows: [], wrote: true };
    }
    let statement = statements.get(query);
    if (!statement) statements.set(query, (statement = db.prepare(query)));
    const isRead = /^\s*SELECT/.test(query);
    if (!isRead && !query.includes("RETURNING")) return { rows: [], wrote: statement.run(...values).changes > 0 };
    const rows = statement.all(...values);
    return { rows, wrote: !isRead && rows.length > 0 };
  }

  function transaction<T>(work: () => T) {
    run("SAVEPOINT work");
    try {
      return work();
    } catch (error) {
      run("ROLLBACK TO work");
      throw error;
    } finally {
      run("RELEASE work");
    }
  }

  for (const write of base) run(...write);
  return { run, transaction };
}

/** Databases that start out with the writes of `base`. They are used again, since preparing statements is most of their cost. */
export function databasePool(base: Write[]) {
  const all: Database[] = [];
  let taken = 0;
  return {
    take() {
      const database = (all[taken++] ??= open(base));
      database.run("BEGIN");
      return database;
    },
    returnAll() {
      while (taken > 0) all[--taken].run("ROLLBACK");
    },
  };
}

export type Pool = ReturnType<typeof databasePool>;
