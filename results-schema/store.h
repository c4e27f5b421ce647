#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <span>

#include "results-schema/records.h"

namespace SQLite {
class Database;
}

namespace inferlab::lab {

// A cell's time in each run of each build that has been measured more than once.
using Repeats = std::vector<std::vector<double>>;

// Results from elsewhere. A round is known by its run and its number.
struct Batch {
  std::vector<Host> hosts;
  std::vector<Build> builds;
  std::vector<Run> runs;
  std::vector<Round> rounds;
};

// Every write is its own transaction. Adding a host or a build again changes nothing.
class Store {
 public:
  // Creates the file if it is absent, and migrates it if it is old.
  explicit Store(const std::filesystem::path& path);

  void add(const Host& host);
  void add(const Build& build);
  void add(const Run& run);  // again, to record its steal time
  void add(const Round& round);
  void add(const std::string& run, std::span<const Quality> qualities);
  // All or nothing. Gives the number of rounds that were new.
  size_t add(const Batch& batch);

  [[nodiscard]] std::vector<Host> hosts() const;
  // Those measured on a host, most recently first.
  [[nodiscard]] std::vector<Build> builds(const std::string& host) const;
  [[nodiscard]] std::optional<Run> run(const std::string& id) const;
  [[nodiscard]] std::vector<std::string> runs_starting_with(const std::string& prefix) const;
  // The build that a run measured or, if it compared two, the head.
  [[nodiscard]] std::optional<std::string> head_of(const std::string& run) const;
  // The cells that a build has results for.
  [[nodiscard]] std::set<Cell> measured_cells(const std::string& host, const std::string& build) const;
  // Every round on a host in which one of the builds took part, oldest first.
  [[nodiscard]] std::vector<Round> rounds(const std::string& host, const std::set<std::string>& builds) const;
  [[nodiscard]] Repeats repeats(const std::string& host, const Cell& cell) const;
  [[nodiscard]] std::vector<Quality> qualities(const std::string& run) const;

 private:
  std::shared_ptr<SQLite::Database> db_;
};

}  // namespace inferlab::lab
