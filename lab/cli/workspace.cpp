#include "lab/cli/workspace.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "lab/cli/cells.h"
#include "lab/host/host.h"
#include "lab/measure/check.h"
#include "lab/report/text.h"
#include "runners/choices.h"
#include "runners/crossing.h"
#include "runners/protocol/names.h"

namespace inferlab::lab {
namespace {

namespace fs = std::filesystem;

fs::path cache_folder() {
  for (const auto& [name, below] :
       {std::pair{"LAB_CACHE", ""}, {"XDG_CACHE_HOME", "inferlab"}, {"HOME", ".cache/inferlab"}}) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') {
      return fs::absolute(fs::path(value) / below);
    }
  }
  throw Error("there is nowhere to keep builds and models; set LAB_CACHE to a folder");
}

Contender contender_of(const Runnable& runnable, Seconds timeout) {
  return {runnable.build.id,
          [own = runnable, timeout](const Cell& cell, uint32_t link_seed) mutable {
            return own.start(cell, link_seed, timeout);
          },
          runnable.build.binary_hash,
          !runnable.relinkers.empty(),
          1,
          runnable.outside.has_value()};
}

}  // namespace

fs::path program_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

Workspace::Workspace(const Options& options)
    : options_(&options),

      progress_(options.quiet),
      cache_(cache_folder()),
      repository_(Repository::find(fs::current_path(), cache_ / "git", no_repository_)),
      config_(built_in_config()),
      context_{Generator(program_folder() / "lab-engine", cache_ / "models"), {}},
      host_(detect_host()) {
  const fs::path root = repository_ ? fs::proximate(repository_->root()) : ".";
  const fs::path own_config = (root / "lab.toml").lexically_normal();
  has_own_config_ = fs::exists(own_config);
  if (has_own_config_) read_config(own_config, config_);
  if (!options.matrix_file.empty()) read_config(options.matrix_file, config_);
  for (const std::string& text : options.thresholds) {
    const size_t sign = text.rfind('=');
    (sign == std::string::npos ? config_.threshold : config_.thresholds[text.substr(0, sign)]) =
        parse_threshold(text.substr(sign + 1));
  }
  if (!options.budget.empty()) config_.budget = parse_duration(options.budget);
  if (!options.timeout.empty()) config_.timeout = parse_duration(options.timeout);
  context_.models = config_.models;
  context_.texts = config_.texts;
  for (const auto& [axis, path] : options.texts) context_.texts[axis] = fs::absolute(path);
  installed_.label = "the installed engine";
  installed_.path = installed_.argument = program_folder();

  store_path_ = options.db.empty() ? (root / ".lab/results.db").lexically_normal() : fs::path(options.db);
  if (fs::exists(store_path_)) store_.emplace(store_path_);
}

SideResolver Workspace::resolver() const {
  return {repository(),           no_repository_,    store(),
          keys(config_.variants), options_->variant, named_runners(*options_, config_)};
}

Side Workspace::subject() const {
  if (!options_->build.empty()) {
    Side side = resolver().side(options_->build);
    if (!side.run.empty()) throw Error("--build needs something to run, not a stored run");
    return side;
  }
  const std::string named = resolver().runners[1];
  const bool outside = !named.empty() && find_runner(named).outside;
  if (repository_ && has_own_config_ && repository_->find_commit("HEAD") &&
      !(outside && find_runner(named).takes_command_lines())) {
    return resolver().side(std::string(kWorktree));
  }
  if (outside) throw Error("say with --build what the {} runner is to measure", named);
  if (options_->variant != "default") throw Error("--variant needs a repository with a lab.toml, or --build");
  return installed_;
}

Builder Workspace::builder() {
  return {cache_,
          repository(),
          config_.variants,
          config_.timeout,
          [this](const std::string& line) { progress_.say(line); },
          program_folder(),
          options_->figures};
}

Runnable& Workspace::built(const Side& side, std::span<const Cell> cells) {
  take_turn();
  if (!built_.contains(side)) built_.emplace(side, builder().build(side, cells));
  if (!built_.at(side).devices.empty()) host_.devices = built_.at(side).devices;
  return built_.at(side);
}

