#include "lab/matrix/config.h"

#include <toml++/toml.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <regex>
#include <sstream>

#include "results-schema/error.h"
#include "runners/choices.h"

namespace inferlab::lab {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestFile = 1 << 20;
constexpr size_t kLongestNumber = 32;

class Reader {
 public:
  explicit Reader(const fs::path& file) : file_(file.string()), folder_(fs::absolute(file).parent_path()) {}

  void read(const toml::table& root, Config& config) const {
    check_keys(root, {"matrix", "models", "evaluation", "build", "gate", "require"});
    if (const toml::node* matrix = root.get("matrix")) {
      config.matrix.clear();
      for (const toml::node* block : elements(*matrix)) {
        config.matrix.push_back(read_block(table(*block, "matrix")));
      }
    }
    for (const auto& [name, path] : section(root, "models")) {
      if (name.str().find('/') != std::string_view::npos) {
        throw Error("{}: a model's name cannot hold a /", at(path));
      }
      config.models[std::string(name.str())] = folder_ / with_home(text(path));
    }
    check_keys(section(root, "evaluation"), {"text", "tasks"});
    for (const auto& [axis, path] : section(root, "evaluation")) {
      config.texts[std::string(axis.str())] = folder_ / with_home(text(path));
    }
    const toml::table& build = section(root, "build");
    check_keys(build, {"command", "variants"});
    if (const toml::node* command = build.get("command")) config.variants["default"] = text(*command);
    for (const auto& [name, command] : section(build, "variants")) {
      config.variants[std::string(name.str())] = text(command);
    }

    const toml::table& gate = section(root, "gate");
    check_keys(gate, {"threshold", "thresholds", "budget", "timeout", "main_branch"});
    setting(gate, "threshold", config.threshold, parse_threshold);
    for (const auto& [pattern, value] : section(gate, "thresholds")) {
      setting(section(gate, "thresholds"), pattern.str(), config.thresholds[std::string(pattern.str())],
              parse_threshold);
    }
    setting(gate, "budget", config.budget, parse_duration);
    setting(gate, "timeout", config.timeout, parse_duration);
    setting(gate, "main_branch", config.main_branch, std::identity{});

    check_keys(section(root, "require"), {"isa", "backend"});
    for (auto& [axis, values] : read_axes(section(root, "require"))) {
      config.required[axis] = std::move(values);
    }
  }

  [[nodiscard]] std::string at(const auto& item) const {
    return fmt::format("{}:{}", file_, item.source().begin.line);
  }

 private:
  static std::string with_home(const std::string& path) {
    const char* home = std::getenv("HOME");
    return path.starts_with("~/") && home != nullptr ? home + path.substr(1) : path;
  }

  // One value may stand for a list of one.
  static std::vector<const toml::node*> elements(const toml::node& node) {
    if (!node.is_array()) return {&node};
    std::vector<const toml::node*> all;
    for (const toml::node& element : *node.as_array()) all.push_back(&element);
    return all;
  }

  void check_keys(const toml::table& table, const std::vector<std::string>& known) const {
    for (const auto& [key, value] : table) {
      if (std::ranges::count(known, key.str()) == 0) {
        throw Error("{}: {}", at(key), unknown_name("key", key.str(), known));
      }
    }
  }

  [[nodiscard]] const toml::table& table(const toml::node& node, std::string_view what) const {
    if (!node.is_table()) throw Error("{}: {} should be a table of keys and values", at(node), what);
    return *node.as_table();
  }

  [[nodiscard]] const toml::table& section(const toml::table& parent, std::string_view key) const {
    static const toml::table empty;
    const toml::node* node = parent.get(key);
    return node != nullptr ? table(*node, key) : empty;
  }

  [[nodiscard]] std::string text(const toml::node& node) const {
    if (node.is_boolean()) return node.as_boolean()->get() ? "true" : "false";
    if (node.is_integer()) return std::to_string(node.as_integer()->get());
    if (node.is_floating_point()) return fmt::to_string(node.as_floating_point()->get());
    if (!node.is_string() || node.as_string()->get().empty()) {
      throw Error("{}: expected some text in quotes, or a number", at(node));
    }
    return node.as_string()->get();
  }

