// lab-worker-kernels: one operation at a time, through the same back end and dispatch as the engine.
#include <fmt/format.h>

#include <cmath>

#include "engine/files/gguf.h"
#include "kernels/formats/random.h"
#include "runners/worker/on_backend.h"

namespace inferlab::worker {
namespace {

using engine::Backend;
using engine::View;

// A slice repeats the call until it amounts to about a millisecond of vector code. The count follows from
// the sizes alone, so that both sides of a comparison do the same work.
class KernelJob final : public Job {
 public:
  KernelJob(Backend& backend, const Request& request) : backend_(&backend), batch_(request.test.tokens) {
    const KernelName kernel = KernelName::parse(request.subject).value_or(KernelName{});
    const auto is = [&](std::string_view op, size_t sizes) {
      return kernel.op == op && kernel.sizes.size() == sizes;
    };
    const std::vector<size_t>& n = kernel.sizes;
    if (is("matmul", 2)) {
      matmul(request, n[1]);
    } else if (is("attention", 3)) {
      attention({n[0], n[1], n[2], request.test.depth + batch_}, request.kv_type);
    } else if (is("rope", 2)) {
      rope(n[0], n[1]);
    } else if (is("rms_norm", 1)) {
      rms_norm(n[0]);
    } else if (is("softmax", 1)) {
      softmax(n[0]);
    } else {
      throw Unsupported("this build does not know the kernel " + request.subject);
    }
    repeats_ = static_cast<size_t>(std::ceil(2e8 / (flops + 6 * bytes)));
    footprint = bytes;
    for (double* amount : {&flops, &int_flops, &bf16_flops, &bytes}) *amount *= static_cast<double>(repeats_);
    work = (flops > 0 ? flops : bytes) / 1e9;
    unit = flops > 0 ? "GFLOPS" : "GB/s";
  }

  void warm_up() override { call_(); }

  Output output() override {
    call_();
    const std::span<const float> values = backend_->read(out_);
    return {{values.begin(), values.end()}};
  }

  // The other arm has just had the caches, which would otherwise slow the first of the repeats.
  void before_slice(size_t /*index*/) override {
    if (repeats_ > 1) call_();
  }

  void slice(size_t /*index*/) override {
    for (size_t i = 0; i < repeats_; ++i) call_();
  }

 private:
  View keep(const std::vector<float>& values, size_t width) {
    return {buffers_.emplace_back(backend_->buffer_of(values)).get(), values.size() / width, width};
  }
  View random_rows(size_t rows, size_t width) { return keep(random_.normals(rows * width), width); }
  // For an operation that reads a batch of rows and writes as many.
  void rowwise(size_t width) {
    bytes = 2.0 * sizeof(float) * static_cast<double>(batch_ * width);
    out_ = random_rows(batch_, width);
  }

  void matmul(const Request& request, size_t cols) {
    const kernels::Format* format = kernels::find_format(request.type);
    if (format == nullptr) throw Unsupported("this build does not know the type " + request.type);
    if (cols % format->block_values != 0) {
      throw Unsupported(
          fmt::format("{} needs rows that are a multiple of {} long", format->name, format->block_values));
    }
    const kernels::Matrix& matrix = file_.emplace(engine::read_gguf(request.input)).tensors.at("weights");
    weights_ = backend_->upload(matrix, Backend::Use::multiply, 1);
    out_ = random_rows(batch_, matrix.rows);
    call_ = [this, x = random_rows(batch_, matrix.cols)] { backend_->matmul(x, {{weights_.get(), out_}}); };
    flops = 2.0 * static_cast<double>(matrix.rows * matrix.cols * batch_);
    int_flops = multiplies_integers(*format, request.activations) ? flops : 0;
    bf16_flops = multiplies_bf16(*format, request.activations) ? flops : 0;
    bytes = static_cast<double>(matrix.bytes());
  }

  void attention(const kernels::AttentionShape& shape, std::string_view kv_type) {
    const size_t width = shape.heads * shape.head_size;
    const size_t kv_width = shape.kv_heads * shape.head_size;
    const size_t depth = shape.capacity - batch_;
    cache_ = backend_->allocate_cache(shape);
    const View keys = random_rows(shape.capacity, kv_width);
    backend_->store(*cache_, keys, random_rows(shape.capacity, kv_width), 0);
    out_ = random_rows(batch_, width);
    call_ = [this, depth, queries = random_rows(batch_, width)] {
      backend_->attention(*cache_, queries, depth, out_);
    };
    flops = 2.0 * static_cast<double>(batch_ * width * (depth + shape.capacity + 1));
    bytes = 2.0 * static_cast<double>(kernels::find_format(kv_type)->bytes(shape.capacity * kv_width));
  }

  void rope(size_t heads, size_t head_size) {
    std::vector<float> turns = random_.normals(batch_ * head_size);
    for (size_t i = 0; i + 1 < turns.size(); i += 2) {
      turns[i + 1] = std::sin(turns[i]);
      turns[i] = std::cos(turns[i]);
    }
    rowwise(heads * head_size);
    call_ = [this, by = keep(turns, head_size)] { backend_->rope(out_, by, kernels::Pairing::neighbours); };
  }

  void rms_norm(size_t width) {
    rowwise(width);
    const View gain = random_rows(1, width);
    call_ = [this, gain, x = random_rows(batch_, width)] {
      backend_->norm(x, {gain.buffer, nullptr, 1e-5F}, out_);
    };
  }

  void softmax(size_t width) {
    rowwise(width);
    call_ = [this] { backend_->softmax(out_); };
  }

  Backend* backend_;
  size_t batch_;
  size_t repeats_ = 1;
  kernels::Random random_{1};
  std::optional<engine::Gguf> file_;
  std::unique_ptr<engine::Weights> weights_;
  std::unique_ptr<engine::KvCache> cache_;
  std::vector<std::unique_ptr<engine::Buffer>> buffers_;
  View out_{};
  std::function<void()> call_;
};

JobMaker attach(Backend& backend) {
  return [&backend](const Request& request) { return std::make_unique<KernelJob>(backend, request); };
}

}  // namespace
}  // namespace inferlab::worker

int main() { return inferlab::worker::serve("kernel", inferlab::worker::attach); }
