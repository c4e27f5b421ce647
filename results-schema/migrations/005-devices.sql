-- The one that each back end last found. An arm's settings have the device and the driver that it ran on.
CREATE TABLE host_devices (
  host INTEGER NOT NULL REFERENCES hosts,
  backend TEXT NOT NULL,
  name TEXT NOT NULL,
  driver TEXT NOT NULL,
  is_cpu INTEGER NOT NULL,
  bytes INTEGER NOT NULL,
  link TEXT NOT NULL, -- PCIe's speed and width; empty if unknown
  PRIMARY KEY (host, backend)
) STRICT, WITHOUT ROWID;

ALTER TABLE routes ADD COLUMN copied_bytes REAL NOT NULL DEFAULT 0; -- between the host and a device

DROP VIEW v_routes;
CREATE VIEW v_routes AS
SELECT run, host, build, git_commit, cell, op, type, rows, cols, batch, kernel, reason, calls, routes.seconds,
       wait_seconds, decode_seconds, round, copied_bytes
FROM routes
JOIN route_choices ON route_choices.id = routes.choice
JOIN v_rounds USING (arm);
