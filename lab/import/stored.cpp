#include "lab/import/stored.h"

#include <fmt/ranges.h>

#include "results-schema/median.h"
#include "runners/hash.h"

namespace inferlab::lab {
namespace {

constexpr const char* kImported = "imported";

std::string fact(const Measurement& m, std::string_view key) {
  const auto found = m.facts.find(key);
  return found == m.facts.end() ? "" : found->second;
}

Host host_of(const Measurement& m) {
  Host host;
  const std::string gpu = fact(m, "gpu_info");
  host.cpu_model = fact(m, "cpu_info");
  host.name = m.facts.contains("host")  ? fact(m, "host")
              : !gpu.empty()            ? gpu
              : !host.cpu_model.empty() ? host.cpu_model
                                        : kImported;
  host.hardware_class = kImported;
  host.id = hash_of({kImported, host.name, host.cpu_model, gpu});
  return host;
}

std::string content_hash(const Measurement& m) {
  return hash_of(
      {m.cell().id(),
       fmt::format("{} {} {} {}", m.value, m.spread.value_or(0), name(m.status), fmt::join(m.samples, " ")),
       m.unit});
}

std::string uuid_from(const std::string& hash) {
  return fmt::format("{}-{}-8{}-8{}-{}", hash.substr(0, 8), hash.substr(8, 4), hash.substr(13, 3),
                     hash.substr(17, 3), hash.substr(20));
}

}  // namespace

Batch batch_of(std::span<const Measurement> measurements, const std::string& command,
               const std::string& now) {
  // Without a commit or a time, nothing but its results tells one "master" from another.
  std::map<std::string, std::string> contents;
  for (const Measurement& m : measurements) {
    if (m.commit.empty() && m.time.empty()) contents[m.label] = hash_of({contents[m.label], content_hash(m)});
  }
  Batch batch;
  std::set<std::string> known;
  std::map<std::string, size_t> occurrences;
  for (const Measurement& m : measurements) {
    const Host host = host_of(m);
    const std::string source =
        !m.commit.empty() ? m.commit : hash_of({m.label, m.time.empty() ? contents[m.label] : m.time});
    const std::string build = hash_of({kImported, source});
    const std::string run = uuid_from(hash_of({host.id, build, m.time}));
    if (known.insert(host.id).second) batch.hosts.push_back(host);
    if (known.insert(build).second)
      batch.builds.push_back(
          {build, m.commit, "", m.commit.empty() && !m.label.empty() ? m.label : "default", "", "", build});
    if (known.insert(run).second)
      batch.runs.push_back(
          {run, host.id, m.time.empty() ? now : m.time, command, INFERLAB_VERSION, "", "", "", 0, {}});
    const std::string content = content_hash(m);
    const std::string identity = hash_of({content, std::to_string(++occurrences[run + content])});
    batch.rounds.push_back({run, std::stoll(identity.substr(0, 15), nullptr, 16), {m.arm(build, m.cell())}});
  }
  return batch;
}

std::vector<Measurement> stored_measurements(const Store& store, const Host& host, const Build& build,
                                             const std::string& run) {
  std::vector<Measurement> all;
  std::map<std::pair<std::string, Cell>, size_t> places;
  std::map<std::string, std::string> times;
  for (const Round& round : store.rounds(host.id, {build.id})) {
    if (!run.empty() && round.run != run) continue;
    if (!times.contains(round.run)) times[round.run] = store.run(round.run).value_or(Run{}).started;
    for (const Arm& arm : round.arms) {
      if (arm.build != build.id || arm.status != Status::ok) continue;
      const bool reported = arm.metrics.contains(kReportedSeconds);
      const size_t place =
          reported ? all.size() : places.emplace(std::pair(round.run, arm.cell), all.size()).first->second;
      if (place == all.size()) {
        Measurement& m = all.emplace_back(
            Measurement{arm.cell["test"], arm.cell.axes(), 0, arm.workload.unit, arm.workload.rate});
        m.axes["runner"] = arm.cell["runner"];
        m.commit = build.commit.empty()       ? build.binary_hash
                   : build.dirty_tree.empty() ? build.commit
                                              : build.dirty_tree;
        m.time = times[round.run];
        m.facts = arm.settings;
        m.facts.insert({{"host", host.name}, {"cpu_info", host.cpu_model}});
      }
      Measurement& m = all[place];
      const double value = arm.workload.value(arm.pass_seconds());
      m.value = value;
      if (!reported) m.samples.push_back(value);
      for (size_t i = 0; reported && arm.slices.size() > 1 && i < arm.slices.size(); ++i)
        m.samples.push_back(arm.workload.value(arm.slices[i]));
      if (arm.metrics.contains(kReportedSpread)) m.spread = arm.metrics.at(kReportedSpread) * value;
      if (arm.metrics.contains(kReportedError)) m.error = arm.metrics.at(kReportedError) * value;
    }
  }
  for (const auto& [key, place] : places) {
    all[place].value = median(all[place].samples);
    all[place].take_samples(all[place].samples);
  }
  return all;
}

}  // namespace inferlab::lab
