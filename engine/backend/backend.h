// What the forward pass asks of a device. Buffers are opaque, and operations are enqueued: they run in order,
// and have finished only after synchronize() or read().
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/token.h"
#include "kernels/dispatch/route.h"

namespace inferlab::kernels::device {
struct Description;
}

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
  // Each row cut into rows of a width that divides it.
  [[nodiscard]] View cut(size_t narrow) const {
    return {buffer, rows * (width / narrow), narrow, first_row * (width / narrow)};
  }
};

// out = weights x + bias
struct Product {
  Weights* weights;
  View out;
  bool accumulate = false;  // adds to what `out` holds
  Buffer* bias = nullptr;
  // Where x is rounded to int8, what that loses is multiplied too. For an input with a few values far larger
  // than the rest.
  bool fine = false;
};

// The first half of a feed-forward network: curve(gate x) * (up x) or, with no gate, curve(up x + bias).
struct Expansion {
  Weights* gate;
  Weights* up;
  kernels::Curve curve = kernels::Curve::silu;  // or gelu, in its tanh form
  Buffer* bias = nullptr;
};

// Each of the weights has a part per expert. A token goes to the `used` experts with the highest scores, and
// their results are weighed by the softmax of its scores.
struct Experts {
  Expansion expansion;
  Weights* down;
  size_t used;
  bool normalise;  // the softmax is over the chosen experts alone
};

// An RMS norm or, with a bias, a layer norm.
struct Norm {
  Buffer* gain;
  Buffer* bias;
  float epsilon;
};

// What RoPE turns the pairs of a head by.
struct Angles {
  Buffer* frequencies;  // radians per position, for each pair
  float magnitude;
  kernels::Pairing pairing;
};

// Sees the rows that a part of an uploaded matrix is about to be multiplied with, on the calling thread.
using Observer = std::function<void(const kernels::Matrix& weights, size_t part, const kernels::Rows& x)>;

// One operation as it ran, while a profile is being taken.
struct OpRecord {
  std::string_view op;
  std::string_view type;
  kernels::Shape shape;
  std::string kernel;
  std::string reason;
  double seconds;
  double wait_seconds = 0;    // of those: what the mean thread spent waiting for the others
  double decode_seconds = 0;  // what it takes to read and decode its weights, and do nothing else
  size_t copied_bytes = 0;    // between the host and a device
};

inline OpRecord record_of(const kernels::Route& route, const kernels::Shape& shape, double seconds = 0,
                          double wait_seconds = 0) {
  return {name(route.kernel->op()),
          route.kernel->type,
          shape,
          name(*route.kernel),
          explain(route),
          seconds,
          wait_seconds};
}

// The most that a device does in a second.
struct Limits {
  double float_rate;  // f32 operations
  double bf16_rate;
  double int_rate;   // int8 operations
  double read_rate;  // bytes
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
  // The matrix's data must outlive the result. Its rows are `parts` matrices of one size, one per expert.
  virtual std::unique_ptr<Weights> upload(const kernels::Matrix& matrix, Use use, size_t parts) = 0;
  virtual void write(View to, std::span<const float> values) = 0;
  // Valid until the next operation. A CPU back end copies nothing.
  virtual std::span<const float> read(View from) = 0;

  // out = scale * the table's rows
  virtual void embed(Weights& table, std::span<const Token> tokens, float scale, View out) = 0;
  // Rows `sources` of x, in that order. The views do not overlap.
  virtual void gather(View x, std::span<const size_t> sources, View out) = 0;
  // out += x. With gates, one to a row: out += sigmoid(gate) * x.
  virtual void add(View x, std::optional<View> gates, View out) = 0;
  virtual void norm(View x, const Norm& norm, View out) = 0;  // `out` may be x
  // Several products of one input.
  virtual void matmul(View x, std::initializer_list<Product> products) = 0;
  virtual void expand(View x, const Expansion& expansion, View out) = 0;
  // Adds to `out`. `scores` has a column per expert.
  virtual void mix_experts(View x, View scores, const Experts& experts, View out) = 0;
  // A row for each position from this one on, with a cosine and a sine, times the magnitude, in each pair's
  // places.
  virtual void turns(const Angles& angles, size_t position, View out) = 0;
  virtual void rope(View x, View turns, kernels::Pairing pairing) = 0;
  virtual void softmax(View x) = 0;
  // x = cap * tanh(x / cap)
  virtual void soft_cap(View x, float cap) = 0;
  // Of one token in each row of logits. Synchronises.
  virtual void log_probabilities(View logits, std::span<const Token> tokens, std::span<float> out) = 0;
  virtual void store(KvCache& cache, View keys, View values, size_t position) = 0;
  virtual void attention(KvCache& cache, View queries, size_t position, View out) = 0;

  virtual void synchronize() = 0;
  // Returns once the device is awake and idle, so that a clock started next sees no wake-up.
  virtual void wake() = 0;
  // By the device's own clock, until it has finished.
  virtual double seconds_for(const std::function<void()>& work) = 0;

  virtual void observe(Observer observer) = 0;  // an empty one stops it

  // Records each operation in between. The weights that they used must still exist at the end.
  virtual void begin_profile() = 0;
  virtual std::vector<OpRecord> end_profile() = 0;
  // Reading is measured over `footprint` bytes, which decides the cache that they come from.
  virtual std::optional<Limits> measure_limits(size_t footprint) = 0;
  // Null where the host's own threads do the work, in its memory.
  [[nodiscard]] virtual const kernels::device::Description* device() const { return nullptr; }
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
  // What the inputs of products are rounded to. None: what suits each format on this ISA.
  std::optional<kernels::Activations> activations{};
  std::string_view kv_type = "f16";  // one of kernels::kKvTypes
  std::string_view route{};  // one of kernels::device::kRoutes, for all products. Empty: as dispatch chooses.
};

struct BackendInfo {
  std::string_view name;
  std::function<std::unique_ptr<Backend>(const BackendOptions&)>
      make;  // null when this build does not have it
  bool is_device = false;
};

// Names of back ends that are not built are known too, so that one matrix can serve many builds.
std::span<const BackendInfo> backends();
const BackendInfo& find_backend(std::string_view name);
std::unique_ptr<Backend> make_backend(std::string_view name, const BackendOptions& options);

}  // namespace inferlab::engine
