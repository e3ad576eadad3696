import { ParseError } from "@marcbachmann/cel-js";
import type { ASTNode } from "@marcbachmann/cel-js";
import { CONDITION_LIMITS } from "../limits.ts";
import { FUNCTIONS, patternSize } from "./functions.ts";
import { not, OPERATORS, select } from "./operators.ts";
import {
  fieldsOf,
  hasField,
  isFields,
  isList,
  isQuantity,
  itemOf,
  listOf,
  observe,
  parseNumber,
  quantify,
  spend,
} from "./values.ts";
import type { List, Outcome, Run, Value } from "./values.ts";

// The library parses and checks types. Its evaluator is not used, because it cannot be given a
// budget, its regular expressions backtrack, and it keeps integers and decimals apart.

export type Program = (run: Run) => Outcome;

/** The variables in reach, by their place in `Run.variables`, the places that were read, and the nodes compiled. */
export type Scope = {
  readonly names: readonly string[];
  readonly read: Set<number>;
  readonly count: { nodes: number };
};

export const GLOBALS = ["args", "caller"] as const;
export const CALLER_FIELDS = {
  user: "string",
  agent: "string",
  email: "string",
  groups: "list<string>",
  scopes: "list<string>",
} as const;

const MACROS = new Set(["all", "exists", "exists_one", "filter", "map"]);
const TYPE_NAMES = new Set(["bool", "int", "double", "string", "list", "map", "null_type"]);

function refuse(node: ASTNode, message: string): never {
  throw new ParseError(message, node);
}

function literal(node: ASTNode, value: unknown): Program {
  if (value === null || typeof value === "string" || typeof value === "boolean") return () => value;
  const numeric = typeof value === "number" || typeof value === "bigint";
  const number = numeric ? parseNumber(String(value)) : undefined;
  if (!number) refuse(node, "JSON has no such value: write a plain number or a string");
  return (run) => observe(run, number);
}

function variable(node: ASTNode, name: string, scope: Scope): Program {
  const place = scope.names.lastIndexOf(name);
  scope.read.add(place);
  if (place >= 0) return (run) => run.variables[place];
  if (!TYPE_NAMES.has(name)) refuse(node, `Unknown variable: ${name}`);
  return () => ({ kind: "type", name });
}

function rangeOf(run: Run, value: Outcome): List | undefined {
  if (isList(value)) return value;
  const keys = isFields(value) ? value.keys() : undefined;
  if (!keys || !spend(run, 2 * keys.length)) return undefined;
  run.keys ??= new Set();
  for (const key of keys) run.keys.add(key);
  return listOf(keys);
}

function macro(node: ASTNode, name: string, operands: readonly ASTNode[], scope: Scope): Program {
  const [receiver, binding, ...bodies] = operands;
  if (!receiver || binding?.op !== "id") refuse(node, `${name}() needs the name of a variable first`);
  const place = scope.names.length;
  if (place - GLOBALS.length >= CONDITION_LIMITS.nestedMacros) {
    refuse(node, `Too costly: at most ${CONDITION_LIMITS.nestedMacros} macros may be nested`);
  }
  const source = compile(receiver, scope);
  const inner = { ...scope, names: [...scope.names, binding.args] };
  const programs = bodies.map((body) => compile(body, inner));
  const transform: Program = (name === "map" && programs.pop()) || ((run) => run.variables[place]);
  const test: Program = programs[0] ?? (() => true);

  return (run) => {
    const range = rangeOf(run, source(run));
    if (!range) return undefined;
    const testAt = (index: number): Outcome => {
      run.variables[place] = itemOf(run, range, index);
      return test(run);
    };
    if (name === "all" || name === "exists") return quantify(run, range.size, name === "exists", testAt);
    const kept: Outcome[] = [];
    for (let index = 0; index < range.size; index++) {
      const passes = testAt(index);
      // Keeping an item is priced for the memory that it holds.
      if (typeof passes !== "boolean" || !spend(run, passes ? 8 : 1)) return undefined;
      if (passes && kept[kept.push(transform(run)) - 1] === undefined) return undefined;
    }
    return name === "exists_one" ? kept.length === 1 : listOf(kept);
  };
}

function presence(node: ASTNode, field: ASTNode | undefined, scope: Scope): Program {
  if (field?.op !== ".") refuse(node, "has() takes a field, such as has(args.amount)");
  const [owner, key] = field.args;
  if (owner.op === "id" && owner.args === "caller" && !Object.hasOwn(CALLER_FIELDS, key)) {
    refuse(field, `No such key: ${key}`);
  }
  const from = compile(owner, scope);
  return (run) => hasField(run, from(run), key);
}

