// The same objects, linked in another order. Where its code lies can move a program's time by a percent or
// more, and would do so in every round alike.
#pragma once

#include <optional>

#include "runners/temporary.h"

namespace inferlab::lab {

// For a compiler that links. They make mold leave PROGRAM.repro.tar, with all that the link read and its
// arguments. Empty if this host's mold cannot shuffle, or there is none.
std::string relinkable_flags();

// Moves a program's archive, if it has one, into `kit`. Throws if it cannot be linked again, and leaves no
// kit.
void unpack_link(const std::filesystem::path& program, const std::filesystem::path& kit);

// Keeps the program of the seed that was asked for last.
class Relinker {
 public:
  explicit Relinker(std::filesystem::path kit);
  // A copy links its own programs, so one build can be both sides of a round.
  Relinker(const Relinker& other) : kit_(other.kit_) {}
  Relinker& operator=(const Relinker&) = delete;
  ~Relinker() = default;

  std::filesystem::path program(uint32_t seed);

 private:
  std::filesystem::path kit_;
  std::optional<Temporary> folder_;
  std::optional<uint32_t> seed_;
};

}  // namespace inferlab::lab
