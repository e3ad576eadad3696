/** The one stylesheet. The content security policy allows no inline style, so all looks are here. */
export const STYLESHEET = /* css */ `
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --well: #f2f4f7; --line: #e2e5eb; --edge: #c5cbd6; --text: #171c26; --muted: #58616f;
  --accent: #3549c4; --on-accent: #fff; --accent-wash: #edf0fd;
  --good: #116b45; --good-wash: #e6f5ed; --warn: #7d5200; --warn-wash: #fcf2d9; --bad: #b3261e; --bad-wash: #fdecea;
  --allowed: #6c80e0; --refused: #e0694e;
  --mono: ui-monospace, "SF Mono", Menlo, Consolas, "Liberation Mono", monospace;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0e1117; --card: #171b23; --well: #1f242e; --line: #2a303c; --edge: #464f60; --text: #e8ebf1; --muted: #a0a9b8;
    --accent: #9daeff; --on-accent: #10142a; --accent-wash: #212948;
    --good: #70d6a5; --good-wash: #142e24; --warn: #eec36b; --warn-wash: #332913; --bad: #ff9d94; --bad-wash: #3a1c1b;
  }
}
*, ::before, ::after { box-sizing: border-box; }
body {
  margin: 0; background: var(--page); color: var(--text); overflow-wrap: break-word;
  font: 0.9375rem/1.5 -apple-system, BlinkMacSystemFont, "Segoe UI", Roboto, Inter, "Liberation Sans", system-ui, sans-serif;
}
h1, h2, h3, p, ul, ol, dl, dd, pre, figure { margin: 0; }
h1 { font-size: 1.625rem; line-height: 1.25; letter-spacing: -0.02em; overflow-wrap: anywhere; }
h2 { font-size: 1.0625rem; letter-spacing: -0.01em; }
h3 { font-size: 0.9375rem; }
a { color: var(--accent); text-underline-offset: 0.15em; }
a.quiet { color: inherit; text-decoration: underline dotted var(--muted); }
a.quiet:hover { color: var(--bad); text-decoration: underline; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 2px; }
code, pre, textarea { font-family: var(--mono); font-size: 0.8125rem; }
code, .long { overflow-wrap: anywhere; }
pre { padding: 0.875rem 1rem; border-radius: 8px; background: var(--well); white-space: pre-wrap; overflow-wrap: anywhere; }
time { font-variant-numeric: tabular-nums; white-space: nowrap; }
.muted { color: var(--muted); }
.small { font-size: 0.8125rem; }
.unseen, .skip:not(:focus) { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); white-space: nowrap; }
.escape { padding: 0 0.2em; border-radius: 3px; outline: 1px solid; background: var(--warn-wash); color: var(--warn); font-family: var(--mono); }

.top { background: var(--card); border-bottom: 1px solid var(--line); }
.bar, .tabs, main { max-width: 50rem; margin-inline: auto; padding-inline: 1.25rem; }
.wide :is(.bar, .tabs, main) { max-width: 72rem; }
.narrow :is(.bar, main) { max-width: 32rem; }
.narrow main { padding-top: 3rem; }
.bar { display: flex; flex-wrap: wrap; align-items: center; gap: 0.25rem 0.75rem; min-height: 3.5rem; padding-block: 0.5rem; }
.brand { display: flex; align-items: center; gap: 0.5rem; color: inherit; font-weight: 650; text-decoration: none; }
.context { padding-left: 0.75rem; border-left: 1px solid var(--edge); color: var(--muted); overflow-wrap: anywhere; }
.account { display: flex; align-items: center; gap: 0.75rem; margin-left: auto; color: var(--muted); overflow-wrap: anywhere; }
.tabs { display: flex; flex-wrap: wrap; gap: 0 1.375rem; }
.tabs a { padding: 0.5rem 0 0.625rem; border-bottom: 2px solid transparent; color: var(--muted); text-decoration: none; }
.tabs a:hover, .tabs a[aria-current] { color: var(--text); }
.tabs a[aria-current] { border-color: var(--accent); font-weight: 600; }

main, .stack, .card { display: grid; grid-template-columns: minmax(0, 1fr); align-content: start; gap: 0.75rem; }
main { gap: 1.75rem; padding-block: 2rem 4rem; }
.stack:empty { display: none; }
.card { padding: 1.125rem 1.25rem; border: 1px solid var(--line); border-radius: 12px; background: var(--card); }
.narrow .card { gap: 1rem; padding: 1.75rem; }
.narrow h1 { font-size: 1.375rem; }
.card.flush { gap: 0; padding: 0; }
.row, .actions { display: flex; flex-wrap: wrap; align-items: center; gap: 0.5rem 0.75rem; }
.heading > .grow { flex-basis: 15rem; }
.row.bottom { align-items: end; }
.grow { flex: 1 1 9rem; min-width: 0; }
.list, .bare { padding: 0; list-style: none; }
.list > li { padding: 0.875rem 1.25rem; }
.list > li + li { border-top: 1px solid var(--line); }
.list.inner > li { padding: 0.625rem 0; }
.empty { padding: 1.5rem 1.25rem; color: var(--muted); text-align: center; }
.avatar { display: grid; flex: none; place-items: center; width: 2.375rem; height: 2.375rem; border-radius: 10px;
  background: var(--accent-wash); color: var(--accent); font-weight: 650; text-transform: uppercase; }
.clamp { display: -webkit-box; -webkit-box-orient: vertical; -webkit-line-clamp: 2; overflow: hidden; }
summary { width: fit-content; padding-block: 0.125rem; color: var(--accent); cursor: pointer; }
details[open] > summary { margin-bottom: 0.5rem; }

.badge { display: inline-block; padding: 0.0625rem 0.5rem; border-radius: 1rem; background: var(--well); color: var(--muted);
  font-size: 0.75rem; font-weight: 600; white-space: nowrap; }
.notice { padding: 0.75rem 1rem; border-radius: 8px; background: var(--accent-wash); white-space: pre-line; }
.badge.good { color: var(--good); } .badge.warn { color: var(--warn); } .badge.bad { color: var(--bad); }
:is(.badge, .notice).good { background: var(--good-wash); }
:is(.badge, .notice).warn { background: var(--warn-wash); }
:is(.badge, .notice).bad { background: var(--bad-wash); }
.lines { white-space: pre-line; }

button, .button { display: inline-flex; align-items: center; justify-content: center; min-height: 2.25rem; padding: 0.25rem 0.875rem;
  border: 1px solid var(--edge); border-radius: 8px; background: var(--card); color: var(--text);
  font: inherit; font-size: 0.875rem; font-weight: 600; text-decoration: none; white-space: nowrap; cursor: pointer; }
:is(button, .button):hover { background: var(--well); }
:is(button, .button).danger { color: var(--bad); }
:is(button, .button).primary { border-color: transparent; background: var(--accent); color: var(--on-accent); }
:is(button, .button).primary.danger { background: var(--bad); }
:is(button, .button).primary:hover { filter: brightness(1.1); }
:is(button, .button).compact, :is(td, .account) :is(button, .button) { min-height: 1.75rem; padding: 0 0.625rem; font-size: 0.8125rem; }
button:disabled { opacity: 0.5; cursor: not-allowed; }
button[role="switch"] { justify-content: start; width: 2.625rem; min-height: 1.5rem; padding: 2px; border: 1px solid transparent;
  border-radius: 1rem; background: #858e9e; }
button[role="switch"]::before { content: ""; width: 1.125rem; height: 1.125rem; border-radius: 50%; background: var(--card); outline: 1px solid transparent; }
button[role="switch"][aria-checked="true"] { justify-content: end; background: var(--accent); }
label { display: grid; align-content: start; gap: 0.25rem; font-size: 0.8125rem; font-weight: 600; }
label .muted { font-weight: 400; }
label.check { display: flex; align-items: center; gap: 0.5rem; font-weight: 400; }
input:not([type="checkbox"]), select, textarea { width: 100%; min-width: 0; min-height: 2.25rem; padding: 0.375rem 0.625rem;
  border: 1px solid var(--edge); border-radius: 8px; background: var(--card); color: inherit; font-weight: 400; }
input, select { font-family: inherit; font-size: 0.9375rem; }
.fields { display: grid; grid-template-columns: repeat(auto-fit, minmax(8.5rem, 1fr)); gap: 0.75rem; }
.fields.roomy { grid-template-columns: repeat(auto-fit, minmax(13rem, 1fr)); }
.fields.filters { grid-template-columns: repeat(auto-fit, minmax(7rem, 1fr)); align-items: end; }
.fields.many { grid-template-columns: repeat(auto-fill, minmax(max(8.5rem, 19%), 1fr)); }

table { width: 100%; border-collapse: collapse; font-size: 0.875rem; }
th, td { padding: 0.625rem 0.75rem; text-align: left; }
:is(th, td):first-child { padding-left: 1.25rem; }
:is(th, td):last-child { padding-right: 1.25rem; }
th { color: var(--muted); font-size: 0.75rem; font-weight: 600; }
td { border-top: 1px solid var(--line); max-width: 30rem; }
td time { white-space: normal; }
td code:has(bdi) { overflow-wrap: break-word; }
td.end .actions { justify-content: end; flex-wrap: nowrap; }
.facts { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: 0.375rem 1.5rem; }
.facts > div { display: contents; }
.facts dt { color: var(--muted); }
.columns { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(21rem, 100%), 1fr)); gap: 0.75rem; }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(9rem, 1fr)); gap: 0.75rem; }
.figures .card { gap: 0; padding: 0.875rem 1.25rem; }
.figures dt { color: var(--muted); font-size: 0.8125rem; }
.figures dd { font-size: 1.5rem; font-weight: 650; font-variant-numeric: tabular-nums; }

.timeline { padding: 0 0 0 0.25rem; list-style: none; font-size: 0.875rem; }
.timeline li { position: relative; display: flex; flex-wrap: wrap; align-items: baseline; padding: 0.1875rem 0 0.1875rem 1.25rem; }
.timeline li::before { content: ""; position: absolute; inset: 0 auto 0 4px; border-left: 1px solid var(--edge); }
.timeline li:first-child::before { top: 0.8rem; }
.timeline li:last-child::before { bottom: calc(100% - 0.8rem); }
.timeline li::after { content: ""; position: absolute; top: 0.5625rem; left: 0; width: 9px; height: 9px; border-radius: 50%; background: var(--edge); }
.timeline .good::after { background: var(--good); } .timeline .bad::after { background: var(--refused); }
.timeline .mark::after { background: var(--accent); } .timeline .mark { font-weight: 600; }
.timeline time { margin-right: 0.625rem; color: var(--muted); font-weight: 400; }
.chart { display: block; width: 100%; height: 7rem; border-bottom: 1px solid var(--edge); }
.chart .allowed { fill: var(--allowed); } .chart .refused { fill: var(--refused); }
.key::before { content: ""; display: inline-block; width: 0.625rem; height: 0.625rem; margin-right: 0.375rem; border-radius: 2px; background: var(--allowed); }
.key.refused::before { background: var(--refused); }
.diff > * { display: block; text-decoration: none; }
.diff ins { background: var(--good-wash); color: var(--good); } .diff del { background: var(--bad-wash); color: var(--bad); }

@media (max-width: 50rem) {
  .bar, .tabs, main { padding-inline: 1rem; }
  main, .narrow main { padding-top: 1.25rem; }
  .card:not(.flush), .list:not(.inner) > li { padding-inline: 1rem; }
  .tabs { column-gap: 1.125rem; }
  .avatar { display: none; }
  input, select { font-size: 1rem; }
  thead { display: none; }
  table, tbody, tr { display: block; }
  tr { padding: 0.625rem 1rem; }
  tr + tr { border-top: 1px solid var(--line); }
  tr td, tr td:first-child, tr td:last-child { display: flex; gap: 0.75rem; max-width: none; padding: 0.1875rem 0; border: 0; }
  td > div { min-width: 0; }
  td[data-label]::before { content: attr(data-label); flex: 0 0 5.5rem; color: var(--muted); font-size: 0.8125rem; }
  .log tr { display: flex; flex-wrap: wrap; align-items: baseline; column-gap: 0.75rem; }
  .log td[data-label]::before { content: none; }
  .log td:first-child { color: var(--muted); }
  .log td { max-width: 100%; }
  .log td[data-label="About"] { flex-basis: 100%; }
  tr td:has(> div:empty) { display: none; }
}
`;
