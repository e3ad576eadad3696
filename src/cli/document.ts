import { readFileSync } from "node:fs";
import { getNodeValue, type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { isMap, isScalar, isSeq, parseDocument, type Scalar, visit } from "yaml";
import { type Fault, fieldName } from "../policy/problem.ts";
import { Failure } from "./output.ts";

/** A file's value, and where in the file each field is. */
export type Document = { file: string; text: string; value: unknown; offsets: Map<string, number> };

type Path = (string | number)[];
type Mistake = [offset: number, message: string];
type Reading = { value: () => unknown; offsets: Map<string, number>; mistakes: Mistake[] };

const TWICE = "This key is given twice. Keep one.";
const CURLY = "These quotes are curly, as a word processor writes them. Use straight ones.";

const JSON_ADVICE: Record<string, string> = {
  InvalidSymbol: "JSON does not allow this. Put keys and text in straight double quotes, and indent with plain spaces.",
  CommaExpected: "A comma is missing before this.",
  ColonExpected: "A colon is missing before this.",
  CloseBraceExpected: "A closing } is missing.",
  CloseBracketExpected: "A closing ] is missing.",
  EndOfFileExpected: "There is more after the end. Put everything inside one pair of braces.",
  InvalidEscapeCharacter: "Write a backslash as two.",
};

const YAML_ADVICE: Record<string, string> = {
  DUPLICATE_KEY: TWICE,
  TAB_AS_INDENT: "Indent with spaces, not tabs.",
  BAD_ALIAS: 'Put a value that starts with * in quotes, as in "*".',
  TAG_RESOLVE_FAILED: "Put a value that starts with ! in quotes.",
  NON_STRING_KEY: 'Put a value that starts with {{ in quotes, as in "{{name}}".',
  MULTIPLE_DOCS: "A file holds one config. Remove the second --- and what follows.",
  BLOCK_AS_IMPLICIT_KEY: 'Check the indentation, and put a value that holds ": " in quotes.',
};

/** Where a number stands for a name, so that each of its digits counts. */
function isName(path: Path): boolean {
  return path.includes("vars") || path.includes("claims");
}

function readJson(text: string): Reading {
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  const offsets = new Map<string, number>();
  const mistakes = errors.map(({ error, offset }): Mistake => {
    const code = printParseErrorCode(error);
    return [offset, JSON_ADVICE[code] ?? `This is not valid JSON (${code}).`];
  });
  const walk = ({ type, children = [], value: own, offset: start }: Node, path: Path): void => {
    if (Number.isInteger(own) && !Number.isSafeInteger(own) && isName(path)) {
      mistakes.push([start, "This number is too long to keep its digits. Put it in quotes."]);
    }
    const seen = new Set<string | number>();
    children.forEach((child, index) => {
      const [key, value] =
        type === "object" ? [child.children?.[0]?.value as string, child.children?.[1]] : [index, child];
      if (seen.has(key)) mistakes.push([child.offset, TWICE]);
      seen.add(key);
      offsets.set(fieldName([...path, key]), child.offset);
      if (value) walk(value, [...path, key]);
    });
  };
  if (root) walk(root, []);
  return { value: () => root && JSON.parse(JSON.stringify(getNodeValue(root))), offsets, mistakes };
}

/** What YAML would read, without a complaint, as something other than was meant. */
function misreading({ type, value, source = "" }: Scalar, path: Path): string | undefined {
  if (type !== "PLAIN") return undefined;
  if (/^[“”„‘’]/.test(source)) return CURLY;
  const isAltered = typeof value === "number" && String(value) !== source;
  return isName(path) && isAltered ? `YAML reads ${source} as ${value}. Put it in quotes.` : undefined;
}

function readYaml(text: string): Reading {
  const document = parseDocument(text, { stringKeys: true, merge: true, prettyErrors: false });
  const offsets = new Map<string, number>();
  const mistakes = [...document.errors, ...document.warnings].map(({ code, message, pos }): Mistake => [
    pos[0],
    YAML_ADVICE[code] ?? `${message}.`,
  ]);
  const walk = (node: unknown, path: Path): void => {
    if (isScalar(node)) {
      const message = misreading(node, path);
      if (message) mistakes.push([node.range?.[0] ?? 0, message]);
    }
    const children = isMap(node)
      ? node.items.map(({ key, value }) => [String(key), key, value] as const)
      : isSeq(node)
        ? node.items.map((item, index) => [index, item, item] as const)
        : [];
    for (const [step, start, value] of children) {
      offsets.set(fieldName([...path, step]), (start as Scalar | null)?.range?.[0] ?? 0);
      walk(value, [...path, step]);
    }
  };
  walk(document.contents, []);
  visit(document, {
    Alias(_, alias) {
      if (!alias.resolve(document)) mistakes.push([alias.range?.[0] ?? 0, YAML_ADVICE.BAD_ALIAS ?? ""]);
    },
  });
  return { value: () => document.toJS(), offsets, mistakes };
}

/** What copying from a page leaves behind. A parser's complaint about it would point elsewhere. */
function pastingMistakes(text: string): Mistake[] {
  const hardSpace = /^[ -]*(?:\w[\w-]*:)?\u00a0/m.exec(text);
  const found: Mistake[] = [
    [text.search(/^```/m), "This is a Markdown fence. Remove it, and the one at the other end."],
    [
      hardSpace ? hardSpace.index + hardSpace[0].length - 1 : -1,
      "This is a no-break space, as from a web page. Use a plain one.",
    ],
  ];
  return found.filter(([offset]) => offset >= 0);
}

function at(file: string, text: string, offset: number): string {
  const lines = text.slice(0, offset).split("\n");
  return `${file}:${lines.length}:${(lines.at(-1)?.length ?? 0) + 1}`;
}

function readText(file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT") throw new Error(`There is no file ${file}.`);
    if (code === "EISDIR") throw new Error(`${file} is a folder. Name a file.`);
    throw error instanceof TypeError ? new Error(`${file} is not UTF-8. Save it with that encoding.`) : error;
  }
}

/** YAML if its name says so, otherwise JSON with comments. No error quotes the file, which may hold tokens. */
export function readDocument(file: string): Document {
  const text = readText(file).replaceAll(/\r\n?/g, "\n");
  if (text.includes("\0")) throw new Error(`${file} is not UTF-8. Save it with that encoding.`);
  const reading = /\.ya?ml$/i.test(file) ? readYaml(text) : readJson(text);
  // The later ones mostly follow from the first.
  const [mistake] = [...pastingMistakes(text), ...reading.mistakes.toSorted(([a], [b]) => a - b)];
  if (mistake) throw new Error(`${at(file, text, mistake[0])}: ${mistake[1]}`);
  const value = reading.value();
  if (value === null || value === undefined) throw new Error(`${file} is empty.`);
  return { file, text, value, offsets: reading.offsets };
}

/** Each fault at its line, or for a missing field at the line of what should hold it. */
export function faultsIn({ file, text, offsets }: Document, faults: Fault[]): Failure {
  const lines = faults.map(({ field, message }) => {
    let known = field;
    while (known !== "" && !offsets.has(known)) known = known.slice(0, Math.max(0, known.search(/[.[][^.[]*$/)));
    return `${at(file, text, offsets.get(known) ?? 0)}: ${field && `${field}: `}${message}`;
  });
  return new Failure(lines);
}
