#include "engine/convert/convert.h"

#include <cmath>

#include "ci/testing.h"
#include "engine/convert/synth.h"

namespace inferlab::engine {
namespace {

using testing::HasSubstr;

TEST(Convert, NeverRoundsTwiceOrOverwritesItsInput) {
  const TempFolder folder;
  synthesize_model(find_shape("toy-qwen2moe"), find_mix("q4_k_m"), 1, folder / "a.gguf");
  convert(read_source(folder / "a.gguf"), find_mix("q4_k_m"), folder / "b.gguf", 2);
  EXPECT_TRUE(contents(folder / "a.gguf") == contents(folder / "b.gguf"));
  EXPECT_THAT(
      error_from([&] { convert(read_source(folder / "a.gguf"), find_mix("q4_0"), folder / "a.gguf", 1); }),
      HasSubstr("is the input too"));
}

// The squared error of one expert's even columns.
double error_in(const kernels::Matrix& exact, const kernels::Matrix& rounded, size_t expert, size_t experts) {
  std::vector<float> a(exact.cols);
  std::vector<float> b(exact.cols);
  double error = 0;
  for (size_t r = 0, rows = exact.rows / experts; r < rows; ++r) {
    exact.decode_row(expert * rows + r, a);
    rounded.decode_row(expert * rows + r, b);
    for (size_t c = 0; c < a.size(); c += 2) error += std::pow(a[c] - b[c], 2);
  }
  return error;
}

TEST(Convert, GivesEachExpertItsOwnImportance) {
  const TempFolder folder;
  synthesize_model(find_shape("toy-mixtral:1"), find_mix("f16"), 1, folder / "a.gguf");
  const Source source = read_source(folder / "a.gguf");
  const std::string name = "blk.0.ffn_up_exps.weight";
  const auto with = [&](const Importance& importance) {
    convert(source, find_mix("q4_0"), folder / "b.gguf", 2, importance);
  };
  // Expert 3 cares for its even columns, and the others for their odd ones.
  std::vector<float> weights(size_t{8} * 256);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = (i / 256 == 3) == (i % 2 == 0) ? 1 : 1e-4F;
  with({{name, weights}});
  const Gguf rounded = read_gguf(folder / "b.gguf");
  const auto error = [&](size_t expert) {
    return error_in(source.tensors.at(name).pieces.front(), rounded.tensors.at(name), expert, 8);
  };
  EXPECT_LT(error(3), 0.9 * std::min(error(2), error(4)));

  EXPECT_THAT(error_from([&] { with({{name, std::vector<float>(256, 1)}}); }), HasSubstr("which needs 2048"));
  EXPECT_THAT(error_from([&] { with({{"blk.1.attn_q.weight", {1}}}); }), HasSubstr("which this model lacks"));
  weights[5] = -1;
  EXPECT_THAT(error_from([&] { with({{name, weights}}); }), HasSubstr("negative or not finite"));
}

}  // namespace
}  // namespace inferlab::engine
