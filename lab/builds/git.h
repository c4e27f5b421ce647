#pragma once

#include "runners/protocol/process.h"

namespace inferlab::lab {

// A user's repository, which is only ever read: objects and indexes that the lab makes go to its own folder.
class Repository {
 public:
  // The one that `folder` lies in. If there is none, `problem` gets git's reason.
  static std::optional<Repository> find(const std::filesystem::path& folder,
                                        const std::filesystem::path& scratch, std::string& problem);

  [[nodiscard]] const std::filesystem::path& root() const { return root_; }

  [[nodiscard]] std::optional<std::string> find_commit(const std::string& revision) const;
  // Throws with the nearest branch or tag.
  [[nodiscard]] std::string commit(const std::string& revision) const;
  [[nodiscard]] std::optional<std::string> find_tree(const std::string& object) const;
  [[nodiscard]] std::string merge_base(const std::string& a, const std::string& b) const;
  // Newest first.
  [[nodiscard]] std::vector<std::string> first_parents(const std::string& commit, size_t most) const;

  // The tree of the working files: tracked ones, and new ones that are not ignored, models or stores.
  [[nodiscard]] std::string snapshot() const;
  // Writes a tree's files, and those of its submodules, into a folder.
  void export_tree(const std::string& tree, const std::filesystem::path& folder) const;

 private:
  Repository(std::filesystem::path root, std::filesystem::path scratch);

  [[nodiscard]] Finished attempt(std::vector<std::string> arguments,
                                 const std::filesystem::path& index = {}) const;
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  std::string git(const std::vector<std::string>& arguments, const std::filesystem::path& index = {}) const;
  [[nodiscard]] std::optional<std::string> verify(const std::string& name) const;
  [[nodiscard]] bool shallow() const;
  [[nodiscard]] std::map<std::string, std::string> submodules(
      const std::string& tree) const;  // commits by path

  std::filesystem::path root_;
  std::filesystem::path scratch_;
  std::filesystem::path objects_;
};

}  // namespace inferlab::lab