  void setting(const toml::table& table, std::string_view key, auto& target, const auto& parse) const {
    if (!table.contains(key)) return;
    const std::string value = text(*table.get(key));
    try {
      target = parse(value);
    } catch (const Error& error) {
      throw Error("{}: {}", at(*table.get(key)), error.what());
    }
  }

  [[nodiscard]] AxisValues read_axes(const toml::table& table) const {
    AxisValues axes;
    for (const auto& [key, node] : table) {
      if (key == "include" || key == "exclude") continue;
      if (elements(node).empty()) throw Error("{}: the list for {} is empty", at(node), key.str());
      for (const toml::node* value : elements(node)) {
        axes[std::string(key.str())].push_back({with_home(text(*value)), at(*value), folder_});
      }
    }
    return axes;
  }

  [[nodiscard]] std::vector<AxisValues> read_entries(const toml::table& block, std::string_view key) const {
    std::vector<AxisValues> entries;
    if (!block.contains(key)) return entries;
    for (const toml::node* node : elements(*block.get(key))) {
      const toml::table& entry = table(*node, fmt::format("each entry of {}", key));
      check_keys(entry, axis_names());
      if (entry.empty()) throw Error("{}: an entry of {} names no axis", at(entry), key);
      entries.push_back(read_axes(entry));
    }
    return entries;
  }

  [[nodiscard]] Block read_block(const toml::table& block) const {
    std::vector<std::string> known = axis_names();
    known.insert(known.end(), {"include", "exclude"});
    check_keys(block, known);
    return {at(block), read_axes(block), read_entries(block, "include"), read_entries(block, "exclude")};
  }

  std::string file_;
  fs::path folder_;
};

}  // namespace

std::optional<double> Config::own_threshold(const Cell& cell) const {
  std::optional<double> found;
  size_t longest = 0;
  for (const auto& [pattern, value] : thresholds) {
    if (pattern.size() <= longest || !matches(pattern, cell)) continue;
    longest = pattern.size();
    found = value;
  }
  return found;
}

std::string_view built_in_text() {
  return
#include "built_in.inc"
      ;
}

Config built_in_config() {
  Config config;
  parse_config(built_in_text(), "the built-in matrix", config);
  return config;
}

void read_config(const fs::path& file, Config& config) {
  std::ifstream in(file, std::ios::binary);
  std::string text(kLargestFile + 1, '\0');
  text.resize(in.read(text.data(), std::ssize(text)).gcount());
  if (text.size() > kLargestFile) {
    throw Error("{} is larger than the limit of 1 MiB for a matrix file", file.string());
  }
  if (!in.eof()) throw Error("cannot read {}: {}", file.string(), std::strerror(errno));
  parse_config(text, file, config);
}

void parse_config(std::string_view text, const fs::path& file, Config& config) {
  const Reader reader(file);
  try {
    reader.read(toml::parse(text), config);
  } catch (const toml::parse_error& error) {
    throw Error("{}: this is not valid TOML in UTF-8: {}", reader.at(error), error.description());
  }
}

// A bare 5 or 0.5 could be a percentage or a fraction.
double parse_threshold(const std::string& text) {
  std::smatch parts;
  if (text.size() < kLongestNumber && std::regex_match(text, parts, std::regex(R"( *(\d*\.?\d+) *% *)"))) {
    if (const double percent = std::stod(parts[1]); percent >= 0.01 && percent <= 1000) return percent / 100;
  }
  throw Error(R"(write the threshold as a percentage from 0.01% to 1000%, such as "5%", not "{}")", text);
}

Seconds parse_duration(const std::string& text) {
  std::smatch parts;
  const std::regex pattern(R"( *(?:(\d*\.?\d+) *h *)?(?:(\d*\.?\d+) *m(?:in)? *)?(?:(\d*\.?\d+) *s *)?)");
  double seconds = 0;
  if (text.size() < kLongestNumber && std::regex_match(text, parts, pattern)) {
    for (size_t i = 1; i <= 3; ++i) seconds = 60 * seconds + (parts[i].matched ? std::stod(parts[i]) : 0);
  }
  if (seconds <= 0 || seconds > 1e8) {
    throw Error(R"(write a duration with its unit, such as "90s", "3m" or "1h30m", not "{}")", text);
  }
  return Seconds(seconds);
}

}  // namespace inferlab::lab
