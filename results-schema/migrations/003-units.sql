-- A workload says whether more of its unit is better, and its unit may be any.
UPDATE workloads SET json = json_set(json, '$.rate', json(iif(json ->> 'unit' = 'ms', 'false', 'true')));

DROP VIEW v_rounds;
CREATE VIEW v_rounds AS
SELECT runs.uid AS run, runs.started, hosts.name AS host, builds.uid AS build, builds.git_commit,
       builds.dirty_tree != '' AS dirty, builds.variant, cells.name AS cell, cells.axes,
       rounds.number AS round, arms.position, arms.status, arms.message, arms.seconds,
       iif(workloads.json ->> 'rate', (workloads.json ->> 'work') / arms.seconds,
           arms.seconds / (workloads.json ->> 'work') *
           CASE workloads.json ->> 'unit' WHEN 'ms' THEN 1e3 WHEN 'us' THEN 1e6 WHEN 'ns' THEN 1e9 ELSE 1 END) AS value,
       workloads.json ->> 'unit' AS unit,
       nullif(workloads.json ->> 'flops', 0) / arms.seconds / 1e9 AS gflops,
       nullif(workloads.json ->> 'bytes', 0) / arms.seconds / 1e9 AS gb_per_s,
       settings.json AS settings, arms.metrics, arms.id AS arm
FROM arms
JOIN rounds ON rounds.id = arms.round
JOIN runs ON runs.id = rounds.run
JOIN hosts ON hosts.id = runs.host
JOIN builds ON builds.id = arms.build
JOIN cells ON cells.id = arms.cell
JOIN workloads ON workloads.id = arms.workload
JOIN settings ON settings.id = arms.settings;
