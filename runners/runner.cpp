#include "runners/runner.h"

#include <algorithm>
#include <charconv>

#include "results-schema/error.h"
#include "runners/choices.h"
#include "runners/command/runner.h"
#include "runners/engine/runner.h"
#include "runners/gbench/runner.h"
#include "runners/kernels/runner.h"
#include "runners/llama-cpp/runner.h"
#include "runners/protocol/names.h"

namespace inferlab::lab {

std::span<const Runner> runners() {
  static const std::vector<Runner> all{engine_runner(), kernels_runner(), llama_cpp_runner(),
                                       gbench_runner(), command_runner(), worker_runner()};
  return all;
}

std::span<const Runner> own_runners() {
  return {runners().begin(),
          std::ranges::find_if(runners(), [](const Runner& r) { return r.outside.has_value(); })};
}

const Runner& find_runner(const std::string& name) { return find_choice("runner", name, runners()); }

std::string spell_test(const std::string& value, const std::vector<std::string>& kinds) {
  const std::optional<TestName> test = TestName::parse(lower_case(value));
  if (test && std::ranges::count(kinds, test->kind) > 0) return test->text();
  std::vector<std::string> near;
  near.reserve(kinds.size());
  for (const std::string& kind : kinds) {
    near.push_back(kind == "load" ? kind
                                  : kind + std::to_string(test && test->tokens > 0 ? test->tokens : 128));
  }
  throw Error("{}. A test has from 1 to {} tokens, with a depth such as @d4096 counted in",
              unknown_name("test", value, near), TestName::kLargest);
}

std::string spell_number(const std::string& text, std::string_view axis, size_t least, size_t most) {
  size_t n = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), n);
  if (error != std::errc() || end != text.data() + text.size() || n < least || n > most) {
    throw Error("{} should be a whole number from {} to {}, not \"{}\"", axis, least, most, text);
  }
  return std::to_string(n);
}

}  // namespace inferlab::lab
