import { Environment, ParseError, TypeError as CelTypeError } from "@marcbachmann/cel-js";
import { LRUCache } from "lru-cache";
import { viewJson } from "./condition-arguments.ts";
import { CALLER_FIELDS, compile, GLOBALS } from "./condition-compile.ts";
import type { Program } from "./condition-compile.ts";
import { CONDITION_LIMITS } from "./condition-limits.ts";
import { fieldsOf, listOf } from "./condition-values.ts";
import type { Fields, Outcome, Run, Value } from "./condition-values.ts";

/** A call's arguments, parsed when a condition first reads them. */
export type Arguments = { readonly steps: number; value(): Outcome };

type Caller = {
  user: string;
  agent?: string | undefined;
  email?: string | undefined;
  groups: readonly string[];
  scopes: readonly string[];
};
type Mistake = { message: string; position: number };
type Condition = { program: Program; readsArguments: boolean; readsCaller: boolean } | { mistake: Mistake };

function createEnvironment(): Environment {
  const environment = new Environment({
    homogeneousAggregateLiterals: false,
    limits: { maxDepth: CONDITION_LIMITS.depth },
  })
    .registerVariable("args", "map<string, dyn>")
    .registerVariable({ name: "caller", schema: CALLER_FIELDS });
  // Declared for the type checker alone, so that integers and decimals mix.
  const mixed = ["+", "-", "*", "/", "%"].flatMap((operator) => [
    `int ${operator} double: double`,
    `double ${operator} int: double`,
  ]);
  for (const signature of [...mixed, "double % double: double", "int == double"]) {
    environment.registerOperator(signature, () => undefined);
  }
  return environment;
}

let environment: Environment | undefined;

function build(source: string): Condition {
  const { sourceLength } = CONDITION_LIMITS;
  if (source.length > sourceLength) {
    const message = `A condition may have at most ${sourceLength} characters`;
    return { mistake: { message, position: sourceLength } };
  }
  try {
    environment ??= createEnvironment();
    const parsed = environment.parse(source);
    const read = new Set<number>();
    const program = compile(parsed.ast, { names: GLOBALS, read });
    const { type, error } = parsed.check();
    if (error) throw error;
    if (type !== "bool" && type !== "dyn") {
      const message = `A condition must be true or false, but this one gives ${type}`;
      return { mistake: { message, position: 0 } };
    }
    return { program, readsArguments: read.has(0), readsCaller: read.has(1) };
  } catch (error) {
    if (error instanceof ParseError || error instanceof CelTypeError) {
      return { mistake: { message: error.summary, position: error.range?.start ?? 0 } };
    }
    if (!(error instanceof RangeError)) throw error;
    return { mistake: { message: "The condition is nested too deeply", position: 0 } };
  }
}

const conditions = new LRUCache<string, Condition>({
  max: CONDITION_LIMITS.cachedConditions,
  maxSize: CONDITION_LIMITS.cachedCharacters,
  sizeCalculation: (_condition: Condition, source: string): number => source.length + 1,
  memoMethod: build,
});

/** The first mistake in a condition, with its offset from 0. */
export function checkCondition(source: string): Mistake | undefined {
  const condition = conditions.memo(source);
  return "mistake" in condition ? condition.mistake : undefined;
}

export function readsArguments(source: string): boolean {
  const condition = conditions.memo(source);
  return "mistake" in condition || condition.readsArguments;
}

/**
 * `json` must be valid JSON. `sharers` is how many conditions may be evaluated for this call. Each
 * gets an equal share of the call's budget, so the total is bounded and their order cannot matter.
 */
export function readArguments(json: string, sharers: number = 1): Arguments {
  const { steps, stepsPerCall, leastSteps } = CONDITION_LIMITS;
  let parsed: { value: Outcome } | undefined;
  return {
    steps: Math.max(leastSteps, Math.min(steps, stepsPerCall / sharers)),
    value: (): Outcome => (parsed ??= { value: viewJson(json) }).value,
  };
}

function viewCaller({ user, agent, email, groups, scopes }: Caller): Fields {
  const fields = new Map<string, Value>();
  fields.set("user", user).set("groups", listOf(groups)).set("scopes", listOf(scopes));
  if (agent !== undefined) fields.set("agent", agent);
  if (email !== undefined) fields.set("email", email);
  return fieldsOf(fields);
}

/** Undefined if it cannot be evaluated, or if an upstream might read the arguments otherwise. */
export function evaluateCondition(source: string, args: Arguments | undefined, caller: Caller): boolean | undefined {
  const condition = conditions.memo(source);
  if ("mistake" in condition) return undefined;
  const exact: Run = {
    steps: args?.steps ?? CONDITION_LIMITS.steps,
    rounding: false,
    sawRounding: false,
    variables: [
      condition.readsArguments ? args?.value() : undefined,
      condition.readsCaller ? viewCaller(caller) : undefined,
    ],
  };
  const answer = condition.program(exact);
  if (typeof answer !== "boolean" || exact.steps < 0) return undefined;
  if (!exact.sawRounding) return answer;
  // One upstream keeps every digit and another rounds to a double. The answer must hold for both.
  return condition.program({ ...exact, rounding: true }) === answer ? answer : undefined;
}
