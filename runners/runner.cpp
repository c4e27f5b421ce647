#include "runners/runner.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "results-schema/error.h"
#include "runners/choices.h"
#include "runners/engine/runner.h"
#include "runners/kernels/runner.h"
#include "runners/protocol/names.h"

namespace inferlab::lab {

std::span<const Runner> runners() {
  static const std::vector<Runner> all{engine_runner(), kernels_runner()};
  return all;
}

const Runner& find_runner(const std::string& name) { return find_choice("runner", name, runners()); }

std::string spell_test(const std::string& value, const std::vector<std::string>& kinds) {
  const std::optional<TestName> test = TestName::parse(lower_case(value));
  if (test && std::ranges::count(kinds, test->kind) > 0) return test->text();
  std::vector<std::string> near;
  near.reserve(kinds.size());
  for (const std::string& kind : kinds)
    near.push_back(TestName{kind, test ? test->tokens : 128, test ? test->depth : 0}.text());
  throw Error(
      "unknown test \"{}\". Write one like {}, with @d4096 after it for a depth, and from 1 to {} tokens in "
      "all",
      value, fmt::to_string(fmt::join(near, " or ")), TestName::kLargest);
}

}  // namespace inferlab::lab
