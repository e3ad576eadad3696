import type { z } from "zod";

export interface Fault {
  /** Where in the request, as `grants[2].server`. */
  field: string;
  message: string;
  /** Known values that resemble an unknown one. */
  nearest?: string[];
  /** Offset of a mistake inside a condition. */
  position?: number;
}

export type ProblemStatus = 400 | 401 | 403 | 404 | 405 | 409 | 410 | 412 | 413 | 415 | 422 | 429 | 500 | 502 | 503;

export interface ProblemData {
  status: ProblemStatus;
  detail: string;
  errors: Fault[];
}

/** An error whose text is meant for whoever made the request. Any other error stays inside. */
export class Problem extends Error {
  readonly status: ProblemStatus;
  readonly errors: Fault[];

  constructor(status: ProblemStatus, detail: string, errors: Fault[] = []) {
    super(detail);
    this.status = status;
    this.errors = errors;
  }
}

export function invalid(errors: Fault[], status: ProblemStatus = 422): Problem {
  const shown = errors.slice(0, 20);
  const detail = shown.map(({ field, message }) => (field ? `${field}: ${message}` : message)).join("\n");
  return new Problem(status, detail, shown);
}

export function fieldName(path: readonly PropertyKey[]): string {
  return path
    .map((step) => (typeof step === "number" ? `[${step}]` : `.${String(step)}`))
    .join("")
    .replace(/^\./, "");
}

function faultsOf(issue: z.core.$ZodIssue): Fault[] {
  const field = fieldName(issue.path);
  switch (issue.code) {
    case "unrecognized_keys":
      return issue.keys.map((key) => ({
        field: fieldName([...issue.path, key]),
        message: "This key is not known. Check its spelling, or remove it.",
      }));
    case "invalid_key":
      return issue.issues.map(({ message }) => ({ field, message }));
    case "custom":
      return [{ field, message: issue.message, ...issue.params }];
    default:
      return [{ field, message: issue.message }];
  }
}

/** Parses a user's input, or throws a 422 that names each field at fault. */
export function parseInput<Schema extends z.ZodType>(schema: Schema, input: unknown): z.output<Schema> {
  const parsed = schema.safeParse(input);
  if (!parsed.success) throw invalid(parsed.error.issues.flatMap(faultsOf));
  return parsed.data;
}
