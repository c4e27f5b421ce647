// For tests that run the lab as users do, in the folder repo/ of their own.
#pragma once

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "ci/testing.h"
#include "runners/protocol/process.h"

namespace inferlab::lab {

class LabTest : public testing::Test {
 protected:
  LabTest() { std::filesystem::create_directory(folder_ / "repo"); }

  Finished shell(const std::string& command) {
    return run_to_end({{"sh", "-c", command},
                       {{"PATH", std::string(INFERLAB_BIN ":/usr/local/bin:/usr/bin:/bin")},
                        {"LAB_CACHE", folder_ / "cache"},
                        {"LAB_LOCK", folder_ / "lock"},
                        {"GIT_CONFIG_GLOBAL", "/dev/null"}},
                       folder_ / "repo"});
  }

  // "EXIT CODE: standard output, then the error if there was one"
  std::string lab(const std::string& arguments) {
    const Finished result = shell("lab " + arguments + " --quiet");
    return fmt::format("{}: {}{}", result.ending.substr(result.ending.rfind(' ') + 1), result.out,
                       result.err);
  }

  nlohmann::json lab_json(const std::string& arguments) {
    const Finished result = shell("lab " + arguments + " --format json");
    if (result.out.empty()) throw std::runtime_error(result.err);
    return nlohmann::json::parse(result.out);
  }

  TempFolder folder_;
};

}  // namespace inferlab::lab