std::vector<std::string> Workspace::agree(std::initializer_list<const Side*> sides) {
  std::vector<std::string> notes;
  std::vector<OutsideBuild*> outside;
  bool invoked = false;
  for (const Side* side : sides) {
    std::optional<OutsideBuild>& build = built(*side).outside;
    if (!build) continue;
    outside.push_back(&*build);
    for (const auto& [variant, ways] : build->ways) {
      invoked |= !ways.resident;
      if (ways.obstacle.empty() || (!notes.empty() && *side == **sides.begin())) continue;
      notes.push_back(
          fmt::format("no resident worker can be made for {}: {}. Whole invocations of llama-bench were "
                      "paired instead, which is slower and checks no output",
                      side->label, ways.obstacle));
    }
  }
  for (const Side* side : sides) built(*side).whole_passes = invoked;
  for (OutsideBuild* build : outside) {
    build->invoked = invoked;
    if (invoked &&
        std::ranges::any_of(build->ways, [](const auto& entry) { return !entry.second.invoked; })) {
      throw Error("{}, but the other side has no llama-bench",
                  notes.front().substr(0, notes.front().rfind(" instead")));
    }
  }
  if (outside.size() == 2) check_apart(*outside[0], *outside[1]);
  return notes;
}

std::vector<Cell> Workspace::cells(std::initializer_list<const Side*> sides) {
  for (const auto& [axis, values] : config_.required) {
    const Generator::Names& names = context_.generator.names();
    const std::vector<std::string>& choices = axis == "isa" ? names.isas : names.backends;
    for (const AxisValue& value : values) {
      if (std::ranges::count(choices, value.text) == 0) {
        throw Error("{}: {}", value.origin, unknown_name(axis, value.text, choices));
      }
    }
  }
  std::set<std::string> used;
  for (const Side* side : sides) used.insert(side->runner);
  const std::string runner = *used.rbegin();
  if (used.size() > 1 && (!used.contains("") || find_runner(runner).lists_its_cells())) {
    throw Error("a subject of the {} runner cannot be compared with one of {}", runner,
                used.contains("") ? "this project's" : *used.begin());
  }
  if (!options_->figures.empty() && runner != "command") throw Error("--figure needs --runner command");
  std::vector<Cell> cells = matrix_cells(*options_, config_, runner, context_);
  for (Cell& cell : cells) cell.set(kAgainst, used.size() > 1 ? "engine" : "");
  std::set<Cell> listed;
  for (const Side* side : sides) {
    if (runner.empty() || !find_runner(runner).lists_its_cells() || !side->run.empty()) continue;
    std::ranges::copy_if(built(*side).outside->cells, std::back_inserter(cells),
                         [&](const Cell& cell) { return listed.insert(cell).second; });
    if (cells.empty()) throw Error("{} lists nothing to measure", side->label);
  }
  return pick_cells(*options_, std::move(cells));
}

void Workspace::take_turn() {
  if (lock_) return;
  lock_.emplace([&] { progress_.say("waiting for another lab on this host to finish"); });
  if (!store_ && fs::exists(store_path_)) store_.emplace(store_path_);  // that lab may have made it
}

void Workspace::prepare(std::span<const Cell> cells) {
  take_turn();
  for (const Cell& cell : cells) {
    const Runner& runner = find_runner(cell["runner"]);
    if (runner.input != nullptr) progress_.update("preparing the input of " + cell.id(), {});
    inputs_[cell] = runner.input != nullptr ? runner.input(cell, context_) : Input{};
  }
}

void Workspace::check_requirements(const Runnable& runnable) const {
  if (runnable.outside && runnable.offers.empty()) return;  // it has no ISA or back end to tell of
  for (const auto& [axis, values] : config_.required) {
    for (const AxisValue& value : values) {
      if (runnable.offers.contains(axis) && std::ranges::count(runnable.offers.at(axis), value.text) > 0) {
        continue;
      }
      throw Error("{} requires the {} {}, which this host or its build lacks", value.origin, axis,
                  value.text);
    }
  }
}

void Workspace::check_requirements(const Comparison& comparison) const {
  for (const CellResult& result : comparison.cells) {
    for (const auto& [axis, values] : config_.required) {
      if (!result.broken_on_both_sides ||
          std::ranges::count(values, result.cell[axis], &AxisValue::text) == 0) {
        continue;
      }
      throw Error("the required cell {} is {}", result.cell.id(), result.note);
    }
  }
}

Contender Workspace::enter(const Runnable& runnable) {
  unstored_builds_[runnable.build.id] = runnable.build;
  return contender_of(runnable, config_.timeout);
}

void Workspace::make_references(std::span<const Cell> cells,
                                std::initializer_list<const Contender*> trusted) {
  References references(cache_ / "references");
  for (const Cell& cell : cells) {
    const Runner& runner = find_runner(cell["runner"]);
    if (runner.lists_its_cells()) continue;
    progress_.update("computing the reference for " + cell.id(), {});
    Input& input = inputs_.at(cell);
    input.reference = runner.outside
                          ? references.find_or_make(contender_of(built(installed_), config_.timeout),
                                                    on_scalar_kernels(cell), input)
                          : "";
    input.reference_is_base = runner.outside && input.reference.empty();
    for (const Contender* build : trusted) {
      if (input.reference.empty())
        input.reference =
            references.find_or_make(*build, runner.outside ? cell : on_scalar_kernels(cell), input);
    }
  }
}

