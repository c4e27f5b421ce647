#pragma once

#include <compare>
#include <map>
#include <string>
#include <string_view>

namespace inferlab::lab {

using Settings = std::map<std::string, std::string, std::less<>>;

// One point of the matrix, keyed by what was requested. Defaults are left out, so a new axis keeps old
// history.
class Cell {
 public:
  Cell() = default;
  explicit Cell(const Settings& axes);

  // An empty value, like the default, removes the axis.
  void set(const std::string& axis, std::string value);
  // The default if the axis is not set; empty if there is none.
  [[nodiscard]] std::string operator[](std::string_view axis) const;
  [[nodiscard]] const Settings& axes() const { return axes_; }

  // runner/subject/type/isa/backend/threads/test, or with no subject runner/test; then any other axes as
  // name=value.
  [[nodiscard]] std::string id() const;

  bool operator==(const Cell&) const = default;
  auto operator<=>(const Cell&) const = default;

 private:
  Settings axes_;
};

}  // namespace inferlab::lab
