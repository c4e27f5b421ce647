// What several commands need: a back end, texts, a tokenizer, and care for output files.
#pragma once

#include <chrono>

#include "engine/cli/commands.h"
#include "engine/model/model.h"
#include "engine/text/tokenizer.h"

namespace inferlab::engine::cli {

std::vector<std::string> activation_choices();
std::vector<std::string> route_choices();
std::unique_ptr<Backend> open_backend(const DeviceOptions& options);
// "avx2, 2 threads", or a device and its driver
std::string describe(const Backend& backend);

Tokenizer load_tokenizer(const Gguf& gguf);

// The bytes, less any byte-order mark. May be a pipe.
std::string read_text(const std::string& path);
// The same as valid UTF-8, with "\n" between its lines and none after the last.
std::string read_prose(const std::string& path);

// Throws if the output is one of the inputs, or is not in a folder.
void check_output(const std::string& output, std::initializer_list<std::string> inputs);
// For one file at a time.
void remove_when_interrupted(const std::filesystem::path& file);

class Stopwatch {
 public:
  double lap();  // seconds since the last one

 private:
  std::chrono::steady_clock::time_point since_ = std::chrono::steady_clock::now();
};

}  // namespace inferlab::engine::cli
