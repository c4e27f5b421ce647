#include "lab/builds/git.h"

#include <unistd.h>

#include <sstream>

#include "lab/hash.h"
#include "results-schema/error.h"
#include "runners/choices.h"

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

// An index of the lab's own, for the length of one operation.
struct Index {
  explicit Index(const fs::path& scratch) : path(scratch / fmt::format("index-{}", getpid())) {
    fs::remove(path);
  }
  Index(const Index&) = delete;
  Index& operator=(const Index&) = delete;
  ~Index() { unlink(path.c_str()); }

  fs::path path;
};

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
  if (!result.ok)
    throw Error("git {} ended with {}: {}", arguments.front(), result.ending, tail(result.err, 6));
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
  const Index index(scratch_);
  if (const fs::path theirs = ask(root_, {"--git-path", "index"}); fs::exists(theirs)) {
    fs::copy_file(theirs, index.path);
    // git compares the index's time with the files' to spot edits made in the same instant as it was written.
    fs::last_write_time(index.path, fs::last_write_time(theirs));
  }
  git({"add", "--update"}, index.path);
  git({"add", "--all", "--", ".", ":!*.gguf", ":!*.safetensors", ":!*.db", ":!*.db-wal", ":!*.db-shm"},
      index.path);
  return git({"write-tree"}, index.path);
}

void Repository::export_tree(const std::string& tree, const fs::path& folder) const {
  fs::create_directories(folder);
  {
    const Index index(scratch_);
    git({"read-tree", "--no-sparse-checkout", tree}, index.path);
    git({"checkout-index", "--all", "--force", "--prefix=" + (folder / "").string()}, index.path);
  }
  constexpr std::string_view kSubmodule = "160000 commit ";
  for (const std::string& entry : split(git({"ls-tree", "-r", "-z", tree}), '\0')) {
    const size_t tab = entry.find('\t');
    const std::string path = entry.substr(tab + 1);
    // A submodule that the user has not checked out stays empty here too.
    if (!entry.starts_with(kSubmodule) || !fs::exists(root_ / path / ".git")) continue;
    Repository(root_ / path, scratch_)
        .export_tree(entry.substr(kSubmodule.size(), tab - kSubmodule.size()), folder / path);
  }
}

}  // namespace inferlab::lab
