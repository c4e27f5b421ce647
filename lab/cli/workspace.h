#pragma once

#include "lab/builds/builder.h"
#include "lab/cli/options.h"
#include "lab/host/conditions.h"
#include "lab/matrix/config.h"
#include "lab/measure/progress.h"
#include "lab/measure/quality.h"
#include "lab/measure/schedule.h"
#include "lab/report/report.h"

namespace inferlab::lab {

// The folder that the lab, lab-engine and the workers are installed in.
std::filesystem::path program_folder();

// What one command works with: the repository, the configuration, the store, and this host.
// Nothing is written to the store until there is a round to keep.
class Workspace {
 public:
  explicit Workspace(const Options& options);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() = default;

  [[nodiscard]] const Host& host() const { return host_; }
  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const Repository* repository() const { return repository_ ? &*repository_ : nullptr; }
  [[nodiscard]] const OutputFormat& format() const { return find_output_format(options_->format); }
  [[nodiscard]] const Store* store() const { return store_ ? &*store_ : nullptr; }
  [[nodiscard]] SideResolver resolver() const;
  // What `run` and `calibrate` measure.
  [[nodiscard]] Side subject() const;
  [[nodiscard]] Builder builder();
  // A subject that lists its own cells is built for this.
  [[nodiscard]] std::vector<Cell> cells(std::initializer_list<const Side*> sides);
  // Each side is built once, under the host's lock.
  Runnable& built(const Side& side, std::span<const Cell> cells = {});
  // Settles how the built sides are run, alike, and says what a reader should know of that.
  std::vector<std::string> agree(std::initializer_list<const Side*> sides);
  [[nodiscard]] const std::vector<std::string>& isas() { return context_.generator.names().isas; }
  [[nodiscard]] const std::string& run_id() const { return run_.id; }

  // Takes the host's lock, then makes and checks the cells' inputs.
  void prepare(std::span<const Cell> cells);
  // Throws if the host lacks what lab.toml requires of it.
  void check_requirements(const Runnable& runnable) const;
  void check_requirements(const Comparison& comparison) const;

  Contender enter(const Runnable& runnable);
  // The right outputs come from the scalar kernels of the first of these builds that can run the cell. For a
  // peer they are the installed engine's, or if that cannot run the model, the peer's own output stands in.
  void make_references(std::span<const Cell> cells, std::initializer_list<const Contender*> trusted);
  // Makes their inputs, so that a bad text stops the lab before it measures.
  std::vector<Contest> contests(std::span<const Cell> cells);
  // After the run's rounds. Stores the results, and adds notes on what is missing.
  void measure_quality(const Runnable& runnable, std::span<const Contest> contests,
                       std::vector<std::string>& notes);
  // Its clock starts now.
  Bench bench(Seconds budget);
  // Decides the chosen cells in paired rounds, and then profiles those that moved.
  void compare(const Contender& base, const Contender& head, std::span<const Cell> chosen,
               std::span<const Cell> all, const Question& question, std::vector<Round>& rounds);

  // The build that stands for a side among a host's results: of several from one source, the one measured
  // last.
  // A program is known by its build's id.
  [[nodiscard]] std::optional<Build> stored_build(const Host& host, const Side& side,
                                                  std::string id = "") const;
  // Stored rounds of these builds on a host.
  [[nodiscard]] std::vector<Round> stored_rounds(const Host& host, const std::set<std::string>& builds) const;
  // A question with the threshold and the host's history filled in.
  [[nodiscard]] Question question(const Host& host) const;

  // Gives the number of rounds that were new.
  size_t keep(const Batch& batch);
  // Closes the run, if there was one.
  void finish();
  void say(const std::string& line) { progress_.say(line); }
  void print(const Report& report);
  void print_cells(std::span<const Cell> cells) const;
  [[nodiscard]] std::string again(const Side& base, const Side& head) const;
  [[nodiscard]] std::string store_path() const;

 private:
  void take_turn();
  Store& writable_store();
  void keep(const Round& round);

  const Options* options_;

  Progress progress_;
  std::filesystem::path cache_;
  std::string no_repository_;
  std::optional<Repository> repository_;
  Config config_;
  bool has_own_config_ = false;
  RunnerContext context_;
  std::filesystem::path store_path_;
  std::optional<Store> store_;
  Host host_;
  std::optional<HostLock> lock_;
  std::map<Side, Runnable> built_;
  Side installed_;
  std::map<Cell, Input> inputs_;
  std::map<std::string, Build> unstored_builds_;
  Run run_;
  std::optional<StealMeter> steal_;
  bool run_stored_ = false;
  int64_t next_number_ = 0;  // of a round
};

}  // namespace inferlab::lab
