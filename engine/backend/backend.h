// What the forward pass asks of a device. Buffers are opaque, and operations are enqueued: they run in order,
// and have finished only after synchronize() or read().
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/token.h"
#include "kernels/dispatch/route.h"

namespace inferlab::engine {

// Memory that belongs to one back end, and that must not outlive it.
struct Resource {
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;
};
struct Buffer : Resource {};   // f32 values
struct Weights : Resource {};  // a matrix
struct KvCache : Resource {};  // of one layer

// Consecutive rows of a buffer.
struct View {
  Buffer* buffer;
  size_t rows;
  size_t width;
  size_t first_row = 0;

  [[nodiscard]] View slice(size_t first, size_t count) const {
    return {buffer, count, width, first_row + first};
  }
  [[nodiscard]] View last(size_t count) const { return slice(rows - count, count); }
};

struct Product {
  Weights* weights;
  View out;
  bool accumulate = false;
};

// One operation as it ran, while a profile is being taken.
struct OpRecord {
  kernels::Op op;
  std::string_view type;
  kernels::Shape shape;
  std::string kernel;
  std::string reason;
  double seconds;
  double wait_seconds = 0;    // of those: what the mean thread spent waiting for the others
  double decode_seconds = 0;  // what it takes to read and decode its weights, and do nothing else
};

// The most that a device does in a second.
struct Limits {
  double float_rate;  // f32 operations
  double int_rate;    // int8 operations
  double read_rate;   // bytes
};

class Backend {
 public:
  enum class Use : uint8_t { multiply, look_up };

  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual std::unique_ptr<Buffer> allocate(size_t values) = 0;
  virtual std::unique_ptr<KvCache> allocate_cache(const kernels::AttentionShape& shape) = 0;
  // The matrix's data must outlive the result.
  virtual std::unique_ptr<Weights> upload(const kernels::Matrix& matrix, Use use) = 0;
  virtual void write(View to, std::span<const float> values) = 0;
  virtual void read(View from, std::span<float> values) = 0;

  virtual void embed(Weights& table, std::span<const Token> tokens, View out) = 0;
  virtual void rms_norm(View x, Buffer& gain, float epsilon, View out) = 0;
  // Several products of one input.
  virtual void matmul(View x, std::initializer_list<Product> products) = 0;
  // out = silu(gate x) * (up x)
  virtual void gated_matmul(View x, Weights& gate, Weights& up, View out) = 0;
  virtual void rope(View x, View turns) = 0;
  virtual void softmax(View x) = 0;
  virtual void store(KvCache& cache, View keys, View values, size_t position) = 0;
  virtual void attention(KvCache& cache, View queries, size_t position, View out) = 0;

  virtual void synchronize() = 0;
  // Returns once the device is awake and idle, so that a clock started next sees no wake-up.
  virtual void wake() = 0;

  // Records each operation in between. The weights that they used must still exist at the end.
  virtual void begin_profile() = 0;
  virtual std::vector<OpRecord> end_profile() = 0;
  // Reading is measured over `footprint` bytes, which decides the cache that they come from.
  virtual std::optional<Limits> measure_limits(size_t footprint) = 0;
  // What the options resolved to: "isa", "threads" and the like.
  [[nodiscard]] virtual std::map<std::string, std::string> settings() const = 0;

  std::unique_ptr<Buffer> buffer_of(std::span<const float> values) {
    std::unique_ptr<Buffer> buffer = allocate(values.size());
    write({buffer.get(), 1, values.size()}, values);
    return buffer;
  }
};

struct BackendOptions {
  std::optional<kernels::Isa> isa_cap;
  size_t threads = 0;  // 0: the default
};

struct BackendInfo {
  std::string_view name;
  std::unique_ptr<Backend> (*make)(const BackendOptions&);  // null when this build does not have it
};

// Names of back ends that are not built are known too, so that one matrix can serve many builds.
std::span<const BackendInfo> backends();
const BackendInfo& find_backend(std::string_view name);
std::unique_ptr<Backend> make_backend(std::string_view name, const BackendOptions& options);

}  // namespace inferlab::engine
