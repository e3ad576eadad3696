import type { Child } from "hono/jsx";
import type { Form } from "./forms.ts";

export type Tone = "good" | "warn" | "bad" | "plain";

/** A word for a state, and its colour. */
export type Label = readonly [text: string, tone: Tone];

export function Badge({ label: [text, tone] }: { label: Label }): Child {
  return <span class={`badge ${tone}`}>{text}</span>;
}

interface SectionProps {
  title: Child;
  hint?: Child;
  aside?: Child;
  children?: Child;
}

export function Section({ title, hint, aside, children }: SectionProps): Child {
  return (
    <section class="stack">
      <div class="row">
        <div class="grow">
          <h2>{title}</h2>
          {hint && <p class="muted">{hint}</p>}
        </div>
        {aside}
      </div>
      {children}
    </section>
  );
}

export function Heading({ title, hint, aside }: SectionProps): Child {
  return (
    <div class="row heading">
      <div class="grow">
        <h1>{title}</h1>
        {hint && <p class="muted">{hint}</p>}
      </div>
      {aside && <div class="actions">{aside}</div>}
    </div>
  );
}

/** A part of the page that the script keeps up to date. */
export function Live({ id, children }: { id: string; children?: Child }): Child {
  return (
    <div id={id} class="stack" data-live>
      {children}
    </div>
  );
}

export function Empty({ children }: { children: Child }): Child {
  return <p class="card empty">{children}</p>;
}

interface TableProps {
  /** A last column named "" holds a row's buttons. */
  columns: string[];
  rows: Child[][];
  empty: Child;
  /** Its values explain themselves, so on a narrow screen they run on without the names. */
  isLog?: boolean;
}

/** On a narrow screen each row becomes a block, with the columns' names beside their values. */
export function Table({ columns, rows, empty, isLog }: TableProps): Child {
  if (rows.length === 0) return <Empty>{empty}</Empty>;
  return (
    <div class="card flush">
      <table class={isLog ? "log" : undefined}>
        <thead>
          <tr>
            {columns.map((name) => (
              <th scope="col">{name || <span class="unseen">Actions</span>}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((cells) => (
            <tr>
              {cells.map((cell, at) => (
                <td data-label={columns[at] || undefined} class={columns[at] ? undefined : "end"}>
                  <div class={columns[at] ? undefined : "actions"}>{cell}</div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** Names and values. A pair with no value is left out. */
export function Facts({ of, look = "facts" }: { of: Record<string, Child>; look?: "facts" | "figures" }): Child {
  const pairs = Object.entries(of).filter(([, value]) => value === 0 || Boolean(value));
  return (
    <dl class={look}>
      {pairs.map(([name, value]) => (
        <div class={look === "figures" ? "card" : undefined}>
          <dt>{name}</dt>
          <dd>{typeof value === "number" ? value.toLocaleString("en") : value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Hidden({ fields }: { fields: Form }): Child {
  return (
    <>
      {Object.entries(fields).map(
        ([name, value]) => value !== undefined && <input type="hidden" name={name} value={value} />,
      )}
    </>
  );
}

interface PostProps {
  to: string;
  fields?: Form;
  look?: string;
  /** What it acts on, for a screen reader, which meets the button without its row. */
  about?: string;
  /** A question to ask first, where a slip could not be undone or would give access. */
  confirm?: string;
  children: string;
}

/** A button that posts a form. */
export function Post({ to, fields = {}, look, about, confirm, children }: PostProps): Child {
  return (
    <form method="post" action={to} data-confirm={confirm}>
      <Hidden fields={fields} />
      <button class={look} aria-label={about && `${children} ${about}`}>
        {children}
      </button>
    </form>
  );
}

interface FieldProps {
  label: string;
  name: string;
  /** What was entered before. */
  values?: Form;
  hint?: string;
  /** Makes it a list to choose from, of values and their labels. */
  options?: Record<string, string>;
  /** Makes it a text area of this height. */
  rows?: number;
  type?: "password" | "url";
  placeholder?: string;
  required?: boolean;
}

export function Field({ label, name, values = {}, hint, options, rows, ...rest }: FieldProps): Child {
  const value = values[name] ?? "";
  const plain = { name, autocomplete: "off", autocapitalize: "off", spellcheck: false, ...rest } as const;
  return (
    <label>
      <span>
        {label} {hint && <span class="muted">{hint}</span>}
      </span>
      {options ? (
        <select name={name}>
          {Object.entries(options).map(([option, text]) => (
            <option value={option} selected={option === value}>
              {text}
            </option>
          ))}
        </select>
      ) : rows ? (
        <textarea {...plain} rows={rows}>
          {value}
        </textarea>
      ) : (
        <input {...plain} value={rest.type === "password" ? undefined : value} />
      )}
    </label>
  );
}

/** A path with the fields that have a value as its query. */
export function withQuery(path: string, fields: Form): string {
  const query = new URLSearchParams(
    Object.entries(fields).filter((pair): pair is [string, string] => Boolean(pair[1])),
  );
  return query.size === 0 ? path : `${path}?${query.toString()}`;
}

/** The link to a list's next page, if it has one. */
export function More({ path, query = {}, next }: { path: string; query?: Form; next: string | null }): Child {
  return next && <a href={withQuery(path, { ...query, cursor: next })}>Next page</a>;
}

export function Check({ name, values, children }: { name: string; values: Form; children: Child }): Child {
  return (
    <label class="check">
      <input type="checkbox" name={name} checked={values[name] !== undefined} /> {children}
    </label>
  );
}
