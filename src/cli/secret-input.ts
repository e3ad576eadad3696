import { createInterface } from "node:readline/promises";
import { text } from "node:stream/consumers";
import { note } from "./output.ts";

/** From standard input, since arguments show in the process list and the shell's history. */
export async function readSecret(name: string): Promise<string> {
  if (!process.stdin.isTTY) return text(process.stdin);
  // With no output, nothing that is typed is echoed.
  const reader = createInterface({ input: process.stdin, terminal: true });
  reader.once("SIGINT", () => process.exit(130));
  note([`Type or paste the value of ${name}, which is not shown, and press Enter.`]);
  return reader.question("").finally(() => reader.close());
}
