#include "runners/generator.h"

#include <nlohmann/json.hpp>

#include <fstream>

#include "results-schema/error.h"
#include "runners/hash.h"

namespace inferlab::lab {

namespace fs = std::filesystem;

Generator::Generator(fs::path program, fs::path cache)
    : program_(std::move(program)), cache_(std::move(cache)) {}

const std::string& Generator::ask(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), program_.string());
  if (const auto known = answers_.find(arguments); known != answers_.end()) return known->second;
  const Finished result = run_to_end({arguments});
  if (result.ok) return answers_[arguments] = result.out;
  constexpr std::string_view kPrefix = "lab-engine: ";
  const std::string message = tail(result.err, 5);
  if (message.starts_with(kPrefix)) throw Error("{}", message.substr(kPrefix.size()));
  throw Error("{} ended with {}: {}", program_.string(), result.ending, message);
}

const Generator::Names& Generator::names() {
  if (names_) return *names_;
  const auto list = nlohmann::json::parse(ask({"list"}));
  Names names{list.at("types"),
              list.at("isas"),
              list.at("backends"),
              list.at("activations"),
              list.at("kv_types"),
              list.at("routes"),
              {},
              {}};
  for (const auto& [name, shape] : list.at("shapes").items()) names.shapes[name] = shape.at("layers");
  for (const auto& [name, format] : list.at("formats").items()) names.formats[name] = format.at("block");
  return names_.emplace(std::move(names));
}

Input Generator::cached(std::vector<std::string> arguments) {
  arguments.insert(arguments.end(), {"--cache", cache_.string()});
  const fs::path path = tail(ask(std::move(arguments)), 1);
  return {path, path.stem(), fs::file_size(path)};  // the cache names files by their content
}

Input Generator::synthesize(const std::string& shape, const std::string& type) {
  return cached({"synth", shape, "--type", type});
}

Input Generator::convert(const fs::path& model, const std::string& type) {
  return cached({"convert", fs::absolute(model).string(), "--type", type});
}

Input Generator::inspect(const fs::path& model) {
  const auto info = nlohmann::json::parse(ask({"info", fs::absolute(model).string()}));
  return {fs::absolute(model), info.at("hash"), info.at("bytes")};
}

Input Generator::with_tokens(Input model, std::vector<std::string> flags) {
  flags.insert(flags.begin(), {"perplexity", "--print-tokens", "-m", model.path.string()});
  const std::string& tokens = ask(std::move(flags));
  model.hash = hash_of({model.hash, tokens});
  model.tokens = cache_ / (hash_of({tokens}) + ".json");
  fs::create_directories(cache_);
  if (!(std::ofstream(model.tokens) << tokens << std::flush))
    throw Error("cannot write {}", model.tokens.string());
  return model;
}

}  // namespace inferlab::lab
