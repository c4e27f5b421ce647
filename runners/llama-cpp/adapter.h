// All that our worker needs of llama.cpp. The lab compiles adapter.cpp against each side's own llama.h, and
// the worker loads the result.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

namespace inferlab::llama {

// By axis. Those that are left out are filled in with the library's defaults. One that this version lacks
// is refused with std::domain_error.
using Options = std::map<std::string, std::string>;

// A node of the graph that has just been computed.
struct Node {
  std::string op;
  std::string type;    // of its weights, if it has some
  std::string buffer;  // that they lie in, else that it writes to
  int64_t rows, cols, batch;
  double seconds;
};

struct Interface {
  Interface() = default;
  Interface(const Interface&) = delete;
  Interface& operator=(const Interface&) = delete;
  virtual ~Interface() = default;
};

struct Context : Interface {
  // Waits for the result. The last `outputs` tokens get logits.
  virtual void decode(std::span<const int32_t> tokens, size_t position, size_t outputs) = 0;
  virtual const float* logits(size_t token) = 0;
  // Forgets the tokens from this position on. A recurrent model can only forget them all.
  virtual bool rewind(size_t position) = 0;
  virtual int32_t sample(std::span<const float> logits) = 0;

  // If the context was opened as `observed`: while this is set, nodes run one by one and are told to it.
  std::function<void(const Node&)> observer;
};

struct Model : Interface {
  virtual size_t vocabulary() = 0;
  virtual bool has_experts() = 0;
  virtual std::unique_ptr<Context> open(size_t length, bool observed, Options& options) = 0;
};

struct Library : Interface {
  virtual std::string features() = 0;  // "AVX = 1 | AVX2 = 0 | ..."
  virtual bool has_gpu() = 0;
  virtual std::unique_ptr<Model> load(const std::string& path, Options& options) = 0;
};

}  // namespace inferlab::llama

extern "C" inferlab::llama::Library* inferlab_llama_library();
