#include "lab/report/report.h"

#include "runners/choices.h"

namespace inferlab::lab {

std::optional<Verdict> Report::verdict() const {
  Verdict worst = Verdict::pass;
  for (const HostReport& host : hosts) worst = std::min(worst, host.comparison.worst());
  return base.empty() && !blocks(worst) ? std::nullopt : std::optional(worst);
}

const OutputFormat& find_output_format(const std::string& name) {
  static const std::vector<OutputFormat> formats{terminal_format(), markdown_format(), json_format(),
                                                 csv_format(), junit_format()};
  return find_choice("format", name, std::span(formats));
}

}  // namespace inferlab::lab