function checkPattern(node: ASTNode): void {
  if (node.op !== "value" || typeof node.args !== "string") {
    refuse(node, "The pattern of matches() must be written out as a string");
  }
  let size: number;
  try {
    size = patternSize(node.args);
  } catch (error) {
    refuse(node, `Not an RE2 regular expression: ${error instanceof Error ? error.message : ""}`);
  }
  if (size > CONDITION_LIMITS.patternSize) {
    refuse(node, `Too costly: the pattern has over ${CONDITION_LIMITS.patternSize} instructions`);
  }
}

/** The values of all the programs, unless one has none. */
function evaluateAll(run: Run, programs: readonly Program[]): Value[] | undefined {
  const values = programs.map((program) => program(run));
  return values.every((value) => value !== undefined) ? values : undefined;
}

function call(node: ASTNode, name: string, operands: readonly ASTNode[], scope: Scope): Program {
  if (name === "has") return presence(node, operands[0], scope);
  if (MACROS.has(name)) return macro(node, name, operands, scope);
  const [builtin, most = 0] = FUNCTIONS.get(name) ?? [];
  if (!builtin) {
    const known = ["has", ...MACROS, ...FUNCTIONS.keys()].toSorted().join(", ");
    refuse(node, `Unknown function: ${name}. Conditions can use ${known}`);
  }
  if (operands.length > most) refuse(node, `Too many arguments for ${name}()`);
  if (name === "matches" && operands[1]) checkPattern(operands[1]);
  const programs = operands.map((operand) => compile(operand, scope));
  return (run) => {
    const [first, second, third] = evaluateAll(run, programs) ?? [];
    return first === undefined ? undefined : builtin(run, first, second, third);
  };
}

function mapLiteral(entries: readonly (readonly [ASTNode, ASTNode])[], scope: Scope): Program {
  const keys = entries.map(([key]) =>
    key.op === "value" && typeof key.args === "string"
      ? key.args
      : refuse(key, "The keys of a map must be written out as strings"),
  );
  const programs = entries.map(([, value]) => compile(value, scope));
  return (run) => {
    const values = spend(run, 4 * keys.length) ? evaluateAll(run, programs) : undefined;
    return values && fieldsOf(new Map(values.map((value, index) => [keys[index] ?? "", value])));
  };
}

function translate(node: ASTNode, scope: Scope): Program {
  switch (node.op) {
    case "value":
      return literal(node, node.args);
    case "id":
      return variable(node, node.args, scope);
    case "call":
      return call(node, node.args[0], node.args[1], scope);
    case "rcall":
      return call(node, node.args[0], [node.args[1], ...node.args[2]], scope);
    case "map":
      return mapLiteral(node.args, scope);
    case "list": {
      const programs = node.args.map((item) => compile(item, scope));
      return (run) => {
        const items = spend(run, 8) ? evaluateAll(run, programs) : undefined;
        return items && listOf(items);
      };
    }
    case ".": {
      const from = compile(node.args[0], scope);
      const key = node.args[1];
      return (run) => select(run, from(run), key);
    }
    case ".?":
    case "[?]":
      return refuse(node, "Optional fields are not supported: use has()");
    case "!_": {
      const operand = compile(node.args, scope);
      return (run) => not(operand(run));
    }
    case "-_": {
      const operand = compile(node.args, scope);
      return (run) => {
        const value = operand(run);
        return isQuantity(value) ? { kind: value.kind, top: -value.top, bottom: value.bottom } : undefined;
      };
    }
    case "?:": {
      const test = compile(node.args[0], scope);
      const then = compile(node.args[1], scope);
      const otherwise = compile(node.args[2], scope);
      return (run) => {
        const answer = test(run);
        return typeof answer === "boolean" ? (answer ? then : otherwise)(run) : undefined;
      };
    }
    case "&&":
    case "||": {
      const sides = node.args.map((side) => compile(side, scope));
      const decisive = node.op === "||";
      return (run) => quantify(run, 2, decisive, (index) => sides[index]?.(run));
    }
    default: {
      const operator = OPERATORS[node.op];
      const left = compile(node.args[0], scope);
      const right = compile(node.args[1], scope);
      return (run) => {
        const first = left(run);
        const second = first === undefined ? undefined : right(run);
        return first === undefined || second === undefined ? undefined : operator(run, first, second);
      };
    }
  }
}

/** Throws a `ParseError` at whatever cannot be evaluated at a known cost. */
export function compile(node: ASTNode, scope: Scope): Program {
  scope.count.nodes++;
  const program = translate(node, scope);
  return (run) => (spend(run, 1) ? program(run) : undefined);
}
