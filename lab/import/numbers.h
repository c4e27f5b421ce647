// Numbers and times as tools print them and people paste them.
#pragma once

#include <optional>
#include <string>

#include "results-schema/error.h"

namespace inferlab::lab {

struct Figure {
  double value;
  std::optional<double> spread;
};

// Reads one text's numbers. Alone, 1,234 could be a thousand or one; the other numbers tell which.
class Numbers {
 public:
  [[nodiscard]] std::optional<double> number(const std::string& text);
  // "7.59 ± 0.02", "**7.59**" or "~1029".
  [[nodiscard]] std::optional<Figure> figure(const std::string& text);

  // Whether the text has to be read again, now that it is known what was only guessed. Throws if it is not.
  bool settle();

  size_t line = 0;  // that is being read

 private:
  struct Doubt {
    size_t line;
    std::string text;
  };

  std::optional<char> decimal_mark_;
  bool saw_point_ = false;
  bool saw_comma_ = false;
  bool saw_point_groups_ = false;
  std::optional<Doubt> comma_doubt_, point_doubt_;
};

// In ISO 8601 and UTC, which a time without a zone is taken to be in. Throws if it is no time, or could be
// two.
std::string read_time(const std::string& text);

}  // namespace inferlab::lab
