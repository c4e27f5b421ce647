ALTER TABLE arms ADD COLUMN link_seed INTEGER NOT NULL DEFAULT 0; -- 0: the build as it was linked

-- Parts of a route's seconds; 0 where they were not measured.
ALTER TABLE routes ADD COLUMN wait_seconds REAL NOT NULL DEFAULT 0;
ALTER TABLE routes ADD COLUMN decode_seconds REAL NOT NULL DEFAULT 0;

DROP VIEW v_routes;
CREATE VIEW v_routes AS
SELECT run, host, build, git_commit, cell, op, type, rows, cols, batch, kernel, reason, calls, routes.seconds,
       wait_seconds, decode_seconds, round
FROM routes
JOIN route_choices ON route_choices.id = routes.choice
JOIN v_rounds USING (arm);
