#include "runners/runner.h"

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
  for (const std::string& kind : kinds) {
    near.push_back(kind == "load" ? kind
                                  : kind + std::to_string(test && test->tokens > 0 ? test->tokens : 128));
  }
  throw Error("{}. A test has from 1 to {} tokens, with a depth such as @d4096 counted in",
              unknown_name("test", value, near), TestName::kLargest);
}

}  // namespace inferlab::lab
