#!/usr/bin/env node
import { AdminError } from "../client/admin.ts";
import { EXIT, Failure, jsonLines, note, print } from "./output.ts";
import { makeProgram } from "./program.ts";

const program = makeProgram();
let wantsJson = false;
program.hook("preAction", (_, command) => void (wantsJson = command.opts().json === true));

function linesOf(error: unknown): string[] {
  if (error instanceof Failure) return error.lines;
  if (!(error instanceof AdminError)) return [error instanceof Error ? error.message : String(error)];
  if (error.status === 401) return ["The gateway does not accept the admin token. Check CALLGATE_ADMIN_TOKEN."];
  if (error.errors.length === 0)
    return [error.message.replace("PUT its config to create it", "`callgate apply` creates one")];
  return error.errors.map(({ field, message }) => (field ? `${field}: ${message}` : message));
}

// A reader such as `head` has all that it wants.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
  process.exit();
});

try {
  await program.parseAsync();
} catch (error) {
  const lines = linesOf(error);
  note(lines.map((line, index) => (index === 0 ? "error: " : "       ") + line));
  const details = error instanceof AdminError && { status: error.status, errors: error.errors };
  if (wantsJson) print(jsonLines({ error: lines.join("\n"), ...details }));
  // A failed command may have left a server listening, which would keep the process alive.
  process.exit(EXIT.failed);
}
