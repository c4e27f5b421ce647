#include "kernels/formats/format.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <map>

#include "kernels/formats/all.h"
#include "kernels/formats/random.h"

namespace inferlab::kernels {
namespace {

std::vector<float> round_trip(const Format& format, std::vector<float> x,
                              std::span<const float> importance = {}) {
  const float scale =
      format.scale_for(std::abs(std::ranges::max(x, {}, [](float v) { return std::abs(v); })));
  for (float& v : x) v /= scale;
  std::vector<std::byte> blocks(format.bytes(x.size()));
  std::vector<float> decoded(x.size());
  format.encode(x, blocks.data(), importance);
  Matrix{&format, 1, x.size(), blocks.data(), scale}.decode_row(0, decoded);
  return decoded;
}

// Weighted by `weights`, when encoded with `importance`.
double relative_error(const Format& format, const std::vector<float>& x,
                      std::span<const float> importance = {}, std::span<const float> weights = {}) {
  const std::vector<float> decoded = round_trip(format, x, importance);
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    const double weight = weights.empty() ? 1 : weights[i];
    error += weight * std::pow(double{decoded[i]} - x[i], 2);
    size += weight * std::pow(x[i], 2);
  }
  return std::sqrt(error / size);
}

// A little above what each width can reach on normal values.
double error_limit(const Format& format) {
  static const std::map<std::string_view, double> limits{
      {"f32", 0},       {"f16", 3e-4},   {"bf16", 2e-3},   {"q8_0", 0.006}, {"q5_0", 0.046},
      {"q4_0", 0.092},  {"q4_k", 0.074}, {"q6_k", 0.0185}, {"sfp", 0.029},  {"q5_1", 0.04},
      {"q4_1", 0.082},  {"q2_k", 0.28},  {"q3_k", 0.15},   {"q5_k", 0.037}, {"iq4_nl", 0.079},
      {"iq4_xs", 0.08}, {"mxfp4", 0.118}};
  return limits.at(format.name);
}

TEST(Half, EveryValueSurvivesARoundTrip) {
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const float x = to_float(Half{static_cast<uint16_t>(bits)});
    ASSERT_EQ(std::isnan(x), (bits & 0x7fff) > 0x7c00);
    ASSERT_TRUE(std::isnan(x) || to_half(x).bits == bits) << bits;
  }
}

