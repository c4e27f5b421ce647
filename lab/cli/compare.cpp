// lab compare and lab gate: two sides, on this host and on every other that has results for both.
#include <algorithm>

#include "lab/cli/cells.h"
#include "lab/cli/files.h"
#include "lab/stats/waiver.h"
#include "results-schema/error.h"

namespace inferlab::lab {
namespace {

// A side as it appears among one host's results.
struct Presence {
  std::optional<Build> build;
  std::string run;  // empty: any

  [[nodiscard]] Question::Selector selector() const {
    return [id = build ? build->id : "", only = run](const Round& round, const Arm& arm) {
      return arm.build == id && (only.empty() || round.run == only);
    };
  }
};

struct Pairing {
  Host host;
  Presence base, head;
  std::vector<Round> rounds;
  Question question;

  Pairing(const Workspace& workspace, Host where, Presence first, Presence second, bool fresh)
      : host(std::move(where)),
        base(std::move(first)),
        head(std::move(second)),
        question(workspace.question(host)) {
    const Build a = base.build.value_or(Build{});
    const Build b = head.build.value_or(Build{});
    if (!fresh) rounds = workspace.stored_rounds(host, {a.id, b.id});
    question.base = base.selector();
    question.head = head.selector();
    question.same_binary = a.binary_hash == b.binary_hash;
  }

  [[nodiscard]] HostReport report(const Workspace& workspace, std::span<const Cell> cells) const {
    std::string latest;
    for (const Round& round : rounds) {
      if (std::ranges::any_of(round.arms, [&](const Arm& arm) { return question.head(round, arm); })) {
        latest = round.run;
      }
    }
    const std::optional<Run> run = latest.empty() ? std::nullopt : workspace.store()->run(latest);
    return {host, run, base.build, head.build, judge(rounds, cells, question)};
  }
};

class Comparer {
 public:
  explicit Comparer(const Options& options) : options_(&options), workspace_(options) {
    std::ranges::transform(options.waivers, std::back_inserter(waivers_), parse_waiver);
  }

  int run(bool gate) {
    if (names_result_files(*options_, workspace_))
      return conclude(compare_files(*options_, workspace_), gate, false);
    std::tie(base_, head_) = workspace_.resolver().sides(options_->sides);
    // A stored run fixes the cells, and cannot be measured again.
    const bool measuring = !options_->stored && base_.run.empty() && head_.run.empty();
    const bool named =
        !options_->matrix_file.empty() || options_->axes.size() > options_->axes.count("runner");
    const std::vector<Cell> cells =
        measuring || named || options_->dry_run ? workspace_.cells({&base_, &head_}) : std::vector<Cell>{};
    if (options_->dry_run) {
      workspace_.print_cells(cells);
      return 0;
    }
    Report report;

    report.base = base_.label;
    report.head = head_.label;
    report.again = workspace_.again(base_, head_);
    if (measuring) measure_here(cells, report);
    if (!options_->fresh) {
      add_stored_hosts(measuring, named ? std::set(cells.begin(), cells.end()) : std::set<Cell>{}, report);
    }
    if (report.hosts.empty()) {
      throw Error("no host has stored results for both {} and {} in these cells", base_.label, head_.label);
    }
    if (base_.commit == head_.commit && base_.label == head_.label) {
      report.notes.emplace_back("the base and the head are the same");
    }

    if (measuring && layout_matters(report)) {
      report.notes.emplace_back(
          "the verdict is about these two binaries, which cannot be relinked; link order alone can move a "
          "build by about 0.5%");
    }
    return conclude(std::move(report), gate, measuring);
  }

 private:
  int conclude(Report report, bool gate, bool measuring) {
    report.kind = gate ? Report::Kind::gate : Report::Kind::compare;
    report.threshold = workspace_.config().threshold;
    for (const Waiver& waiver : waivers_) {
      for (HostReport& host : report.hosts) apply(waiver, host.comparison);
      report.notes.push_back(fmt::format(
          "waiver for {}, up to {}: {}", waiver.pattern,
          waiver.limit ? fmt::format("{:g}%", 100 * *waiver.limit) : "any change", waiver.reason));
    }
    workspace_.print(report);
    if (measuring) workspace_.check_requirements(report.hosts.front().comparison);
    const Verdict verdict = report.verdict().value_or(Verdict::pass);
    const auto measured = [](const HostReport& host) {
      return std::ranges::any_of(host.comparison.cells, [](const CellResult& r) { return r.head || r.base; });
    };
    if (!blocks(verdict) && std::ranges::none_of(report.hosts, measured)) {
      throw Error("nothing could be measured");
    }
    if (gate && blocks(verdict)) return 1;
    return gate && verdict == Verdict::inconclusive ? 3 : 0;
  }

