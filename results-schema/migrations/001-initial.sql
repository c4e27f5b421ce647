CREATE TABLE hosts (
  id INTEGER PRIMARY KEY,
  uid TEXT NOT NULL UNIQUE,
  name TEXT NOT NULL,
  hardware_class TEXT NOT NULL,
  architecture TEXT NOT NULL,
  cpu_model TEXT NOT NULL,
  cores INTEGER NOT NULL,
  cpus INTEGER NOT NULL,
  topology_xml TEXT NOT NULL
) STRICT;

CREATE TABLE host_caches (
  host INTEGER NOT NULL REFERENCES hosts,
  name TEXT NOT NULL,
  bytes INTEGER NOT NULL,
  count INTEGER NOT NULL,
  cpus INTEGER NOT NULL
) STRICT;

CREATE TABLE host_core_kinds (
  host INTEGER NOT NULL REFERENCES hosts,
  name TEXT NOT NULL,
  cpus TEXT NOT NULL,
  cores INTEGER NOT NULL
) STRICT;

CREATE TABLE host_numa_nodes (
  host INTEGER NOT NULL REFERENCES hosts,
  number INTEGER NOT NULL,
  cpus TEXT NOT NULL,
  bytes INTEGER NOT NULL
) STRICT;

CREATE TABLE host_features (
  host INTEGER NOT NULL REFERENCES hosts,
  feature TEXT NOT NULL,
  PRIMARY KEY (host, feature)
) STRICT, WITHOUT ROWID;

CREATE TABLE builds (
  id INTEGER PRIMARY KEY,
  uid TEXT NOT NULL UNIQUE,
  git_commit TEXT NOT NULL,
  dirty_tree TEXT NOT NULL,
  variant TEXT NOT NULL,
  compiler TEXT NOT NULL,
  flags TEXT NOT NULL,
  binary_hash TEXT NOT NULL
) STRICT;
CREATE INDEX builds_by_commit ON builds (git_commit);

CREATE TABLE cells (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  axes TEXT NOT NULL UNIQUE -- a JSON object with sorted keys and no defaults
) STRICT;
CREATE INDEX cells_by_name ON cells (name);

CREATE TABLE runs (
  id INTEGER PRIMARY KEY,
  uid TEXT NOT NULL UNIQUE,
  host INTEGER NOT NULL REFERENCES hosts,
  started TEXT NOT NULL,
  command TEXT NOT NULL,
  lab_version TEXT NOT NULL,
  kernel TEXT NOT NULL,
  governor TEXT NOT NULL,
  cpus TEXT NOT NULL,
  load REAL NOT NULL,
  steal REAL
) STRICT;
CREATE INDEX runs_by_host ON runs (host);

-- Workloads and settings repeat in nearly every round, so each is stored once, as a JSON object.
CREATE TABLE workloads (id INTEGER PRIMARY KEY, json TEXT NOT NULL UNIQUE) STRICT;
CREATE TABLE settings (id INTEGER PRIMARY KEY, json TEXT NOT NULL UNIQUE) STRICT;

CREATE TABLE rounds (
  id INTEGER PRIMARY KEY,
  run INTEGER NOT NULL REFERENCES runs,
  number INTEGER NOT NULL,
  restarts INTEGER NOT NULL -- 1: earlier rounds of the same arms no longer count
) STRICT;
CREATE INDEX rounds_by_run ON rounds (run);

CREATE TABLE arms (
  id INTEGER PRIMARY KEY,
  round INTEGER NOT NULL REFERENCES rounds,
  position INTEGER NOT NULL, -- in a comparison, 0 is the base and 1 the head
  build INTEGER NOT NULL REFERENCES builds,
  cell INTEGER NOT NULL REFERENCES cells,
  status TEXT NOT NULL,
  message TEXT NOT NULL,
  workload INTEGER NOT NULL REFERENCES workloads,
  settings INTEGER NOT NULL REFERENCES settings,
  seconds REAL,         -- of a typical pass; NULL unless the status is ok
  slices BLOB NOT NULL, -- seconds, as little-endian f32
  metrics TEXT NOT NULL, -- a JSON object of numbers
  UNIQUE (round, position)
) STRICT;
CREATE INDEX arms_by_build ON arms (build, round);
CREATE INDEX arms_by_cell ON arms (cell, build, workload, round, seconds);