TEST(Half, TiesGoToEvenAndOtherValuesToTheNearest) {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float middle = (to_float(Half{bits}) + to_float(Half{static_cast<uint16_t>(bits + 1)})) / 2;
    ASSERT_EQ(to_half(middle).bits, bits + bits % 2);
    ASSERT_EQ(to_half(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(to_half(std::nextafter(middle, 1e9F)).bits, bits + 1);
  }
  EXPECT_EQ(to_half(1).bits, 0x3c00);
  EXPECT_EQ(to_half(-1e6F).bits, 0xfc00);
}

RC_GTEST_PROP(Formats, EncodeWithinTheErrorOfTheirWidth, (uint64_t seed)) {
  const float deviation = std::ldexp(1.0F, *rc::gen::inRange(-6, 6));
  const std::vector<float> x = Random(seed).normals(8192, deviation);
  for (const Format& format : formats()) RC_ASSERT(relative_error(format, x) <= error_limit(format));
}

TEST(Formats, KeepZerosConstantsAndOutliers) {
  std::vector<float> outlier(256, 0.0F);
  outlier[77] = -300;
  for (const Format& format : formats()) {
    const std::vector<float> zeros(256, 0.0F);
    EXPECT_EQ(round_trip(format, zeros), zeros) << format.name;
    for (const auto& x : {std::vector<float>(256, 0.37F), std::vector<float>(256, -0.37F), outlier}) {
      // SFP and MXFP4 have no scale that could fit a value exactly, and IQ4 has no level at zero.
      const bool coarse = format.name == "sfp" || format.name == "mxfp4" || format.name.starts_with("iq4");
      EXPECT_LT(relative_error(format, x), coarse ? 0.15 : 0.02) << format.name;
    }
  }
}

// Conversion refuses a tensor that decodes to something not finite, so no format may clip in silence.
RC_GTEST_PROP(Formats, HoldLargeValuesOrOverflowAndKeepTinyOnesTiny, (uint64_t seed, bool weighed)) {
  const int exponent = *rc::gen::resize(100, rc::gen::inRange(-149, 124));  // SFP's scale ends at 2^126
  const std::vector<float> x = Random(seed).normals(1024, std::ldexp(1.0F, exponent));
  const std::vector<float> importance(weighed ? x.size() : 0, 1.0F);
  for (const Format& format : formats()) {
    const double error = relative_error(format, x, importance);
    if (exponent > 0 && !std::isfinite(error)) continue;
    // Below 2^-15 a block's d may underflow, and then each value becomes zero or the lowest of its group.
    RC_ASSERT(error <= 1.25 * error_limit(format) + std::min(std::ldexp(1.0, -15 - exponent), 4.0));
  }
}

RC_GTEST_PROP(Formats, SpendTheirPrecisionWhereTheImportanceIs, (uint64_t seed)) {
  Random random(seed);
  const std::vector<float> x = random.normals(4096);
  std::vector<float> importance = random.normals(x.size(), 2);
  const float unit = std::ldexp(1.0F, *rc::gen::inRange(-100, 100));
  for (float& weight : importance) weight = unit * std::exp(weight);
  for (const Format& format : formats()) {
    const double gain =
        relative_error(format, x, importance, importance) / relative_error(format, x, {}, importance);
    if (format.quantised() && format.name != "q8_0") RC_ASSERT(gain < (format.name == "mxfp4" ? 1 : 0.95));
  }
}

TEST(Formats, WeighUnusableImportanceEvenly) {
  const std::vector<float> x = Random(1).normals(4096);
  for (const Format& format : formats()) {
    for (const float weight : {0.0F, -1.0F, NAN, INFINITY}) {
      EXPECT_LE(relative_error(format, x, std::vector(x.size(), weight)), error_limit(format)) << format.name;
    }
  }
}

// ggml's kernels move the sign of a weight to the activation, and -128 has no positive counterpart.
RC_GTEST_PROP(Formats, Q8_0NeverHoldsMinus128, (uint64_t seed)) {
  const std::vector<float> x = Random(seed).normals(32, std::ldexp(1.0F, *rc::gen::inRange(-30, 10)));
  Q8_0::Block block{};
  Q8_0::encode(x.data(), block);
  RC_ASSERT(std::ranges::min(block.codes.bytes) > -128);
}

// The formula of coding.h, on any bytes at all.
template <class F>
void check_split(Random& random) {
  if constexpr (Quantised<F>) {
    constexpr Coding kCoding = F::kCoding;
    std::array<uint8_t, sizeof(typename F::Block)> bytes{};
    for (uint8_t& byte : bytes) byte = random.below(256);
    const auto block = std::bit_cast<typename F::Block>(bytes);
    std::array<float, F::kValues> decoded{};
    F::decode(block, decoded.data());
    Fields<F::kValues, decltype(block.d)> fields{};
    F::split(block, fields);
    for (size_t i = 0; i < F::kValues; ++i) {
      const size_t g = i / kCoding.group;
      const int scale = kCoding.scale_bits == 0 ? 1 : fields.scales[g] - kCoding.scale_zero;
      const int min = kCoding.scale_bits == 0 ? 1 : fields.scales[F::kValues / kCoding.group + g];
      float level = fields.codes[i] - kCoding.zero;
      if constexpr (requires { F::kLevels; }) level = F::kLevels.at(fields.codes[i]);
      float value = to_float(fields.d) * scale * level;
      if (kCoding.mins) value -= to_float(fields.dmin) * min;
      RC_ASSERT(fields.codes[i] >> kCoding.bits == 0);
      RC_ASSERT(value == decoded[i] || (std::isnan(value) && std::isnan(decoded[i])));
    }
  }
}

RC_GTEST_PROP(Formats, SplitIntoFieldsThatGiveTheDecodedValues, (uint64_t seed)) {
  Random random(seed);
  std::apply([&](auto... f) { (check_split<decltype(f)>(random), ...); }, AllFormats{});
}

RC_GTEST_PROP(WeightPools, GiveTheSameWeightsInEveryFormatAndInAnyPieces, (uint64_t seed)) {
  constexpr size_t kPool = 2048;
  std::vector<float> exact(1024);
  WeightPool(*find_format("f32"), seed, kPool).fill(std::as_writable_bytes(std::span(exact)), 1);
  for (const Format& format : formats()) {
    const WeightPool pool(format, seed, kPool);
    const size_t cut = Random(seed).below(exact.size()) / format.block_values * format.block_values;
    std::vector<std::byte> blocks(format.bytes(exact.size()));
    std::vector<std::byte> want = blocks;
    pool.fill(std::span(blocks).first(format.bytes(cut)), 1);
    pool.fill(std::span(blocks).subspan(format.bytes(cut)), 1, cut);
    format.encode(exact, want.data(), {});
    RC_ASSERT(blocks == want);
  }
}

float from_sfp(int bits) {
  float x = 0;
  SFP::decode({static_cast<uint8_t>(bits)}, &x);
  return x;
}

int to_sfp(float x) {
  SFP::Block block{};
  SFP::encode(&x, block);
  return block.bits;
}

TEST(Sfp, HasTwoBitsOfMantissaBelow2ToTheMinus7AndThreeFromThere) {
  EXPECT_EQ(from_sfp(0), 0);
  for (int bits = 1; bits < 128; ++bits) {
    const double want = bits < 64 ? std::ldexp(1 + bits % 4 / 4.0, bits / 4 - 23)
                                  : std::ldexp(1 + bits % 8 / 8.0, bits / 8 - 15);
    EXPECT_EQ(from_sfp(bits), want);
    EXPECT_EQ(from_sfp(bits + 128), -want);
    EXPECT_EQ(to_sfp(-from_sfp(bits)), bits + 128);
  }
  EXPECT_EQ(from_sfp(127), SFP::kLargest);
}

TEST(Sfp, RoundsToNearestSaturatesAndHasNoNegativeZero) {
  for (int bits = 0; bits < 127; ++bits) {
    const float middle = (from_sfp(bits) + from_sfp(bits + 1)) / 2;
    EXPECT_EQ(to_sfp(middle), bits + bits % 2);
    EXPECT_EQ(to_sfp(std::nextafter(middle, 0.0F)), bits);
    EXPECT_EQ(to_sfp(std::nextafter(middle, 2.0F)), bits + 1);
  }
  EXPECT_EQ(to_sfp(1e30F), 127);
  EXPECT_EQ(to_sfp(-0.0F), 0);
  EXPECT_EQ(to_sfp(-1e-20F), 0);
}

RC_GTEST_PROP(Sfp, GetsTheLeastPowerOfTwoThatHoldsThePeak, (uint64_t seed)) {
  const float peak = std::ldexp(1 + Random(seed).uniform(), *rc::gen::inRange(-120, 120));
  const float scale = find_format("sfp")->scale_for(peak);
  RC_ASSERT(scale == std::ldexp(1.0F, std::ilogb(scale)));
  RC_ASSERT(peak / scale <= SFP::kLargest && peak / scale > SFP::kLargest / 2);
  RC_ASSERT(find_format("sfp")->scale_for(0) == 1 && find_format("f16")->scale_for(peak) == 1);
}

TEST(Formats, AreFoundByNameAndByGgufType) {
  EXPECT_EQ(find_format("q6_k"), find_format(uint32_t{14}));
  EXPECT_EQ(find_format("q4_k")->fallback, "q5_0");
  EXPECT_EQ(find_format("q6_k")->bytes(512), 420);
  EXPECT_EQ(find_format("q9_z"), nullptr);
}

}  // namespace
}  // namespace inferlab::kernels
