-- A tenant's id is new each time that it is made. The fleet's own changes are under the id 'fleet'.
CREATE TABLE tenants (
  id TEXT PRIMARY KEY,
  name TEXT NOT NULL
) WITHOUT ROWID;

CREATE INDEX tenants_name ON tenants (name);

-- Within a tenant `at` never goes back, so the key is in the order of `seq` and time needs no index of its own.
-- `body` never changes. The outcome of a call that was still running when its row was written goes into `ending`.
-- The other columns repeat those two, and verification checks that they do. Generated, each would parse the body.
CREATE TABLE events (
  tenant TEXT NOT NULL,
  at TEXT NOT NULL,
  seq INTEGER NOT NULL,
  kind TEXT,
  user TEXT,
  tool TEXT,
  agent TEXT,
  server TEXT,
  decision TEXT,
  outcome TEXT,
  hash TEXT NOT NULL,
  ending TEXT,
  body TEXT NOT NULL,
  PRIMARY KEY (tenant, at, seq)
) WITHOUT ROWID;

-- Each holds the other's column, so that a query by both reads no row that it does not return.
CREATE INDEX events_user ON events (tenant, user, at, seq, tool) WHERE user IS NOT NULL;
CREATE INDEX events_tool ON events (tenant, tool, at, seq, user) WHERE tool IS NOT NULL;

-- Changes, refusals and calls that ended badly. A call that goes well costs nothing here.
CREATE INDEX events_notable ON events (tenant, at, seq, decision, outcome)
  WHERE outcome IS NOT 'ok' AND outcome IS NOT 'running';
