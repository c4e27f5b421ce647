// JSON as benchmark tools write it: among other output, and with NaN or Infinity for a number.
#pragma once

#include <nlohmann/json.hpp>

namespace inferlab::lab {

struct LooseObject {
  nlohmann::json value;
  size_t length;  // of its text
};

// The object that `text` begins with; those numbers become null. Nothing if the text ends first. Throws if it
// is not JSON.
std::optional<LooseObject> leading_object(std::string_view text);

}  // namespace inferlab::lab
