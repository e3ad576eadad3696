/** One structured line. Fields are names and numbers: never a header, a body or a credential. */
export function log(event: string, fields: Record<string, string | number | boolean | undefined> = {}): void {
  console.log(JSON.stringify({ level: "info", event, ...fields }));
}

/** Logs what failed and where. The message stays out, because libraries quote their input in it. */
export function logError(event: string, error: unknown, tenant?: string, problem?: string): void {
  const { name, message, stack = "" } = error instanceof Error ? error : { name: typeof error, message: "", stack: "" };
  const at = stack
    .replace(message, "")
    .split("\n")
    .filter((line) => line.startsWith("    at "));
  console.error(
    JSON.stringify({
      level: "error",
      event,
      tenant,
      problem,
      error: name,
      at: at.slice(0, 4).map((line) => line.trim()),
    }),
  );
}