-- Which builds each run measured, so that finding a baseline does not scan the arms.
CREATE TABLE run_builds (
  run INTEGER NOT NULL REFERENCES runs,
  build INTEGER NOT NULL REFERENCES builds,
  PRIMARY KEY (build, run)
) STRICT, WITHOUT ROWID;

CREATE TABLE route_choices (
  id INTEGER PRIMARY KEY,
  op TEXT NOT NULL,
  type TEXT NOT NULL,
  rows INTEGER NOT NULL,
  cols INTEGER NOT NULL,
  batch INTEGER NOT NULL,
  kernel TEXT NOT NULL,
  reason TEXT NOT NULL,
  UNIQUE (op, type, rows, cols, batch, kernel, reason)
) STRICT;

CREATE TABLE routes (
  arm INTEGER NOT NULL REFERENCES arms,
  choice INTEGER NOT NULL REFERENCES route_choices,
  calls INTEGER NOT NULL,
  seconds REAL NOT NULL,
  PRIMARY KEY (arm, choice)
) STRICT, WITHOUT ROWID;

CREATE VIEW v_rounds AS
SELECT runs.uid AS run, runs.started, hosts.name AS host, builds.uid AS build, builds.git_commit,
       builds.dirty_tree != '' AS dirty, builds.variant, cells.name AS cell, cells.axes,
       rounds.number AS round, arms.position, arms.status, arms.message, arms.seconds,
       iif(json_extract(workloads.json, '$.unit') = 'ms', 1e3 * arms.seconds / json_extract(workloads.json, '$.work'),
           json_extract(workloads.json, '$.work') / arms.seconds) AS value,
       json_extract(workloads.json, '$.unit') AS unit,
       nullif(json_extract(workloads.json, '$.flops'), 0) / arms.seconds / 1e9 AS gflops,
       nullif(json_extract(workloads.json, '$.bytes'), 0) / arms.seconds / 1e9 AS gb_per_s,
       settings.json AS settings, arms.metrics, arms.id AS arm
FROM arms
JOIN rounds ON rounds.id = arms.round
JOIN runs ON runs.id = rounds.run
JOIN hosts ON hosts.id = runs.host
JOIN builds ON builds.id = arms.build
JOIN cells ON cells.id = arms.cell
JOIN workloads ON workloads.id = arms.workload
JOIN settings ON settings.id = arms.settings;

CREATE VIEW v_results AS
SELECT run, started, host, build, git_commit, dirty, variant, cell, axes, count(*) AS rounds,
       avg(value) AS value, min(value) AS lowest, max(value) AS highest, unit,
       avg(gflops) AS gflops, avg(gb_per_s) AS gb_per_s
FROM v_rounds
WHERE status = 'ok'
GROUP BY run, started, host, build, git_commit, dirty, variant, cell, axes, unit;

CREATE VIEW v_routes AS
SELECT run, host, build, git_commit, cell, op, type, rows, cols, batch, kernel, reason, calls, routes.seconds
FROM routes
JOIN route_choices ON route_choices.id = routes.choice
JOIN v_rounds USING (arm);

CREATE VIEW v_hosts AS
SELECT name AS host, hardware_class, architecture, cpu_model, cores, cpus,
       (SELECT count(*) FROM host_core_kinds WHERE host = hosts.id) AS core_kinds,
       (SELECT count(*) FROM host_numa_nodes WHERE host = hosts.id) AS numa_nodes,
       (SELECT sum(bytes) FROM host_numa_nodes WHERE host = hosts.id) AS memory_bytes,
       (SELECT group_concat(count || ' x ' || (bytes / 1024) || ' KiB ' || name, ', ')
        FROM host_caches WHERE host = hosts.id) AS caches,
       (SELECT group_concat(feature, ' ') FROM host_features WHERE host = hosts.id) AS features
FROM hosts;