std::vector<Contest> Workspace::contests(std::span<const Cell> cells) {
  progress_.update("preparing the most precise form of each model", {});
  return lab::contests(cells, context_);
}

void Workspace::measure_quality(const Runnable& runnable, std::span<const Contest> contests,
                                std::vector<std::string>& notes) {
  if (!run_stored_) return;
  const Contender build = contender_of(runnable, config_.timeout * kQualityChunks);
  for (const Contest& contest : contests) {
    progress_.update("measuring the quality of " + contest.front().cell["model"], {});
    writable_store().add(run_.id, lab::measure_quality(build, contest, cache_ / "predictions", notes));
  }
}

Bench Workspace::bench(Seconds budget) {
  if (!steal_) {
    sync();  // or the kernel would write new models and builds to disk during the rounds
    run_ = begin_run(host_, options_->command);
    steal_.emplace();
  }
  const auto start = std::chrono::steady_clock::now();
  return {.inputs = inputs_,
          .memory = available_memory(),
          .devices = host_.devices,
          .clock = [start] { return Seconds(std::chrono::steady_clock::now() - start); },
          .budget = budget,
          .run = run_.id,
          .first_number = next_number_,
          .keep = [this](const Round& round) { keep(round); },
          .progress = [this](const std::string& doing,
                             std::optional<Seconds> left) { progress_.update(doing, left); },
          .seed = std::random_device()()};
}

void Workspace::compare(const Contender& base, const Contender& head, std::span<const Cell> chosen,
                        std::span<const Cell> all, const Question& question, std::vector<Round>& rounds) {
  Scheduler(bench(config_.budget), rounds).compare(base, head, chosen, all, question);
  if (base.sampled == head.sampled)
    Scheduler(bench(config_.budget / 4), rounds).diagnose(base, head, chosen, all, question);
}

Store& Workspace::writable_store() {
  if (!store_) {
    if (store_path_.has_parent_path()) fs::create_directories(store_path_.parent_path());
    if (options_->db.empty()) std::ofstream(store_path_.parent_path() / ".gitignore") << "*\n";
    store_.emplace(store_path_);
  }
  return *store_;
}

size_t Workspace::keep(const Batch& batch) { return writable_store().add(batch); }

void Workspace::keep(const Round& round) {
  writable_store();
  try {
    if (!std::exchange(run_stored_, true)) {
      store_->add(host_);
      store_->add(run_);
    }
    for (const auto& [id, build] : std::exchange(unstored_builds_, {})) store_->add(build);
    store_->add(round);
    next_number_ = round.number + 1;
  } catch (const std::exception& error) {
    throw Error("cannot write to {}: {}. Earlier rounds are kept", store_path_.string(), error.what());
  }
}

std::optional<Build> Workspace::stored_build(const Host& host, const Side& side, std::string id) const {
  if (!store_ || (!side.run.empty() && store_->run(side.run).value_or(Run{}).host != host.id)) {
    return std::nullopt;
  }
  if (!side.run.empty()) id = store_->head_of(side.run).value_or("");
  for (const Build& build : store_->builds(host.id)) {
    if (side.is_source_of(build) || build.id == id) return build;
  }
  return std::nullopt;
}

std::vector<Round> Workspace::stored_rounds(const Host& host, const std::set<std::string>& builds) const {
  return store_ ? store_->rounds(host.id, builds) : std::vector<Round>{};
}

Question Workspace::question(const Host& host) const {
  Question question;
  question.threshold = config_.threshold;
  question.own_threshold = [this](const Cell& cell) { return config_.own_threshold(cell); };
  question.repeats = [this, id = host.id](const Cell& cell) {
    return store_ ? store_->repeats(id, cell) : Repeats{};
  };
  return question;
}

void Workspace::finish() {
  if (!run_stored_ || !steal_ || !store_) return;
  run_.steal = steal_->share();
  store_->add(run_);
}

void Workspace::print(const Report& report) {
  progress_.clear();
  const Style style{isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr, options_->verbose};
  fmt::print("{}", format().report(report, style));
}

void Workspace::print_cells(std::span<const Cell> cells) const { fmt::print("{}", format().cells(cells)); }

std::string Workspace::again(const Side& base, const Side& head) const {
  if (base.argument.empty() || head.argument.empty() || !base.run.empty() || !head.run.empty()) return "";
  return fmt::format("lab compare {} {} --fresh{}", shell_word(base.argument), shell_word(head.argument),
                     cell_flags(*options_));
}

std::string Workspace::store_path() const { return store_path_.string(); }

}  // namespace inferlab::lab
