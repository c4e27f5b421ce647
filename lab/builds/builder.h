#pragma once

#include <functional>

#include "lab/builds/outside.h"
#include "lab/builds/relink.h"
#include "lab/builds/side.h"
#include "results-schema/error.h"
#include "runners/runner.h"

namespace inferlab::lab {

// A build that can be started on this host.
struct Runnable {
  Build build;
  std::map<std::string, Command> workers;                  // by runner
  std::map<std::string, std::vector<std::string>> offers;  // by axis

  std::vector<std::string> unused_isas;
  std::map<std::string, Relinker> relinkers;  // by runner: for every worker, or for none
  std::optional<OutsideBuild> outside;        // in place of the workers
  std::vector<Host::Device> devices = {};
  bool whole_passes = false;  // against another engine that cannot run less at a time

  // Throws WorkerFailure if the build has no worker for the cell's runner. A seed of 0 starts it as it was
  // built.
  [[nodiscard]] std::unique_ptr<Worker> start(const Cell& cell, uint32_t link_seed, Seconds timeout);
};

struct BuildFailure : Error {
  using Error::Error;
};

// Builds revisions away from the user's checkout, and keeps the results by the content of their source.
struct Builder {
  std::filesystem::path cache;
  const Repository* repository;
  std::map<std::string, std::string> variants;
  Seconds timeout;
  std::function<void(const std::string&)> announce;
  std::filesystem::path programs;  // where the lab is installed
  std::vector<std::string> figures;

  [[nodiscard]] bool can_build(const Side& side) const;
  // Throws BuildFailure, with the part of the log that shows why. An outside subject is built in the variants
  // that the cells ask for.
  [[nodiscard]] Runnable build(const Side& side, std::span<const Cell> cells) const;
};

}  // namespace inferlab::lab
