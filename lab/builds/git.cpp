#include "lab/builds/git.h"

#include <sstream>

#include "results-schema/error.h"
#include "runners/choices.h"
#include "runners/hash.h"
#include "runners/temporary.h"

namespace inferlab::lab {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream in(text);
  for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
  return parts;
}

std::string ask(const fs::path& folder, std::vector<std::string> question) {
  question.insert(question.begin(), {"git", "rev-parse", "--path-format=absolute"});
  const Finished answer = run_to_end({question, {}, folder});
  if (!answer.ok) throw Error("{}", tail(answer.err, 6));
  return tail(answer.out, 1);
}

}  // namespace

Repository::Repository(fs::path root, fs::path scratch)
    : root_(std::move(root)), scratch_(std::move(scratch)), objects_(ask(root_, {"--git-path", "objects"})) {}

std::optional<Repository> Repository::find(const fs::path& folder, const fs::path& scratch,
                                           std::string& problem) {
  try {
    return Repository(ask(folder, {"--show-toplevel"}), scratch);
  } catch (const Error& error) {
    problem = error.what();
    return std::nullopt;
  }
}

Finished Repository::attempt(std::vector<std::string> arguments, const fs::path& index) const {
  // Each repository has its own objects here: one could otherwise lean on an object that only another has.
  const fs::path own_objects = scratch_ / "objects" / hash_of({objects_.string()});
  fs::create_directories(own_objects);
  Settings environment{{"GIT_OBJECT_DIRECTORY", own_objects},
                       {"GIT_ALTERNATE_OBJECT_DIRECTORIES", fmt::format("\"{}\"", objects_.string())}};
  if (!index.empty()) environment["GIT_INDEX_FILE"] = index;
  // The user's hooks, file monitor and index settings are meant for the user's own index.
  arguments.insert(arguments.begin(), {"git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false",
                                       "-c", "core.splitIndex=false"});
  return run_to_end({std::move(arguments), std::move(environment), root_});
}

std::string Repository::git(const std::vector<std::string>& arguments, const fs::path& index) const {
  Finished result = attempt(arguments, index);
  if (!result.ok) {
    throw Error("git {} ended with {}: {}", arguments.front(), result.ending, tail(result.err, 6));
  }
  if (result.out.ends_with('\n')) result.out.pop_back();
  return result.out;
}

std::optional<std::string> Repository::verify(const std::string& name) const {
  const Finished result = attempt({"rev-parse", "--quiet", "--verify", "--end-of-options", name});
  return result.ok && !result.out.starts_with('^') ? std::optional(tail(result.out, 1)) : std::nullopt;
}

bool Repository::shallow() const { return git({"rev-parse", "--is-shallow-repository"}) == "true"; }

std::optional<std::string> Repository::find_commit(const std::string& revision) const {
  return verify(revision + "^{commit}");
}
std::optional<std::string> Repository::find_tree(const std::string& object) const {
  return verify(object + "^{tree}");
}

std::string Repository::commit(const std::string& revision) const {
  if (const std::optional<std::string> found = find_commit(revision)) return *found;
  const std::vector<std::string> refs = split(
      git({"for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes", "refs/tags"}), '\n');
  throw Error("{}{}", unknown_name("revision", revision, refs),
              shallow() ? ". This clone is shallow and may lack it: run `git fetch --unshallow`" : "");
}

std::string Repository::merge_base(const std::string& a, const std::string& b) const {
  const Finished result = attempt({"merge-base", commit(a), commit(b)});
  if (result.ok) return tail(result.out, 1);
  throw Error("{} and {} have no merge base{}", a, b,
              shallow()
                  ? " in this shallow clone. Run `git fetch --unshallow`, or check out with fetch-depth: 0"
                  : ". To compare exactly these two, give them as two arguments");
}

std::vector<std::string> Repository::first_parents(const std::string& commit, size_t most) const {
  return split(git({"rev-list", "--first-parent", fmt::format("--max-count={}", most), commit}), '\n');
}

std::string Repository::snapshot() const {
  fs::create_directories(scratch_);
  const Temporary index(scratch_);
  if (const fs::path theirs = ask(root_, {"--git-path", "index"}); fs::exists(theirs)) {
    fs::copy_file(theirs, index.path);
    // git compares the index's time with the files' to spot edits made in the same instant as it was written.
    fs::last_write_time(index.path, fs::last_write_time(theirs));
  }
  git({"add", "--update"}, index.path);
  // A submodule with changes of its own is recorded by their tree, in the place of its commit.
  for (const auto& [path, commit] : submodules(git({"write-tree"}, index.path))) {
    const Repository inner(root_ / path, scratch_);
    if (const std::string tree = inner.snapshot(); tree != inner.find_tree(commit)) {
      git({"update-index", "--cacheinfo", "160000", tree, path}, index.path);
    }
  }
  const auto untracked = [&](std::vector<std::string> patterns) {
    patterns.insert(patterns.begin(), {"ls-files", "-z", "--others", "--exclude-standard", "--"});
    if (const fs::path cache = fs::relative(scratch_.parent_path(), root_);
        !cache.empty() && *cache.begin() != "..") {
      patterns.push_back(":(exclude,literal)" + cache.string());
    }
    std::vector<std::string> files = split(git(patterns, index.path), '\0');
    std::erase_if(files, [](const std::string& file) { return file.ends_with('/'); });  // other repositories
    return files;
  };
  // A saved report or a log does not make a checkout dirty. New source does, as a build may pick it up by
  // pattern.
  if (std::string tracked = git({"write-tree"}, index.path);
      tracked == find_tree("HEAD") &&
      untracked({"*.[ch]", "*.[ch]pp", "*.cc", "*.cu", "*.cl", "*.cmake", "*CMakeLists.txt"}).empty()) {
    return tracked;
  }
  const std::vector<std::string> files =
      untracked({":!*.gguf", ":!*.safetensors", ":!*.db", ":!*.db-wal", ":!*.db-shm"});
  constexpr size_t kAtOnce = 256;  // within the limit on a command's length
  for (size_t first = 0; first < files.size(); first += kAtOnce) {
    std::vector<std::string> add{"update-index", "--add", "--"};
    for (size_t i = first; i < std::min(files.size(), first + kAtOnce); ++i) add.push_back(files[i]);
    git(add, index.path);
  }
  return git({"write-tree"}, index.path);
}

// One that the user has not checked out is left out, and so stays empty in an export too.
std::map<std::string, std::string> Repository::submodules(const std::string& tree) const {
  constexpr std::string_view kSubmodule = "160000 commit ";
  std::map<std::string, std::string> found;
  for (const std::string& entry : split(git({"ls-tree", "-r", "-z", tree}), '\0')) {
    const size_t tab = entry.find('\t');
    const std::string path = entry.substr(tab + 1);
    if (entry.starts_with(kSubmodule) && fs::exists(root_ / path / ".git")) {
      found[path] = entry.substr(kSubmodule.size(), tab - kSubmodule.size());
    }
  }
  return found;
}

void Repository::export_tree(const std::string& tree, const fs::path& folder) const {
  fs::create_directories(folder);
  const Temporary index(scratch_);
  git({"read-tree", "--no-sparse-checkout", tree}, index.path);
  git({"checkout-index", "--all", "--force", "--prefix=" + (folder / "").string()}, index.path);
  for (const auto& [path, commit] : submodules(tree)) {
    Repository(root_ / path, scratch_).export_tree(commit, folder / path);
  }
}

}  // namespace inferlab::lab
