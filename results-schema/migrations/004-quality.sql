-- How well one form of a model predicts a text, and how far it lies from the model's most precise form.
CREATE TABLE qualities (
  id INTEGER PRIMARY KEY,
  run INTEGER NOT NULL REFERENCES runs,
  build INTEGER NOT NULL REFERENCES builds,
  cell INTEGER NOT NULL REFERENCES cells,
  reference INTEGER NOT NULL REFERENCES cells,
  inputs TEXT NOT NULL, -- a hash of the model file and the tokens
  bytes INTEGER NOT NULL,
  tokens INTEGER NOT NULL, -- that were scored
  perplexity REAL NOT NULL,
  perplexity_error REAL NOT NULL,
  kl_divergence REAL NOT NULL,
  flips REAL NOT NULL, -- the share of tokens whose likeliest successor is not the reference's
  UNIQUE (run, build, cell)
) STRICT;

CREATE VIEW v_quality AS
SELECT runs.uid AS run, runs.started, hosts.name AS host, builds.uid AS build, builds.git_commit,
       cells.name AS cell, cells.axes, best.name AS reference, bytes, tokens, perplexity, perplexity_error,
       kl_divergence, flips
FROM qualities
JOIN runs ON runs.id = qualities.run
JOIN hosts ON hosts.id = runs.host
JOIN builds ON builds.id = qualities.build
JOIN cells ON cells.id = qualities.cell
JOIN cells AS best ON best.id = qualities.reference;
