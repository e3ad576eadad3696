import type { Child } from "hono/jsx";

/** Controls, bidirectional marks, unusual spaces and all else that draws nothing or moves other text about. */
const HIDDEN = /((?:(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+)/u;

/** Longer text may be broken anywhere, so that it cannot push a table off the screen. */
const UNBROKEN_LENGTH = 20;

/** As JSON would spell the characters, so that arguments shown this way still mean the same. */
function escaped(text: string): string {
  return text.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Untrusted text: nothing in it is invisible, and it cannot reorder the words around it. */
export function Text({ children }: { children: string }): Child {
  const parts = children.split(HIDDEN);
  return (
    <bdi dir="ltr" class={children.length > UNBROKEN_LENGTH ? "long" : undefined}>
      {parts.map((part, at) => (at % 2 ? <mark class="escape">{escaped(part)}</mark> : part))}
    </bdi>
  );
}

export function hasHidden(text: string): boolean {
  return HIDDEN.test(text);
}

/** In UTC until the script puts it in the reader's zone. */
export function Time({ at }: { at: string }): Child {
  return <time datetime={at}>{new Date(at).toISOString().slice(0, 19).replace("T", " ")} UTC</time>;
}

export function count(number: number, noun: string): string {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** Characters of a name that a list shows. An agent can call a tool by any name, of any length. */
const NAME_LENGTH = 80;

/** An untrusted name in a list or a sentence. */
export function Name({ children, code }: { children: string; code?: boolean }): Child {
  const text = <Text>{children.length > NAME_LENGTH ? `${children.slice(0, NAME_LENGTH)}…` : children}</Text>;
  return code ? <code>{text}</code> : text;
}
