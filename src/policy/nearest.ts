import { distance } from "fastest-levenshtein";
import type { Fault } from "./problem.ts";

/** The fault for a value that is not among the known ones, naming the three that are most like it. */
export function unknownValue(field: string, value: string, known: Iterable<string>, fix: string): Fault {
  const wanted = value.toLowerCase();
  const nearest = [...new Set(known)]
    .map((name) => ({ name, edits: distance(wanted, name.toLowerCase()) }))
    .toSorted((a, b) => a.edits - b.edits)
    .slice(0, 3)
    .map(({ name }) => name);
  const hint = nearest.length > 0 ? ` Nearest: ${nearest.map((name) => JSON.stringify(name)).join(", ")}.` : "";
  return { field, message: `${JSON.stringify(value)} matches nothing known here.${hint} ${fix}`, nearest };
}
