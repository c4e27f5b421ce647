// What the user names on the command line, before anything is built.
#pragma once

#include "lab/builds/git.h"
#include "results-schema/store.h"

namespace inferlab::lab {

constexpr std::string_view kWorktree = "WORKTREE";

// Exactly one of commit, path, command and run is set.
struct Side {
  std::string label;     // for reports: "master 4f2a91c"
  std::string argument;  // names the same thing again, even after a branch has moved; empty if nothing can
  std::string commit;
  std::string dirty_tree;
  std::string variant;
  std::filesystem::path path;
  std::string run;
  std::string command = {};
  std::string runner = {};  // empty: this project's workers

  // Whether a stored build, from any host, was made from this source.
  [[nodiscard]] bool is_source_of(const Build& build) const {
    return !commit.empty() && build.commit == commit && build.dirty_tree == dirty_tree &&
           build.variant == variant;
  }
  auto operator<=>(const Side&) const = default;
};

struct SideResolver {
  const Repository* repository;  // null outside one
  std::string no_repository;     // git's reason for that
  const Store* store;            // null if there is none yet
  std::vector<std::string> variants;
  std::string variant;                      // for a side that does not end in #VARIANT
  std::array<std::string, 2> runners = {};  // of the base and the head, where they were named

  // A revision, WORKTREE, a built program or folder, the start of a stored run's id, or a command line.
  [[nodiscard]] Side side(const std::string& argument, bool is_head = true) const;

  // Base and head from "A B" (exactly these), "A..B" (the merge base, and B) or "A" (A..WORKTREE).
  [[nodiscard]] std::pair<Side, Side> sides(const std::vector<std::string>& arguments) const;
};

Side side_of(const Build& build);

// Whether a program is one of ours, or a folder has our workers.
bool holds_own_workers(const std::filesystem::path& path);

}  // namespace inferlab::lab
