/** What may stand inside a JSON string. It always matches, and the bound keeps the engine's stack short. */
// oxlint-disable-next-line no-control-regex
const CONTENT = /(?:[^"\\\x00-\x1f]+|\\["\\/bfnrt]|\\u[\da-fA-F]{4}){0,500}/y;

/** Characters past which a copy of a string costs more than checking it in place. */
const LONG = 128 * 1024;

/** Where the closing quote is of the string that begins at `open`. */
function checkString(text: string, open: number): number {
  for (let at = open + 1; ; at = CONTENT.lastIndex) {
    if (text[at] === '"') return at;
    CONTENT.lastIndex = at;
    CONTENT.test(text);
    if (CONTENT.lastIndex === at) throw new SyntaxError("A string is not valid JSON.");
  }
}

/**
 * As `JSON.parse`, but a very long string is only checked, and read as empty. A large result is mostly such strings.
 * They are passed on as text, and a parsed copy of them would nearly double the cost of the call.
 */
export function parseOutline(text: string, long: number = LONG): unknown {
  let outline = "";
  let copied = 0;
  for (let open = text.length > long ? text.indexOf('"') : -1; open >= 0;) {
    let close = text.indexOf('"', open + 1);
    if (close < 0 || close - open > long || text[close - 1] === "\\") close = checkString(text, open);
    if (close - open > long) [outline, copied] = [outline + text.slice(copied, open + 1), close];
    open = text.indexOf('"', close + 1);
  }
  return JSON.parse(outline + text.slice(copied));
}
