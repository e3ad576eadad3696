/** A bug that is put into the source's text as it is loaded, and the promise whose check must catch it. */
export type Plant = { promise: string; name: string; file: string; find: RegExp; replace: string };

export const PLANTS: Plant[] = [
  {
    promise: "P1",
    name: "a revocation is stored, but the open tenant does not apply it",
    file: "src/tenant/revocations/revocations.ts",
    find: /[\w.]*index\.add\(.*\);/,
    replace: "",
  },
  {
    promise: "P2",
    name: "a change is acknowledged without waiting for its cuts",
    file: "src/tenant/commit.ts",
    find: /inFlight\.unconfirmed\+\+;/,
    replace: "continue;",
  },
  {
    promise: "P2",
    name: "a Worker that has lost the authority never cuts its calls",
    file: "src/policy/limits.ts",
    find: /\blease: .*,/,
    replace: "lease: Infinity,",
  },
  {
    promise: "P2",
    name: "an admission may be used however late it arrives",
    file: "src/policy/limits.ts",
    find: /\badmission: .*,/,
    replace: "admission: 60_000,",
  },
  {
    promise: "P3",
    name: "revocations are not read back after a restart",
    file: "src/tenant/revocations/revocations.ts",
    find: /active\.values\(core\)/,
    replace: "[]",
  },
  {
    promise: "P4",
    name: "a caller without a grant is let through",
    file: "src/policy/decide.ts",
    find: /const grants = (grantsFor\(.*\));/,
    replace: 'const grants = [...$1, { id: "any", selector: {} }];',
  },
  {
    promise: "P5",
    name: "the record is written just after the answer has left",
    file: "src/tenant/calls/admit.ts",
    find: /\bappend\(core, [\w.]+\)/,
    replace: "setTimeout(() => $&, 20)",
  },
  {
    promise: "P5",
    name: "a failed write to D1 is taken for done",
    file: "src/tenant/record/ledger.ts",
    find: /await inTime\(writeBatch\(.*\)\)/,
    replace: "$&.catch(() => {})",
  },
  {
    promise: "P6",
    name: "a 500 is taken as proof that the call did not run",
    file: "src/upstream/peer.ts",
    find: /status === 429/,
    replace: "status === 429 || status === 500",
  },
  {
    promise: "P6",
    name: "a call is sent again when its connection breaks",
    file: "src/upstream/peer.ts",
    find: /return (fetch\(.*\));/,
    replace: "return $1.catch(() => $1);",
  },
];
