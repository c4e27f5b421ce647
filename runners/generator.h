#pragma once

#include "runners/protocol/worker.h"

namespace inferlab::lab {

// The lab-engine that is installed beside the lab. It makes the inputs for every build that is measured, so a
// commit cannot change its own workload, and it knows which names a matrix may use.
class Generator {
 public:
  struct Names {
    std::vector<std::string> types, isas, backends, activations, kv_types, routes;
    std::map<std::string, size_t> shapes;   // and their layers
    std::map<std::string, size_t> formats;  // and the values in a block
  };

  Generator(std::filesystem::path program, std::filesystem::path cache);

  const Names& names();

  // Each of these throws with lab-engine's message if a file is bad.
  Input synthesize(const std::string& shape, const std::string& type);
  Input convert(const std::filesystem::path& model, const std::string& type);
  Input inspect(const std::filesystem::path& model);
  // The model with the tokens that `lab-engine perplexity` would run on it, given these flags.
  Input with_tokens(Input model, std::vector<std::string> flags);

 private:
  const std::string& ask(std::vector<std::string> arguments);
  Input cached(std::vector<std::string> arguments);

  std::filesystem::path program_;
  std::filesystem::path cache_;
  std::optional<Names> names_;
  std::map<std::vector<std::string>, std::string> answers_;
};

}  // namespace inferlab::lab
