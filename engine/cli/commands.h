// lab-engine's commands, apart from the parsing of their flags.
#pragma once

#include <optional>
#include <string>

#include "engine/text/sampler.h"

namespace inferlab::engine::cli {

struct TextOptions {
  std::string model;
  std::string prompt;
  std::string prompt_file;
  bool no_escape = false;
  bool decode = false;  // tokenize: the text is a list of ids
};

struct DeviceOptions {
  size_t threads = 0;
  size_t batch = 512;
  std::string isa = "auto";
  std::string backend = "cpu";
  std::string route = "auto";
  std::string activations = "auto";
  std::string key_type = "f16";
  std::string value_type = "f16";
};

struct GenerateOptions {
  TextOptions text;
  DeviceOptions device;
  SamplerOptions sampler;
  int64_t tokens = -1;  // -1: until the text ends or the context is full
  size_t context = 0;   // 0: as much as is needed
  size_t sequences = 1;
  std::string logits_file;
  bool ignore_eos = false;
  bool hide_prompt = false;
};

struct EvaluateOptions {
  std::string model;
  std::string file;
  DeviceOptions device;
  std::optional<size_t> context;  // 0: the model's own
  size_t chunks = SIZE_MAX;
  bool json = false;

  // perplexity
  bool divergence = false;
  std::string base_file;
  std::string reference;
  bool hellaswag = false;
  size_t tasks = 400;
  bool print_tokens = false;

  // imatrix
  std::string output = "imatrix.gguf";
};

struct WriteOptions {
  std::string input;  // a path for convert, a shape for synth
  std::string output;
  std::string cache;
  std::string type = "q4_k_m";
  std::string importance;
  uint64_t seed = 1;
  size_t threads = 0;
};

void generate(const GenerateOptions& options);
void tokenize(const TextOptions& options);
void perplexity(const EvaluateOptions& options);
void hellaswag(const EvaluateOptions& options);
void imatrix(const EvaluateOptions& options);
void convert(const WriteOptions& options);
void synth(const WriteOptions& options);
void info(const std::string& model);
void list();

}  // namespace inferlab::engine::cli
