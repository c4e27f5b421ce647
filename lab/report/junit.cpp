// One test suite for each host, and one case for each cell. A cell that blocks is a failure, and one that is
// inconclusive an error, so that neither shows as green.
#include <fmt/format.h>

#include "lab/report/summary.h"
#include "lab/report/text.h"
#include "results-schema/error.h"

namespace inferlab::lab {
namespace {

std::string attribute(const std::string& text) {
  std::string out;
  for (const char c : printable(text)) {
    out += std::string_view("<>&\"").find(c) != std::string_view::npos ? fmt::format("&#{};", int{c})
                                                                       : std::string(1, c);
  }
  return out;
}

struct Suite {
  std::string cases;
  size_t tests = 0;
  std::map<std::string_view, size_t> outcomes;

  void add(const std::string& host, const std::string& id, Verdict verdict,
           const std::optional<Estimate>& estimate, const std::string& cause) {
    const std::string_view outcome = blocks(verdict)                    ? "failure"
                                     : verdict == Verdict::inconclusive ? "error"
                                     : verdict == Verdict::unsupported || verdict == Verdict::waived
                                         ? "skipped"
                                         : "";
    const std::string message =
        fmt::format("{}{}{}{}", name(verdict), estimate ? ", " + describe(*estimate) : "",
                    cause.empty() ? "" : ": ", cause);
    ++tests;
    ++outcomes[outcome];
    cases += fmt::format(
                 R"(    <testcase classname="{}" name="{}">{}</testcase>)", attribute(host), attribute(id),
                 outcome.empty() ? "" : fmt::format(R"(<{} message="{}"/>)", outcome, attribute(message))) +
             '\n';
  }
};

std::string report_text(const Report& report, const Style& /*style*/) {
  std::string out = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"inferlab\">\n";
  for (const HostReport& host : report.hosts) {
    Suite suite;
    for (const CellResult& r : host.comparison.cells) {
      suite.add(host.host.name, r.cell.id(), r.verdict.value_or(Verdict::pass), r.estimate,
                cause_line(r, host));
    }
    if (const auto& pooled = host.comparison.pooled) {
      suite.add(host.host.name, "pooled", pooled->verdict, pooled->estimate, "");
    }
    out += fmt::format(
        "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n{}  "
        "</testsuite>\n",
        attribute(host.host.name), suite.tests, suite.outcomes["failure"], suite.outcomes["error"],
        suite.outcomes["skipped"], suite.cases);
  }
  return out + "</testsuites>\n";
}

std::string no_verdicts(const auto&... /*anything*/) {
  throw Error("--format junit is for verdicts; use term, md or json here");
}

}  // namespace

OutputFormat junit_format() {
  return {"junit", report_text, no_verdicts<Host, Settings>,
          [](std::span<const Cell> cells) { return no_verdicts(cells); }};
}

}  // namespace inferlab::lab
