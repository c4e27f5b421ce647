#include "lab/measure/check.h"

#include <algorithm>
#include <cmath>
#include <fstream>

#include "lab/measure/crew.h"
#include "lab/stats/metrics.h"
#include "runners/crossing.h"
#include "runners/hash.h"
#include "runners/runner.h"
#include "runners/temporary.h"

namespace inferlab::lab {
namespace {

namespace fs = std::filesystem;

constexpr double kHuge = 1e30;  // JSON has no infinity
constexpr double kTiny = 1e-9;  // a row that is exact must not outweigh the others
constexpr size_t kKeptBuilds = 4;

std::vector<float> read_floats(const fs::path& path) {
  std::vector<float> values(fs::exists(path) ? fs::file_size(path) / sizeof(float) : 0);
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(values.data()),
            static_cast<std::streamsize>(values.size() * sizeof(float)));
  return values;
}

Cell checked_cell(Cell cell, const Input& input) {
  if (!input.checked_test.empty()) cell.set("test", input.checked_test);
  return cell;
}

double log_sum_exp(std::span<const float> logits) {
  const double peak = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - peak);
  return peak + std::log(sum);
}

double divergence(std::span<const float> got, std::span<const float> want) {
  const double got_total = log_sum_exp(got);
  const double want_total = log_sum_exp(want);
  double sum = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    sum += std::exp(want[i] - want_total) * ((want[i] - want_total) - (got[i] - got_total));
  }
  return sum;
}

}  // namespace

double output_error(std::span<const float> got, std::span<const float> want, size_t row, bool routed) {
  if (got.size() != want.size() || want.empty() || (row > 0 && want.size() % row != 0)) return kHuge;
  double error = 0;
  double logs = 0;
  double scale = 0;
  for (size_t i = 0; i < want.size(); i += std::max<size_t>(row, 1)) {
    const double part =
        row > 0 ? divergence(got.subspan(i, row), want.subspan(i, row)) : std::pow(got[i] - want[i], 2);
    error += part;
    if (routed) logs += std::log(std::max(part, kTiny));
    scale += row > 0 ? 1 : std::pow(want[i], 2);
  }
  if (routed && error > 0 && error / scale <= kHopelessDivergence) return std::exp(logs / scale);
  return error == 0 ? 0 : std::isfinite(error / scale) ? std::clamp(error / scale, 0.0, kHuge) : kHuge;
}

void check_output(Worker& worker, const Input& input, Arm& arm) {
  if (input.reference.empty()) return;
  const Temporary output(input.reference.parent_path());
  if (const auto kind = worker.output(checked_cell(arm.cell, input), input, output.path)) {
    arm.metrics[kind->logits_per_row == 0 ? kSquaredError
                : input.reference_is_base ? kDrift
                                          : kDivergence] =
        output_error(read_floats(output.path), read_floats(input.reference), kind->logits_per_row,
                     kind->routed);
  }
}

Cell on_scalar_kernels(const Cell& cell) {
  Cell scalar = find_runner(cell["runner"]).outside ? for_the_engine(cell) : cell;
  scalar.set("isa", "scalar");
  // A reference that rounded as the cell does would leave only the chance of rounding the other way.
  for (const char* axis : {"backend", "threads", "activations", "kv", "route"}) scalar.set(axis, "");
  return scalar;
}

fs::path References::find_or_make(const Contender& build, const Cell& cell, const Input& input) {
  const Cell checked = checked_cell(cell, input);
  fs::path path = folder_ / build.binary_hash / hash_of({checked.id(), input.hash});
  if (fs::create_directories(path.parent_path())) prune();
  fs::last_write_time(path.parent_path(), fs::file_time_type::clock::now());
  if (fs::exists(path)) return path;
  try {
    const Temporary output(path.parent_path());
    if (!build.start(checked, 0)->output(checked, input, output.path) || !fs::exists(output.path)) return {};
    fs::rename(output.path, path);
    return path;
  } catch (const WorkerFailure&) {
    return {};
  }
}

void References::prune() const {
  std::vector<fs::directory_entry> builds(fs::directory_iterator(folder_), {});
  std::ranges::sort(builds, std::greater{},
                    [](const fs::directory_entry& entry) { return entry.last_write_time(); });
  for (size_t i = kKeptBuilds; i < builds.size(); ++i) fs::remove_all(builds[i]);
}

}  // namespace inferlab::lab
