#include <fmt/format.h>

#include "lab/import/export.h"
#include "lab/report/summary.h"
#include "lab/report/text.h"

namespace inferlab::lab {
namespace {

std::string report_text(const Report& report, const Style& /*style*/) {
  std::string out = csv_line(
      {"host", "id", "test", "value", "unit", "base_value", "verdict", "slowdown", "low", "high", "cause"});
  for (const HostReport& host : report.hosts) {
    const auto add = [&](std::vector<std::string> row, const std::optional<Estimate>& e,
                         const std::string& cause) {
      const bool bounded = e && e->freedom > 0;
      row.insert(row.end(),
                 {e ? fmt::to_string(e->slowdown()) : "", bounded ? fmt::to_string(e->interval().first) : "",
                  bounded ? fmt::to_string(e->interval().second) : "", cause});
      out += csv_line(row);
    };
    for (const CellResult& r : host.comparison.cells) {
      add({host.host.name, r.cell.id(), r.cell["test"], r.head ? fmt::to_string(r.head->value()) : "",
           r.head ? r.head->workload.unit : "", r.base ? fmt::to_string(r.base->value()) : "",
           std::string(r.verdict ? name(*r.verdict) : "")},
          r.estimate, cause_line(r, host));
    }
    if (const auto& pooled = host.comparison.pooled; pooled && pooled->verdict <= Verdict::inconclusive) {
      add({host.host.name, "pooled", "pooled", "", "", "", std::string(name(pooled->verdict))},
          pooled->estimate, "");
    }
  }
  return out;
}

std::string host_text(const Host& host, const Settings& facts) {
  std::string out = csv_line({"fact", "value"}) + csv_line({"name", host.name}) +
                    csv_line({"hardware_class", host.hardware_class});
  out += csv_line({"cpu", describe(host).front()});
  for (const auto& [key, value] : facts) out += csv_line({key, value});
  return out;
}

std::string cells_text(std::span<const Cell> cells) {
  std::string out = csv_line({"id", "test"});
  for (const Cell& cell : cells) out += csv_line({cell.id(), cell["test"]});
  return out;
}

}  // namespace

OutputFormat csv_format() {
  return {"csv",
          report_text,
          host_text,
          cells_text,
          nullptr,
          [](const Imported& imported) { return find_export_format("csv").write(imported.measurements); }};
}

}  // namespace inferlab::lab
