// What the lab and the workers must agree on, beside the messages in docs/worker-protocol.md.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace inferlab {

constexpr int kProtocolVersion = 1;

// Of a text: the most chunks that a "quality" request runs, and the fewest tokens in one.
constexpr size_t kQualityChunks = 8;
constexpr size_t kShortestChunk = 4;

// The test axis: pp512, tg128@d4096, n1. "load" alone has no number.
struct TestName {
  static constexpr size_t kLargest = 1 << 20;  // tokens and depth together

  std::string kind;
  size_t tokens;
  size_t depth;

  // Also takes llama-bench's spelling, "tg128 @ d4096".
  static std::optional<TestName> parse(const std::string& text);
  [[nodiscard]] std::string text() const;
};

// The kernel axis: an operation and its sizes, as in matmul-4096x14336.
struct KernelName {
  static constexpr size_t kLargest = 1 << 19;  // of each size

  std::string op;
  std::vector<size_t> sizes;

  static std::optional<KernelName> parse(const std::string& text);
};

}  // namespace inferlab