  // A fixed order of functions matters where the threshold is tight, and where nothing is known of the
  // source.
  [[nodiscard]] bool layout_matters(const Report& report) {
    const bool fixed = workspace_.built(base_).relinkers.empty() || workspace_.built(head_).relinkers.empty();
    return fixed && base_.command.empty() && base_.runner == head_.runner &&
           (!base_.path.empty() || !head_.path.empty() ||
            std::ranges::min(report.hosts.front().comparison.cells, {}, &CellResult::threshold).threshold <
                0.03);
  }

  void measure_here(std::span<const Cell> cells, Report& report) {
    workspace_.prepare(cells);
    const Runnable& base = workspace_.built(base_, cells);
    const Runnable& head = workspace_.built(head_, cells);
    report.notes = workspace_.agree({&base_, &head_});
    for (const Side* side : {&base_, &head_}) {
      if (side->runner.empty() || (side == &head_ && head_.label == base_.label)) continue;
      std::ranges::move(unused_isa_findings(side->label, workspace_.built(*side).unused_isas),
                        std::back_inserter(report.findings));
    }
    // Of the base alone: a head that lost a required ISA has missing cells, which block.
    workspace_.check_requirements(base);
    Pairing here(workspace_, workspace_.host(), {base.build, ""}, {head.build, ""}, options_->fresh);
    // Rounds from when the lab had other CPUs answer another question.
    const std::string cpus = allowed_cpus().list;
    std::map<std::string, bool> elsewhere;
    std::erase_if(here.rounds, [&](const Round& round) {
      if (!elsewhere.contains(round.run)) {
        elsewhere[round.run] = workspace_.store()->run(round.run).value_or(Run{}).cpus != cpus;
      }
      return elsewhere[round.run];
    });
    // Only of its own builds does the lab know everything that they can load.
    here.question.same_binary &= !options_->fresh && !base_.commit.empty() && !head_.commit.empty();
    here.question.repeats = nullptr;
    here.question.least_rounds = options_->rounds;
    const Contender first = workspace_.enter(base);
    const Contender second = workspace_.enter(head);
    if (!here.question.same_binary) workspace_.make_references(cells, {&first, &second});
    workspace_.compare(first, second, cells, cells, here.question, here.rounds);
    workspace_.finish();
    report.hosts.push_back(here.report(workspace_, cells));
  }

  // Each host shows the cells that it has, unless the command line named some.
  void add_stored_hosts(bool measured_here, const std::set<Cell>& named, Report& report) {
    if (workspace_.store() == nullptr) return;
    // A program's identity is its hash, which takes a look at it.
    const auto identify = [&](const Side& side) {
      return side.path.empty() ? "" : workspace_.built(side).build.id;
    };
    const std::string base_program = identify(base_);
    const std::string head_program = identify(head_);
    for (const Host& host : workspace_.store()->hosts()) {
      if (measured_here && host.id == workspace_.host().id) continue;
      const Presence base{workspace_.stored_build(host, base_, base_program), base_.run};
      const Presence head{workspace_.stored_build(host, head_, head_program), head_.run};
      if (base.build && head.build) {
        const Pairing there(workspace_, host, base, head, false);
        std::vector<Cell> cells = cells_in(there.rounds, there.question);
        std::erase_if(cells, [&](const Cell& cell) {
          return !is_chosen(*options_, cell) || (!named.empty() && !named.contains(cell));
        });
        if (!cells.empty()) report.hosts.push_back(there.report(workspace_, cells));
      } else if (base.build || head.build) {
        report.notes.push_back(
            fmt::format("{} has no results for {}", host.name, base.build ? head_.label : base_.label));
      }
    }
  }

  const Options* options_;
  Workspace workspace_;
  Side base_, head_;

  std::vector<Waiver> waivers_;
};

}  // namespace

int compare_command(const Options& options, bool gate) { return Comparer(options).run(gate); }

}  // namespace inferlab::lab
