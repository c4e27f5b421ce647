#include <nlohmann/json.hpp>

#include "lab/report/quality.h"
#include "lab/report/summary.h"
#include "lab/stats/phases.h"

namespace inferlab::lab {
namespace {

using Json = nlohmann::ordered_json;

std::string text(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

Json host_json(const Host& h) {
  Json out{{"id", h.id},
           {"name", h.name},
           {"hardware_class", h.hardware_class},
           {"architecture", h.architecture},
           {"cpu_model", h.cpu_model},
           {"cores", h.cores},
           {"cpus", h.cpus},
           {"features", h.features},
           {"caches", Json::array()},
           {"devices", Json::array()}};
  for (const auto& c : h.caches) {
    out["caches"].push_back({{"name", c.name}, {"bytes", c.bytes}, {"count", c.count}, {"cpus", c.cpus}});
  }
  for (const auto& k : h.core_kinds) {
    out["core_kinds"].push_back({{"name", k.name}, {"cpus", k.cpus}, {"cores", k.cores}});
  }
  for (const auto& n : h.numa_nodes) {
    out["numa_nodes"].push_back({{"number", n.number}, {"cpus", n.cpus}, {"bytes", n.bytes}});
  }
  for (const auto& d : h.devices) {
    out["devices"].push_back({{"backend", d.backend},
                              {"name", d.name},
                              {"driver", d.driver},
                              {"is_cpu", d.is_cpu},
                              {"bytes", d.bytes},
                              {"link", d.link}});
  }
  return out;
}

Json build_json(const Build& b) {
  return {{"id", b.id},
          {"commit", b.commit},
          {"dirty_tree", b.dirty_tree},
          {"variant", b.variant},
          {"compiler", b.compiler},
          {"flags", b.flags},
          {"binary_hash", b.binary_hash}};
}

Json run_json(const Run& r) {
  return {{"id", r.id},
          {"started", r.started},
          {"kernel", r.kernel},
          {"governor", r.governor},
          {"cpus", r.cpus},
          {"load", r.load},
          {"steal", r.steal ? Json(*r.steal) : Json()}};
}

void add_estimate(const Estimate& estimate, Json& out) {
  out["slowdown"] = estimate.slowdown();
  if (estimate.freedom > 0) out["interval"] = estimate.interval();
}

Json speed_json(const CellResult& r) {
  Json out{{"id", r.cell.id()}, {"test", r.cell["test"]}, {"value", nullptr}, {"unit", nullptr}};
  if (r.head) out.update({{"value", r.head->value()}, {"unit", r.head->workload.unit}});
  return out;
}

Json cell_json(const CellResult& r, const HostReport& host) {
  Json out = speed_json(r);
  if (r.verdict) out["verdict"] = name(*r.verdict);
  if (r.estimate) add_estimate(*r.estimate, out);
  if (r.verdict) out.update({{"cause", cause_line(r, host)}, {"paired", r.paired}});
  if (r.base)
    out.update({{"base_value", r.base->value()},
                {"base_metrics", r.base->metrics},
                {"base_phases", phases(r.base->metrics)}});
  out.update({{"host", host.host.name}, {"axes", r.cell.axes()}});
  if (!r.head) return out;
  const Measured& m = *r.head;
  if (m.workload.flops > 0) out["gflops"] = m.workload.flops / m.seconds / 1e9;
  if (m.workload.bytes > 0) out["gb_per_s"] = m.workload.bytes / m.seconds / 1e9;
  if (const auto limit = m.nearest_limit())
    out.update({{"limit", limit->first}, {"share_of_limit", limit->second}});
  std::set<std::string> kernels;
  double copied = 0;
  for (const Route& route : m.routes) {
    kernels.insert(route.kernel);
    copied += route.copied_bytes;
  }
  if (copied > 0) out["copied_bytes"] = copied;
  kernels.erase("");
  out.update({{"rounds", m.rounds},
              {"spread", m.spread},
              {"metrics", m.metrics},
              {"phases", phases(m.metrics)},
              {"resolved", m.settings},
              {"routes", kernels}});
  return out;
}

Json quality_json(const Quality& q, const HostReport& host) {
  Json out{{"id", q.cell.id()},
           {"axes", q.cell.axes()},
           {"reference", q.reference.id()},
           {"bytes", q.bytes},
           {"tokens", q.scores.tokens},
           {"perplexity", q.scores.perplexity},
           {"perplexity_error", q.scores.perplexity_error},
           {"kl_divergence", q.scores.divergence},
           {"flips", q.scores.flips},
           {"speeds", Json::array()}};
  for (const CellResult* result : speeds_of(q, host)) out["speeds"].push_back(speed_json(*result));
  return out;
}

std::string report_text(const Report& report, const Style& /*style*/) {
  Json out;
  if (const std::optional<Verdict> verdict = report.verdict()) out["verdict"] = name(*verdict);
  if (!report.base.empty()) out.update({{"threshold", report.threshold}, {"base", report.base}});
  out.update({{"head", report.head},
              {"cells", Json::array()},
              {"findings", Json::array()},
              {"notes", report.notes}});
  for (const Finding& finding : report.findings) {
    out["findings"].push_back({{"rule", finding.rule}, {"message", finding.message}});
  }
  for (const HostReport& host : report.hosts) {
    for (const CellResult& result : host.comparison.cells) out["cells"].push_back(cell_json(result, host));
    for (const Quality& quality : host.qualities) out["quality"].push_back(quality_json(quality, host));
    Json entry = host_json(host.host);
    if (host.run) entry["run"] = run_json(*host.run);
    if (host.base) entry["base"] = build_json(*host.base);
    if (host.head) entry["head"] = build_json(*host.head);
    if (const auto& pooled = host.comparison.pooled) {
      entry["pooled"]["verdict"] = name(pooled->verdict);
      add_estimate(pooled->estimate, entry["pooled"]);
      // Among the cells only when it holds the gate up, so that some entry there always accounts for the
      // verdict.
      if (pooled->verdict <= Verdict::inconclusive) {
        Json cell{
            {"id", "pooled"},         {"test", "pooled"},
            {"value", nullptr},       {"unit", nullptr},
            {"host", host.host.name}, {"cause", "the mean over the cells that did not move by themselves"}};
        cell.update(entry["pooled"]);
        out["cells"].push_back(std::move(cell));
      }
    }
    out["hosts"].push_back(std::move(entry));
  }
  return text(out);
}

std::string host_text(const Host& host, const Settings& facts) {
  Json out = host_json(host);
  out.update(facts);
  return text(out);
}

std::string cells_text(std::span<const Cell> cells) {
  Json out{{"cells", Json::array()}, {"findings", Json::array()}};
  for (const Cell& cell : cells) {
    out["cells"].push_back({{"id", cell.id()}, {"test", cell["test"]}, {"axes", cell.axes()}});
  }
  return text(out);
}

std::string calibration_text(const Calibration& c) {
  Json out{
      {"host", host_json(c.host)}, {"build", c.build}, {"cell_count", c.cells}, {"relinked", c.relinked}};
  for (const Series& s : c.series) {
    Json series{{"planted", s.planted},
                {"threshold", s.threshold},
                {"blocked", s.blocked()},
                {"inconclusive", s.inconclusive()},
                {"median_seconds", s.median_seconds()}};
    for (const Trial& trial : s.trials) {
      series["trials"].push_back(
          {{"verdict", name(trial.verdict)}, {"seconds", trial.time.count()}, {"cells", trial.cells}});
    }
    out["series"].push_back(std::move(series));
  }
  return text(out);
}

std::string imported_text(const Imported& imported) {
  Json out{{"cells", Json::array()}, {"findings", Json::array()}, {"notes", imported.notes}};
  if (imported.added) out["added"] = *imported.added;
  for (const Measurement& m : imported.measurements) {
    const Cell cell = m.cell();
    Json entry{{"id", cell.id()}, {"test", m.test},      {"value", m.value},
               {"unit", m.unit},  {"axes", cell.axes()}, {"line", m.line}};
    if (m.spread) entry["deviation"] = *m.spread;
    if (m.error) entry["standard_error"] = *m.error;
    if (!m.samples.empty()) entry["samples"] = m.samples;
    for (const auto& [key, value] :
         {std::pair{"label", &m.label}, {"commit", &m.commit}, {"time", &m.time}}) {
      if (!value->empty()) entry[key] = *value;
    }
    out["cells"].push_back(std::move(entry));
  }
  return text(out);
}

}  // namespace

OutputFormat json_format() {
  return {"json", report_text, host_text, cells_text, calibration_text, imported_text};
}

}  // namespace inferlab::lab
