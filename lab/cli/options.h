#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace inferlab::lab {

// The command line, as typed.
struct Options {
  std::string command;  // whole, for the record
  std::string db;
  std::string format = "term";
  std::string matrix_file;
  bool matrix = false;
  std::map<std::string, std::string> texts;              // by long flag, without the dashes
  std::map<std::string, std::vector<std::string>> axes;  // by long flag, without the dashes
  std::vector<std::string> only;
  std::vector<std::string> thresholds;  // "5%", or "PATTERN=5%"
  std::vector<std::string> figures;
  std::string budget;
  std::string timeout;
  std::string variant = "default";
  bool dry_run = false;
  bool quiet = false;
  bool verbose = false;

  // lab run and lab calibrate
  std::string build;
  std::string baseline;
  bool no_quality = false;
  size_t rounds = 4;
  size_t trials = 5;
  std::vector<std::string> planted{"0", "1%", "2%", "5%", "10%"};

  // lab compare and lab gate
  std::vector<std::string> sides;
  std::vector<std::string> waivers;
  bool stored = false;
  bool fresh = false;

  // lab import and lab export
  std::vector<std::string> files;
  std::string host;
  std::string commit;

  // lab init
  std::string ci;
  std::vector<std::string> labels{"self-hosted"};
  std::string setup = "true";
  bool force = false;
};

// Each returns the exit code.
int host_command(const Options& options);
int init_command(const Options& options);
int calibrate_command(const Options& options);
int run_command(const Options& options);
int import_command(const Options& options);
int export_command(const Options& options);
int compare_command(const Options& options, bool gate);

}  // namespace inferlab::lab
