// A list of kernels that is filled at compile time, so that reading it runs no code of their ISA.
#pragma once

#include <array>
#include <initializer_list>
#include <span>

#include "kernels/dispatch/kernel.h"

namespace inferlab::kernels {

template <size_t Capacity>
class Table {
 public:
  // g++ 12 takes elements that are only value-initialised for no constants.
  constexpr Table() { kernels_.fill({"", "", Isa::scalar, Add{}}); }

  constexpr void put(const Kernel& kernel) { kernels_.at(size_++) = kernel; }

  // Kernels on rows of f32, which are named after their operations.
  constexpr void put_rowwise(Isa isa, std::initializer_list<Entry> entries) {
    for (const Entry& entry : entries) put({kOpNames.at(entry.index()), "f32", isa, entry});
  }

  [[nodiscard]] constexpr std::span<const Kernel> kernels() const { return {kernels_.data(), size_}; }

 private:
  std::array<Kernel, Capacity> kernels_{};
  size_t size_ = 0;
};

}  // namespace inferlab::kernels
