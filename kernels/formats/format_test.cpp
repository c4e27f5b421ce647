#include "kernels/formats/format.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <map>

#include "kernels/formats/half.h"
#include "kernels/formats/random.h"

namespace inferlab::kernels {
namespace {

std::vector<float> round_trip(const Format& format, const std::vector<float>& x) {
  std::vector<std::byte> blocks(format.bytes(x.size()));
  std::vector<float> decoded(x.size());
  format.encode(x, blocks.data(), {});
  format.decode(blocks.data(), decoded);
  return decoded;
}

double relative_error(const Format& format, const std::vector<float>& x) {
  const std::vector<float> decoded = round_trip(format, x);
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    error += std::pow(decoded[i] - x[i], 2);
    size += std::pow(x[i], 2);
  }
  return std::sqrt(error / size);
}

// A little above what each width can reach on normal values.
double error_limit(const Format& format) {
  static const std::map<std::string_view, double> limits{{"f32", 0},      {"f16", 3e-4},   {"bf16", 2e-3},
                                                         {"q8_0", 0.006}, {"q5_0", 0.046}, {"q4_0", 0.092},
                                                         {"q4_k", 0.074}, {"q6_k", 0.0185}};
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
      EXPECT_LT(relative_error(format, x), 0.02) << format.name;
    }
  }
}

TEST(Formats, AreFoundByNameAndByGgufType) {
  EXPECT_EQ(find_format("q6_k"), find_format(uint32_t{14}));
  EXPECT_EQ(find_format("q4_k")->fallback, "q5_0");
  EXPECT_EQ(find_format("q6_k")->bytes(512), 420);
  EXPECT_EQ(find_format("q9_z"), nullptr);
}

}  // namespace
}  // namespace inferlab::kernels
