// A maintainer's leave for one comparison to make some cells worse. It is never stored.
#pragma once

#include "lab/stats/judge.h"

namespace inferlab::lab {

struct Waiver {
  std::string pattern;  // as for --only; "pooled" for the pooled mean
  std::optional<double>
      limit;  // the largest slowdown or growth; unset for any, and for wrong or missing cells too
  std::string reason;
};

// "PATTERN LIMIT REASON", where the limit is a percentage or "any".
Waiver parse_waiver(const std::string& text);

// Crashes and hangs cannot be waived.
void apply(const Waiver& waiver, Comparison& comparison);

}  // namespace inferlab::lab
