#include <cstring>

#include "results-schema/error.h"
#include "results-schema/sql.h"
#include "results-schema/store.h"

namespace inferlab::lab {
namespace {

// Hands out a row's columns from left to right. Use it inside braces, which fix the order of evaluation.
class Row {
 public:
  explicit Row(SQLite::Statement& query) : query_(&query) {}

  SQLite::Column next() { return query_->getColumn(column_++); }
  std::string text() { return next().getString(); }
  int64_t integer() { return next().getInt64(); }
  Cell cell() { return Cell(nlohmann::json::parse(text()).get<Settings>()); }
  double real() { return next().getDouble(); }

 private:
  SQLite::Statement* query_;
  int column_ = 0;
};

template <class Read>
auto collect(SQLite::Statement query, const Read& read) {
  std::vector<std::invoke_result_t<Read, Row>> rows;
  while (query.executeStep()) rows.push_back(read(Row(query)));
  return rows;
}

std::string first_text(Row row) { return row.text(); }

template <class T>
std::optional<T> first_of(std::vector<T> rows) {
  return rows.empty() ? std::nullopt : std::optional(std::move(rows.front()));
}

// Parses each distinct text once.
template <class T>
class Parsed {
 public:
  const T& operator()(const std::string& text) {
    const auto [entry, added] = values_.try_emplace(text);
    if (added) nlohmann::json::parse(text).get_to(entry->second);
    return entry->second;
  }

 private:
  std::map<std::string, T> values_;
};

Status parse_status(std::string_view text) {
  for (const Status status :
       {Status::ok, Status::discarded, Status::unsupported, Status::failed, Status::hung}) {
    if (name(status) == text) return status;
  }
  throw Error("the store is damaged: an arm has the status \"{}\"", text);
}

std::vector<float> floats(const SQLite::Column& blob) {
  std::vector<float> values(blob.getBytes() / sizeof(float));
  if (!values.empty()) std::memcpy(values.data(), blob.getBlob(), values.size() * sizeof(float));
  return values;
}

}  // namespace

std::vector<Host> Store::hosts() const {
  return collect(statement(*db_, "SELECT * FROM hosts ORDER BY name, id"), [&](Row row) {
    const int64_t id = row.integer();
    const auto parts = [&](std::string_view columns, std::string_view table, const auto& read) {
      return collect(statement(*db_, fmt::format("SELECT {} FROM {} WHERE host = ?", columns, table), id),
                     read);
    };
    return Host{row.text(),
                row.text(),
                row.text(),
                row.text(),
                row.text(),
                row.integer(),
                row.integer(),
                row.text(),
                parts("name, bytes, count, cpus", "host_caches",
                      [](Row r) { return Host::Cache{r.text(), r.integer(), r.integer(), r.integer()}; }),
                parts("name, cpus, cores", "host_core_kinds",
                      [](Row r) { return Host::CoreKind{r.text(), r.text(), r.integer()}; }),
                parts("number, cpus, bytes", "host_numa_nodes",
                      [](Row r) { return Host::NumaNode{r.integer(), r.text(), r.integer()}; }),
                parts("feature", "host_features", first_text),
                parts("backend, name, driver, is_cpu, bytes, link", "host_devices", [](Row r) {
                  return Host::Device{r.text(), r.text(), r.text(), r.integer() != 0, r.integer(), r.text()};
                })};
  });
}

std::vector<Build> Store::builds(const std::string& host) const {
  constexpr const char* kSql = R"(
      SELECT builds.uid, git_commit, dirty_tree, variant, compiler, flags, binary_hash
      FROM builds JOIN run_builds ON run_builds.build = builds.id JOIN runs ON runs.id = run_builds.run
      WHERE runs.host = (SELECT id FROM hosts WHERE uid = ?)
      GROUP BY builds.id ORDER BY max(runs.started) DESC, max(runs.id) DESC, builds.id DESC)";
  return collect(statement(*db_, kSql, host), [](Row r) {
    return Build{r.text(), r.text(), r.text(), r.text(), r.text(), r.text(), r.text()};
  });
}

std::optional<Run> Store::run(const std::string& id) const {
  constexpr const char* kSql = R"(
      SELECT runs.uid, hosts.uid, started, command, lab_version, kernel, governor, runs.cpus, load, steal
      FROM runs JOIN hosts ON hosts.id = runs.host WHERE runs.uid = ?)";
  return first_of(collect(statement(*db_, kSql, id), [](Row r) {
    Run run{r.text(), r.text(), r.text(), r.text(), r.text(), r.text(), r.text(), r.text(), r.real(), {}};
    if (const SQLite::Column steal = r.next(); !steal.isNull()) run.steal = steal.getDouble();
    return run;
  }));
}

std::vector<std::string> Store::runs_starting_with(const std::string& prefix) const {
  return collect(statement(*db_, "SELECT uid FROM runs WHERE uid >= ?1 AND uid < ?1 || '~'", prefix),
                 first_text);
}

std::optional<std::string> Store::head_of(const std::string& run) const {
  constexpr const char* kSql = R"(
      SELECT builds.uid FROM arms JOIN builds ON builds.id = arms.build
      WHERE round = (SELECT min(id) FROM rounds WHERE run = (SELECT id FROM runs WHERE uid = ?))
      ORDER BY position DESC)";
  return first_of(collect(statement(*db_, kSql, run), first_text));
}

