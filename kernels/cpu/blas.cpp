#include "kernels/cpu/blas.h"

#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>
#include <string>

#include "kernels/cpu/scalar/matmul.h"

#if defined(INFERLAB_OPENBLAS)
#include <cblas.h>

namespace inferlab::kernels {
namespace {

// Loaded on demand, because it starts threads, which would disturb every other measurement.
class OpenBlas {
  void* library_ = open();

  static void* open() {
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    void* library = dlopen(INFERLAB_OPENBLAS, RTLD_NOW);
    if (library == nullptr) throw std::runtime_error(std::string("cannot load OpenBLAS: ") + dlerror());
    return library;
  }

 public:
  decltype(&cblas_sgemm) sgemm = reinterpret_cast<decltype(sgemm)>(dlsym(library_, "cblas_sgemm"));
  decltype(&cblas_sgemv) sgemv = reinterpret_cast<decltype(sgemv)>(dlsym(library_, "cblas_sgemv"));
  decltype(&openblas_get_corename) core =
      reinterpret_cast<decltype(core)>(dlsym(library_, "openblas_get_corename"));
};

const OpenBlas& open_blas() {
  static const OpenBlas library;
  return library;
}

constexpr size_t kRowStep = 128;

// One token's rows stay in the L1 or L2 cache. For more, each call copies the activations, so calls are
// large.
size_t rows_at_once(size_t tokens) { return tokens == 1 ? 8 : kRowStep; }
size_t scratch_bytes(size_t tokens, size_t cols) { return rows_at_once(tokens) * cols * sizeof(float); }

void multiply(const MatmulArgs& args) {
  const Matrix& weights = args.weights;
  const auto* x = reinterpret_cast<const float*>(args.activations);
  const auto tokens = static_cast<int>(args.out.count);
  const auto cols = static_cast<int>(weights.cols);
  const float kept = args.accumulate ? 1 : 0;
  for (size_t r = 0; r < args.out.width; r += rows_at_once(tokens)) {
    const auto rows = static_cast<int>(std::min(rows_at_once(tokens), args.out.width - r));
    const auto* floats = reinterpret_cast<const float*>(weights.row(args.first_row + r));
    if (weights.format->name != F32::kName) {
      auto* decoded = reinterpret_cast<float*>(args.scratch);
      weights.format->decode(weights.row(args.first_row + r), {decoded, rows * weights.cols});
      floats = decoded;
    }
    float* out = args.out.data + r;
    if (tokens == 1) {
      // OpenBLAS would multiply what is there by 0, which leaves a NaN.
      if (!args.accumulate) std::fill_n(out, rows, 0.0F);
      open_blas().sgemv(CblasRowMajor, CblasNoTrans, rows, cols, weights.scale, floats, cols, x, 1, 1, out,
                        1);
    } else {
      open_blas().sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, tokens, rows, cols, weights.scale, x, cols,
                        floats, cols, kept, out, static_cast<int>(args.out.stride));
    }
  }
}

}  // namespace

std::vector<Kernel> blas_kernels() {
  constexpr Matmul kEntry{
      kRowStep,      nullptr, scalar::activation_bytes, scalar::prepare<Activations::f32, 1>,
      scratch_bytes, multiply};
  std::vector<Kernel> kernels;
  for (const Format& format : formats()) {
    kernels.push_back({.family = "blas",
                       .type = format.name,
                       .isa = Isa::scalar,
                       .entry = kEntry,
                       .library = kBlasLibrary});
  }
  return kernels;
}

std::string_view load_blas() { return open_blas().core(); }

}  // namespace inferlab::kernels

#else

std::vector<inferlab::kernels::Kernel> inferlab::kernels::blas_kernels() { return {}; }
std::string_view inferlab::kernels::load_blas() { throw std::runtime_error("this build has no OpenBLAS"); }

#endif
