import { Environment, ParseError, TypeError as CelTypeError } from "@marcbachmann/cel-js";
import { LRUCache } from "lru-cache";
import { CONDITION_LIMITS } from "../limits.ts";
import { viewJson } from "./arguments.ts";
import { CALLER_FIELDS, compile, GLOBALS } from "./compile.ts";
import type { Program } from "./compile.ts";
import { fieldsOf, listOf } from "./values.ts";
import type { Fields, Outcome, Run, Value } from "./values.ts";

/** A call's arguments, parsed when a condition first reads them. */
export type Arguments = {
  value(): Outcome;
  /** The steps for a condition that needs more than its own allowance. */
  share(): number;
};

type Caller = {
  user: string;
  agent?: string | undefined;
  email?: string | undefined;
  groups: readonly string[];
  scopes: readonly string[];
};
type Mistake = { message: string; position: number };
type Compiled = { program: Program; nodes: number; readsArguments: boolean; readsCaller: boolean };
type Condition = Compiled | { mistake: Mistake };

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
    const count = { nodes: 0 };
    const program = compile(parsed.ast, { names: GLOBALS, read, count });
    const { type, error } = parsed.check();
    if (error) throw error;
    if (type !== "bool" && type !== "dyn") {
      const message = `A condition must be true or false, but this one gives ${type}`;
      return { mistake: { message, position: 0 } };
    }
    return { program, nodes: count.nodes, readsArguments: read.has(0), readsCaller: read.has(1) };
  } catch (error) {
    if (error instanceof ParseError || error instanceof CelTypeError) {
      return { mistake: { message: error.summary, position: error.range?.start ?? 0 } };
    }
    if (!(error instanceof RangeError)) throw error;
    return { mistake: { message: "The condition is nested too deeply", position: 0 } };
  }
}

const conditions = new LRUCache<string, Condition>({
  maxSize: CONDITION_LIMITS.cachedConditionBytes,
  // As measured: each node is two closures.
  sizeCalculation: (condition: Condition, source: string): number =>
    200 + 4 * source.length + ("nodes" in condition ? 300 * condition.nodes : 0),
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

export function readsCaller(source: string): boolean {
  const condition = conditions.memo(source);
  return "mistake" in condition || condition.readsCaller;
}

/**
 * `json` must be valid JSON. `rivals` gives every condition that may be evaluated for this call. Those that run out
 * of their own allowance share the call's budget equally, so the total is bounded and their order cannot matter.
 */
export function readArguments(json: string, rivals: () => [source: string, caller: Caller][] = () => []): Arguments {
  let parsed: { value: Outcome } | undefined;
  let share: number | undefined;
  const isCostly = ([source, caller]: [string, Caller]): boolean =>
    readsArguments(source) && attempt(source, args, caller, allowanceOf(source)) === OUT_OF_STEPS;
  const args: Arguments = {
    value: (): Outcome => (parsed ??= { value: viewJson(json) }).value,
    share: (): number => (share ??= CONDITION_LIMITS.stepsPerCall / Math.max(1, rivals().filter(isCostly).length)),
  };
  return args;
}

function viewCaller({ user, agent, email, groups, scopes }: Caller): Fields {
  const fields = new Map<string, Value>();
  fields.set("user", user).set("groups", listOf(groups)).set("scopes", listOf(scopes));
  if (agent !== undefined) fields.set("agent", agent);
  if (email !== undefined) fields.set("email", email);
  return fieldsOf(fields);
}

const OUT_OF_STEPS = "out of steps";

function allowanceOf(source: string): number {
  return CONDITION_LIMITS.ownSteps + CONDITION_LIMITS.stepsPerCharacter * source.length;
}

function attempt(
  source: string,
  args: Arguments | undefined,
  caller: Caller,
  steps: number,
): boolean | undefined | typeof OUT_OF_STEPS {
  const condition = conditions.memo(source);
  if ("mistake" in condition) return undefined;
  const run: Run = {
    steps,
    rounding: false,
    sawRounding: false,
    variables: [
      condition.readsArguments ? args?.value() : undefined,
      condition.readsCaller ? viewCaller(caller) : undefined,
    ],
  };
  const answer = condition.program(run);
  // One upstream keeps every digit and another rounds to a double. The answer must hold for both.
  const last = run.sawRounding ? { ...run, rounding: true } : run;
  const rounded = last === run ? answer : condition.program(last);
  if (last.steps < 0) return OUT_OF_STEPS;
  return typeof answer === "boolean" && rounded === answer ? answer : undefined;
}

/** Undefined if it cannot be evaluated, or if an upstream might read the arguments otherwise. */
export function evaluateCondition(source: string, args: Arguments | undefined, caller: Caller): boolean | undefined {
  let answer = attempt(source, args, caller, args ? allowanceOf(source) : CONDITION_LIMITS.callerSteps);
  if (answer === OUT_OF_STEPS && args) answer = attempt(source, args, caller, args.share());
  return answer === OUT_OF_STEPS ? undefined : answer;
}
