export const EXIT = { failed: 1, usage: 2, unconfirmed: 3, no: 4 } as const;

/** Controls move the cursor or start an escape; the rest break or reorder a line, or hide text in it. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

const PROGRESS_MS = 2000;

export type Line = string | false | undefined | null;
export type Cell = string | number | undefined | null;

/** An error with several lines, each of which may hold someone else's text. */
export class Failure extends Error {
  readonly lines: string[];

  constructor(lines: string[]) {
    super(lines.join("\n"));
    this.lines = lines;
  }
}

/** The escapes are JSON's, so JSON stays JSON. */
export function printable(text: string): string {
  return text.replaceAll(UNPRINTABLE, (found) =>
    found
      .split("")
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
      .join(""),
  );
}

function write(stream: NodeJS.WriteStream, lines: Line[]): void {
  const texts = lines.filter((line) => typeof line === "string");
  if (texts.length > 0) stream.write(`${texts.map(printable).join("\n")}\n`);
}

/** Results. Each item is one line, whatever it holds. */
export function print(lines: Line[]): void {
  write(process.stdout, lines);
}

/** Progress, advice and errors. */
export function note(lines: Line[]): void {
  write(process.stderr, lines);
}

export function jsonLines(value: unknown): string[] {
  return JSON.stringify(value, null, 2).split("\n");
}

export function report({ json }: { json?: boolean }, result: unknown, lines: Line[]): void {
  print(json ? jsonLines(result) : lines);
}

export function columns(rows: Cell[][]): string[] {
  const texts = rows.map((row) => row.map((cell) => printable(String(cell ?? "-"))));
  const widths: number[] = [];
  for (const row of texts) row.forEach((text, at) => (widths[at] = Math.max(widths[at] ?? 0, text.length)));
  return texts.map((row) =>
    row
      .map((text, at) => text.padEnd(widths[at] ?? 0))
      .join("  ")
      .trimEnd(),
  );
}

export function table(heading: string[], rows: Cell[][]): string[] {
  return rows.length === 0 ? ["None."] : columns([heading, ...rows]);
}

export function indent(lines: string[]): string[] {
  return lines.map((line) => line && `  ${line}`);
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

export function who({ user, agent }: { user?: string; agent?: string | null }): string {
  return agent ? `${user ?? "-"} (${agent})` : (user ?? "-");
}

/** One word of a POSIX shell command. */
export function quote(word: string): string {
  return /^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** Says that it is still at work, once the work takes long. */
export async function working<T>(label: string | (() => string), work: Promise<T>): Promise<T> {
  const started = Date.now();
  const timer = setInterval(() => {
    note([`${typeof label === "string" ? label : label()}... ${Math.round((Date.now() - started) / 1000)} s`]);
  }, PROGRESS_MS);
  return work.finally(() => clearInterval(timer));
}
