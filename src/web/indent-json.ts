const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[[\]{},:]|[^\s[\]{},:"]+/g;

/** Levels that are indented, so that deep nesting cannot make the page grow as its square. */
const INDENTED_LEVELS = 12;

/** JSON text laid out for reading. Only white space changes: parsing it would round numbers and drop duplicate keys. */
export function indentJson(json: string): string {
  let depth = 0;
  const lineBreak = (): string => `\n${"  ".repeat(Math.min(depth, INDENTED_LEVELS))}`;
  return Array.from(json.matchAll(TOKEN), ([token]) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (token === "{" || token === "[" || token === ",") return token + lineBreak();
    if (token === "}" || token === "]") return lineBreak() + token;
    if (token === ":") return ": ";
    return token.startsWith('"') ? token : token.replace(/\s/g, "");
  }).join("");
}
