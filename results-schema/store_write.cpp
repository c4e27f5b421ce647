#include <fmt/ranges.h>

#include "results-schema/error.h"
#include "results-schema/migrate.h"
#include "results-schema/sql.h"
#include "results-schema/store.h"

namespace inferlab::lab {
namespace {

constexpr auto kWriting = SQLite::TransactionBehavior::IMMEDIATE;

int64_t id_of(SQLite::Database& db, std::string_view table, const std::string& uid) {
  SQLite::Statement query = statement(db, fmt::format("SELECT id FROM {} WHERE uid = ?", table), uid);
  if (!query.executeStep()) throw Error("{} is not among the stored {}", uid, table);
  return query.getColumn(0).getInt64();
}

std::string placeholders(size_t n) { return fmt::to_string(fmt::join(std::string(n, '?'), ", ")); }

// The id of the row with these values, which is added if there is none.
int64_t intern(SQLite::Database& db, std::string_view table, std::string_view columns,
               const auto&... values) {
  const std::string marks = placeholders(sizeof...(values));
  SQLite::Statement query =
      statement(db, fmt::format("SELECT id FROM {} WHERE ({}) = ({})", table, columns, marks), values...);
  if (query.executeStep()) return query.getColumn(0).getInt64();
  statement(db, fmt::format("INSERT INTO {} ({}) VALUES ({})", table, columns, marks), values...).exec();
  return db.getLastInsertRowid();
}

int64_t intern(SQLite::Database& db, const Cell& cell) {
  return intern(db, "cells", "name, axes", cell.id(), json_text(cell.axes()));
}

void add_arm(SQLite::Database& db, int64_t run, int64_t round, int64_t position, const Arm& arm) {
  const int64_t build = id_of(db, "builds", arm.build);
  statement(db, "INSERT OR IGNORE INTO run_builds VALUES (?, ?)", run, build).exec();
  SQLite::Statement insert =
      statement(db, "INSERT INTO arms VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, coalesce(?, x''), ?, ?)",
                round, position, build, intern(db, arm.cell), std::string(name(arm.status)), arm.message,
                intern(db, "workloads", "json", json_text(arm.workload)),
                intern(db, "settings", "json", json_text(arm.settings)));
  if (arm.status == Status::ok) insert.bind(9, arm.pass_seconds());
  insert.bind(10, arm.slices.data(), static_cast<int>(arm.slices.size() * sizeof(float)));
  insert.bind(11, json_text(arm.metrics));
  insert.bind(12, arm.link_seed);
  insert.exec();
  const int64_t id = db.getLastInsertRowid();
  for (const Route& r : arm.routes) {
    const int64_t choice = intern(db, "route_choices", "op, type, rows, cols, batch, kernel, reason", r.op,
                                  r.type, r.rows, r.cols, r.batch, r.kernel, r.reason);
    statement(db, "INSERT INTO routes VALUES (?, ?, ?, ?, ?, ?, ?)", id, choice, r.calls, r.seconds,
              r.wait_seconds, r.decode_seconds, r.copied_bytes)
        .exec();
  }
}

void add_host(SQLite::Database& db, const Host& h) {
  const int added =
      statement(db, "INSERT OR IGNORE INTO hosts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", h.id, h.name,
                h.hardware_class, h.architecture, h.cpu_model, h.cores, h.cpus, h.topology_xml)
          .exec();
  const int64_t id = id_of(db, "hosts", h.id);
  for (const auto& d : h.devices) {
    statement(db, "INSERT OR REPLACE INTO host_devices VALUES (?, ?, ?, ?, ?, ?, ?)", id, d.backend, d.name,
              d.driver, d.is_cpu ? 1 : 0, d.bytes, d.link)
        .exec();
  }
  if (added == 0) return;
  for (const auto& c : h.caches) {
    statement(db, "INSERT INTO host_caches VALUES (?, ?, ?, ?, ?)", id, c.name, c.bytes, c.count, c.cpus)
        .exec();
  }
  for (const auto& k : h.core_kinds) {
    statement(db, "INSERT INTO host_core_kinds VALUES (?, ?, ?, ?)", id, k.name, k.cpus, k.cores).exec();
  }
  for (const auto& n : h.numa_nodes) {
    statement(db, "INSERT INTO host_numa_nodes VALUES (?, ?, ?, ?)", id, n.number, n.cpus, n.bytes).exec();
  }
  for (const auto& f : h.features) statement(db, "INSERT INTO host_features VALUES (?, ?)", id, f).exec();
}

void add_round(SQLite::Database& db, const Round& round) {
  const int64_t run = id_of(db, "runs", round.run);
  statement(db, "INSERT INTO rounds VALUES (NULL, ?, ?, ?)", run, round.number, round.restarts ? 1 : 0)
      .exec();
  const int64_t id = db.getLastInsertRowid();
  for (int64_t position = 0; const Arm& arm : round.arms) add_arm(db, run, id, position++, arm);
}

}  // namespace

Store::Store(const std::filesystem::path& path) {
  constexpr int kBusyMilliseconds = 60'000;
  try {
    db_ = std::make_shared<SQLite::Database>(path.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE,
                                             kBusyMilliseconds);
    migrate(*db_);
    // With a write-ahead log this survives a crash of the lab, and keeps fsync away from the timed slices.
    // A power cut can lose the last rounds, but not damage the file.
    db_->exec("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL");
  } catch (const std::exception& error) {
    throw Error("cannot open the store {}: {}", path.string(), error.what());
  }
}

void Store::add(const Host& host) {
  SQLite::Transaction transaction(*db_, kWriting);
  add_host(*db_, host);
  transaction.commit();
}

void Store::add(const Build& b) {
  statement(*db_, "INSERT OR IGNORE INTO builds VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", b.id, b.commit,
            b.dirty_tree, b.variant, b.compiler, b.flags, b.binary_hash)
      .exec();
}

void Store::add(const Run& r) {
  SQLite::Statement insert = statement(*db_,
                                       "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON "
                                       "CONFLICT (uid) DO UPDATE SET steal = excluded.steal",
                                       r.id, id_of(*db_, "hosts", r.host), r.started, r.command,
                                       r.lab_version, r.kernel, r.governor, r.cpus, r.load);
  if (r.steal) insert.bind(10, *r.steal);
  insert.exec();
}

void Store::add(const Round& round) {
  SQLite::Transaction transaction(*db_, kWriting);
  add_round(*db_, round);
  transaction.commit();
}

void Store::add(const std::string& run, std::span<const Quality> qualities) {
  SQLite::Transaction transaction(*db_, kWriting);
  for (const Quality& q : qualities) {
    const Scores& s = q.scores;
    statement(*db_, "INSERT INTO qualities VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
              id_of(*db_, "runs", run), id_of(*db_, "builds", q.build), intern(*db_, q.cell),
              intern(*db_, q.reference), q.inputs, q.bytes, s.tokens, s.perplexity, s.perplexity_error,
              s.divergence, s.flips)
        .exec();
  }
  transaction.commit();
}

size_t Store::add(const Batch& batch) {
  SQLite::Transaction transaction(*db_, kWriting);
  for (const Host& host : batch.hosts) add_host(*db_, host);
  for (const Build& build : batch.builds) add(build);
  std::set<std::pair<std::string, int64_t>> known;
  for (const Run& run : batch.runs) {
    add(run);
    SQLite::Statement numbers =
        statement(*db_, "SELECT number FROM rounds WHERE run = ?", id_of(*db_, "runs", run.id));
    while (numbers.executeStep()) known.emplace(run.id, numbers.getColumn(0).getInt64());
  }
  const size_t before = known.size();
  for (const Round& round : batch.rounds) {
    if (known.emplace(round.run, round.number).second) add_round(*db_, round);
  }
  if (known.size() > before) transaction.commit();
  return known.size() - before;
}

}  // namespace inferlab::lab
