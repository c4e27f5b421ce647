// lab init: a lab.toml and a pipeline that gates pull requests, from the templates in ci/templates.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <regex>
#include <sstream>

#include "lab/builds/git.h"
#include "lab/cli/options.h"
#include "lab/matrix/config.h"
#include "results-schema/error.h"
#include "runners/choices.h"

namespace inferlab::lab {
namespace {

namespace fs = std::filesystem;

// In the order of the build's list.
constexpr auto kTemplates = std::to_array<std::string_view>({
#include "templates.inc"
});

struct Installed {
  std::string_view system;  // empty: all
  std::string_view path;
};

constexpr std::array<Installed, kTemplates.size()> kInstalled{
    {{"github", ".github/workflows/lab-gate.yml"},
     {"github", ".github/workflows/lab-comment.yml"},
     {"gitlab", ".lab-gate.gitlab-ci.yml"},
     {"", ".ci/lab-ci"}}};

// JSON is valid YAML, so any text stays one value.
std::string fill(std::string_view text, const std::map<std::string, nlohmann::json>& values) {
  for (const auto& [name, value] : values) {
    const size_t at = text.find(name);
    if (at == std::string_view::npos) continue;
    return fill(text.substr(0, at), values) + value.dump() + fill(text.substr(at + name.size()), values);
  }
  return std::string(text);
}

void write(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  if (!(std::ofstream(path, std::ios::binary) << text << std::flush)) {
    throw Error("cannot write {}: {}", path.string(), std::strerror(errno));
  }
  if (text.starts_with("#!")) {
    fs::permissions(path, fs::perms::owner_exec | fs::perms::group_exec | fs::perms::others_exec,
                    fs::perm_options::add);
  }
}

}  // namespace

int init_command(const Options& options) {
  std::string problem;
  const std::optional<Repository> repository = Repository::find(fs::current_path(), {}, problem);
  if (!repository) throw Error("run `lab init` in the repository that is to be gated: {}", problem);
  const fs::path& root = repository->root();
  const std::string system = !options.ci.empty()                   ? lower_case(options.ci)
                             : fs::exists(root / ".gitlab-ci.yml") ? "gitlab"
                                                                   : "github";
  check_choice("CI system", system, std::vector<std::string>{"github", "gitlab"});
  for (const std::string& label : options.labels) {
    // A label also names a host, an artifact and a cache entry.
    if (label.size() > 100 || !std::regex_match(label, std::regex(R"(\w[\w.-]*)"))) {
      throw Error(R"(the label "{}" should be up to 100 letters, digits, dots, dashes and underscores)",
                  label);
    }
    if (std::ranges::count(options.labels, label) > 1) throw Error("the label {} is given twice", label);
  }

  std::map<fs::path, std::string> files;
  if (!fs::exists(root / "lab.toml")) files["lab.toml"] = built_in_text();
  for (size_t i = 0; i < kTemplates.size(); ++i) {
    const auto& [owner, path] = kInstalled.at(i);
    if (!owner.empty() && owner != system) continue;
    const std::string text =
        fill(kTemplates.at(i), {{"@LABELS@", options.labels}, {"@SETUP@", options.setup}});
    const bool exists = fs::exists(root / path);
    if (exists && (std::ostringstream() << std::ifstream(root / path).rdbuf()).view() == text) continue;
    if (exists && !options.force) {
      throw Error("{} exists and differs; --force replaces it. Nothing was written", path);
    }
    files[path] = text;
  }
  for (const auto& [path, text] : files) {
    write(root / path, text);
    fmt::print("wrote {}\n", path.string());
  }
  fmt::print(
      "{}\n",
      files.empty() ? "everything is up to date"
      : system == "github"
          ? "Commit them to the main branch, and make the verdict job a required check."
          : "Add `include: .lab-gate.gitlab-ci.yml` to .gitlab-ci.yml, and commit them to the main branch.");
  return 0;
}

}  // namespace inferlab::lab
