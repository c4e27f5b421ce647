#include "engine/backend/cpu_attention.h"

#include <numeric>

namespace inferlab::engine {
namespace {

using kernels::AttentionShape;
using kernels::ceil_div;
using kernels::Interval;
using kernels::round_up;
using kernels::Rows;

constexpr size_t kMostParts = 16;
constexpr size_t kPartStep = kernels::Attention::kStretch;

struct CpuCache : KvCache {
  AttentionShape shape{};
  kernels::Route route{};  // chosen once, because the layout is the kernel's
  std::shared_ptr<std::byte> memory;
};

// The tokens that a thread takes at a time. Their queries fill at least six tiles of 6 or 8.
size_t run_length(const AttentionShape& shape) {
  const size_t group = shape.heads / shape.kv_heads;
  return round_up(ceil_div(48, group), 24 / std::gcd<size_t>(24, group));
}

// The positions that a batch sees. One that is a single run would keep only a thread for each KV head busy,
// so its positions are cut into parts.
class Parts {
 public:
  Parts(Interval seen, bool cut)
      : first_(seen.begin / kPartStep * kPartStep),
        length_(round_up(ceil_div(seen.end - first_, cut ? kMostParts : 1), kPartStep)),
        count_(ceil_div(seen.end - first_, length_)) {}

  [[nodiscard]] size_t size() const { return count_; }
  Interval operator[](size_t i) const { return {first_ + i * length_, first_ + (i + 1) * length_}; }

 private:
  size_t first_;
  size_t length_;
  size_t count_;
};

}  // namespace

std::unique_ptr<KvCache> CpuAttention::allocate(const AttentionShape& shape) {
  auto cache = std::make_unique<CpuCache>();
  cache->shape = shape;
  cache->route = device_->route(kernels::Op::attention, kv_type_, {shape.heads, shape.head_size, 1});
  cache->memory = device_->arena.allocate(cache->route.as<kernels::Attention>().cache_bytes(shape));
  if (shape.capacity > kPartStep)
    reserve_partial(shape, kMostParts * run_length(shape));  // not while decoding
  return cache;
}

CpuAttention::Partial CpuAttention::reserve_partial(const AttentionShape& shape, size_t rows) {
  return {values_.rows(device_->arena, rows, shape.heads * shape.head_size),
          log_sums_.rows(device_->arena, rows, shape.heads)};
}

void CpuAttention::store(KvCache& cache, const Rows& keys, const Rows& values, size_t position) {
  const auto& own = static_cast<CpuCache&>(cache);
  device_->timed(own.route, {own.shape.heads, own.shape.head_size, keys.count}, [&] {
    device_->for_rows(keys.count, keys.width, [&](size_t begin, size_t end) {
      own.route.as<kernels::Attention>().store(own.shape, keys.slice(begin, end), values.slice(begin, end),
                                               position + begin, own.memory.get());
    });
  });
}

void CpuAttention::attend(KvCache& cache, const Rows& queries, size_t position, const Rows& out) {
  const auto& own = static_cast<CpuCache&>(cache);
  const AttentionShape& shape = own.shape;
  const auto& kernel = own.route.as<kernels::Attention>();
  const size_t tokens = queries.count;
  const size_t length = run_length(shape);
  const size_t runs = ceil_div(tokens, length);
  const Parts parts({shape.first_seen(position), position + tokens}, runs == 1);
  const bool cut = parts.size() > 1;
  const Partial results = cut ? reserve_partial(shape, parts.size() * tokens) : Partial{out, {}};
  const CpuDevice::PerThread scratch = device_->per_thread(kernel.scratch_bytes(shape));
  const auto serve = [&](size_t item, size_t /*end*/, size_t thread) {
    // Late tokens see more of the cache, so they go first.
    const size_t begin = (runs - 1 - item % runs) * length;
    const size_t end = std::min(begin + length, tokens);
    const size_t part = item / runs % parts.size();
    const auto own_rows = [&](const Rows& all) {
      return all.slice(part * tokens + begin, part * tokens + end);
    };
    kernel.run({shape, own.memory.get(), item / runs / parts.size(), position + begin,
                queries.slice(begin, end), own_rows(results.values), scratch[thread], parts[part],
                own_rows(results.log_sums)});
  };
  device_->timed(own.route, {shape.heads, shape.head_size, tokens}, [&] {
    device_->pool.for_ranges(shape.kv_heads * parts.size() * runs, {1, 1}, serve);
    if (cut) merge(results, out);
  });
}

// Each part counts by its share of the softmax's divisor.
void CpuAttention::merge(const Partial& partial, const Rows& out) {
  const size_t parts = partial.values.count / out.count;
  const size_t heads = partial.log_sums.width;
  const size_t size = out.width / heads;
  device_->for_rows(out.count * heads, parts * size, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const size_t token = i / heads;
      const size_t head = i % heads;
      const auto head_in = [&](const Rows& all, size_t row) {
        return Rows{all[row] + head * size, 1, size, 0};
      };
      std::array<float, kMostParts> shares{};
      for (size_t p = 0; p < parts; ++p) shares.at(p) = partial.log_sums[p * out.count + token][head];
      softmax_.as<kernels::Softmax>().run({shares.data(), 1, parts, 0});
      std::fill_n(head_in(out, token).data, size, 0.0F);
      for (size_t p = 0; p < parts; ++p) {
        add_.as<kernels::Add>().run(head_in(partial.values, p * out.count + token), shares.at(p),
                                    head_in(out, token));
      }
    }
  });
}

}  // namespace inferlab::engine