std::set<Cell> Store::measured_cells(const std::string& host, const std::string& build) const {
  constexpr const char* kSql = R"(
      SELECT axes FROM cells WHERE id IN (
        SELECT cell FROM arms CROSS JOIN rounds ON rounds.id = arms.round CROSS JOIN runs ON runs.id = rounds.run
        WHERE build = (SELECT id FROM builds WHERE uid = ?) AND seconds IS NOT NULL
          AND host = (SELECT id FROM hosts WHERE uid = ?)))";
  const std::vector<Cell> cells = collect(statement(*db_, kSql, build, host), [](Row r) { return r.cell(); });
  return {cells.begin(), cells.end()};
}

std::vector<Round> Store::rounds(const std::string& host, const std::set<std::string>& builds) const {
  // CROSS JOIN fixes the order: from the few runs of these builds to their arms, however large the store.
  constexpr const char* kArms = R"(
      WITH wanted AS (SELECT id FROM builds WHERE uid IN (SELECT value FROM json_each(?))),
           chosen AS (SELECT DISTINCT run FROM run_builds WHERE build IN wanted)
      SELECT position, runs.uid, number, restarts, builds.uid, axes, status, message, workloads.json,
             settings.json, slices, metrics, link_seed, arms.id
      FROM chosen CROSS JOIN runs ON runs.id = chosen.run CROSS JOIN rounds ON rounds.run = runs.id
      CROSS JOIN arms ON arms.round = rounds.id
      JOIN builds ON builds.id = arms.build JOIN cells ON cells.id = arms.cell
      JOIN workloads ON workloads.id = arms.workload JOIN settings ON settings.id = arms.settings
      WHERE host = (SELECT id FROM hosts WHERE uid = ?)
        AND EXISTS (SELECT 1 FROM arms AS other WHERE other.round = rounds.id AND +other.build IN wanted)
      ORDER BY started, rounds.id, position)";
  SQLite::Statement arms = statement(*db_, kArms, json_text(builds), host);
  SQLite::Statement routes = statement(*db_, R"(
      SELECT op, type, rows, cols, batch, kernel, reason, calls, seconds, wait_seconds, decode_seconds, copied_bytes
      FROM routes JOIN route_choices ON route_choices.id = choice WHERE arm = ?)");
  Parsed<Settings> settings;
  Parsed<Workload> workloads;
  std::vector<Round> rounds;
  while (arms.executeStep()) {
    Row r(arms);
    const bool first_arm = r.integer() == 0;
    Round round{r.text(), r.integer(), {}, r.integer() != 0};
    if (first_arm || rounds.empty()) rounds.push_back(std::move(round));
    Arm arm{r.text(),
            Cell(settings(r.text())),
            parse_status(r.text()),
            r.text(),
            workloads(r.text()),
            settings(r.text()),
            floats(r.next()),
            {},
            nlohmann::json::parse(r.text()).get<Metrics>(),
            r.next().getUInt()};
    routes.reset();
    routes.bind(1, r.integer());
    while (routes.executeStep()) {
      Row c(routes);
      arm.routes.push_back({c.text(), c.text(), c.integer(), c.integer(), c.integer(), c.text(), c.text(),
                            c.integer(), c.real(), c.real(), c.real(), c.real()});
    }
    rounds.back().arms.push_back(std::move(arm));
  }
  return rounds;
}

Repeats Store::repeats(const std::string& host, const Cell& cell) const {
  constexpr const char* kSql = R"(
      SELECT binary_hash || ' ' || workload || ' ' || settings, avg(seconds)
      FROM arms CROSS JOIN rounds ON rounds.id = arms.round CROSS JOIN runs ON runs.id = rounds.run
      JOIN builds ON builds.id = arms.build
      WHERE cell = (SELECT id FROM cells WHERE axes = ?) AND seconds IS NOT NULL
        AND host = (SELECT id FROM hosts WHERE uid = ?)
      GROUP BY binary_hash, workload, settings, runs.id)";
  std::map<std::string, std::vector<double>> by_build;
  for (SQLite::Statement query = statement(*db_, kSql, json_text(cell.axes()), host); query.executeStep();) {
    by_build[query.getColumn(0).getString()].push_back(query.getColumn(1).getDouble());
  }
  Repeats repeats;
  for (auto& [build, times] : by_build) {
    if (times.size() > 1) repeats.push_back(std::move(times));
  }
  return repeats;
}

std::vector<Quality> Store::qualities(const std::string& run) const {
  constexpr const char* kSql = R"(
      SELECT builds.uid, cells.axes, best.axes, inputs, bytes, tokens, perplexity, perplexity_error, kl_divergence, flips
      FROM qualities JOIN builds ON builds.id = build JOIN cells ON cells.id = cell
      JOIN cells AS best ON best.id = reference
      WHERE run = (SELECT id FROM runs WHERE uid = ?) ORDER BY qualities.id)";
  return collect(statement(*db_, kSql, run), [](Row r) {
    return Quality{r.text(), r.cell(),    r.cell(),
                   r.text(), r.integer(), {r.integer(), r.real(), r.real(), r.real(), r.real()}};
  });
}

}  // namespace inferlab::lab
