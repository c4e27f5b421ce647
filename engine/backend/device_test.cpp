// Every device kernel against the scalar reference, on each driver that can run here. Those that
// INFERLAB_REQUIRE names must run.
#include "ci/testing.h"
#include "engine/backend/testing.h"
#include "engine/convert/synth.h"
#include "engine/model/context.h"
#include "kernels/device/driver.h"
#include "kernels/device/routes.h"
#include "kernels/formats/int8.h"

namespace inferlab::engine {
namespace {

using kernels::Activations;
using kernels::Random;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

constexpr BackendOptions kScalar{kernels::Isa::scalar, 1, Activations::f32};
constexpr BackendOptions kExact{.isa_cap = {}, .activations = Activations::f32, .kv_type = "f32"};

double distance(const Floats& got, const Floats& want) {
  double error = 0;
  for (size_t i = 0; i < want.size(); ++i) error += std::pow(got.at(i) - want[i], 2);
  return std::sqrt(error / std::inner_product(want.begin(), want.end(), want.begin(), 0.0));
}

struct RandomMatrix : kernels::Matrix {
  RandomMatrix(const kernels::Format& type, size_t height, size_t width)
      : Matrix{&type, height, kernels::round_up(width, type.block_values), nullptr, 2}, blocks(bytes()) {
    kernels::WeightPool(type, height, 1 << 14).fill(blocks, width);
    data = blocks.data();
  }

  std::vector<std::byte> blocks;
};

class OnDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string why = error_from([] { make_backend(GetParam(), {}); });
    if (why == "nothing was thrown") return;
    const char* required = std::getenv("INFERLAB_REQUIRE");
    ASSERT_THAT(required != nullptr ? required : "", testing::Not(HasSubstr(GetParam()))) << why;
    GTEST_SKIP() << why;
  }

  // `work` gives what it computed on a rig.
  static void expect_match(float tolerance, const auto& work, std::string_view kv_type = "f16") {
    Rig device({.isa_cap = {}, .kv_type = kv_type}, GetParam());
    Rig scalar({kernels::Isa::scalar, 1, Activations::f32, kv_type});
    EXPECT_THAT(work(device), Pointwise(FloatNear(tolerance), work(scalar)));
  }

  // Some tokens in one batch, and then one at a time.
  [[nodiscard]] Floats logits(const BackendOptions& options, std::string_view name) const {
    const auto backend = make_backend(name, options);
    const Model model(read_gguf(folder_ / "model.gguf"), *backend);
    Context context(model, {40, 32, 3, 2});
    std::vector<Token> tokens(24);
    std::ranges::generate(tokens,
                          [random = Random(1)]() mutable { return static_cast<Token>(random.below(300)); });
    Floats all;
    const std::array batch{Segment{0, std::span(tokens).first(20), 2},
                           Segment{1, std::span(tokens).last(3), 1}};
    std::ranges::copy(context.forward(batch), std::back_inserter(all));
    for (const Token& token : std::span(tokens).last(4))
      std::ranges::copy(context.forward({&token, 1}, 1), std::back_inserter(all));
    return all;
  }

  TempFolder folder_;
};

// A product may be off by its arithmetic's own error, which is relative to its operands' norms.
TEST_P(OnDevice, MultipliesEveryFormatByEveryRoute) {
  struct Way {
    std::string_view route;
    Activations activations;
    size_t batch;
    float error;
  };
  Rig scalar(kScalar);
  for (const Way& way : {Way{"mmvq", Activations::int8, 1, 4e-6F},
                         {"mmvq", Activations::int8, 7, 4e-6F},
                         {"dmmv", Activations::f32, 1, 4e-6F},
                         {"dmmv", Activations::f32, 6, 4e-6F},
                         {"dequant_gemm", Activations::f32, 35, 4e-6F},
                         {"dequant_gemm", Activations::f16, 9, 1e-4F}}) {
    Rig device({.isa_cap = {}, .activations = way.activations, .route = way.route}, GetParam());
    for (const kernels::Format& format : kernels::formats()) {
      const RandomMatrix matrix(format, 131, 1100 + way.batch);
      Floats x = Random(way.batch).normals(way.batch * matrix.cols, 1e5F);  // too large for f16
      const auto product = [&](Rig& rig) {
        const View out = rig.rows(Random(2).normals(way.batch * matrix.rows, 1e5F), matrix.rows);
        const View bias = rig.rows(Random(3).normals(matrix.rows, 1e5F), matrix.rows);
        rig->matmul(rig.rows(x, matrix.cols), {{rig.weights(matrix), out, way.batch % 2 == 1, bias.buffer}});
        return rig.read(out);
      };
      // Rounded beforehand, no value lies so near a tie that the two could round it apart.
      for (size_t t = 0; t < way.batch && way.activations == Activations::int8; ++t) {
        kernels::round_to_int8(std::span(x).subspan(t * matrix.cols, matrix.cols), 32);
      }
      Floats row(matrix.cols);
      matrix.decode_row(0, row);
      const float norm = std::transform_reduce(row.begin(), row.end(), 0.0F, std::plus{},
                                               [](float w) { return std::abs(w); });
      ASSERT_THAT(product(device), Pointwise(FloatNear(way.error * norm * 1e5F * 2), product(scalar)))
          << format.name << ", " << way.route << ", batch " << way.batch;
    }
  }
}

TEST_P(OnDevice, LooksUpRowsOfEveryFormat) {
  expect_match(1e-6F, [](Rig& rig) {
    Floats all;
    for (const kernels::Format& format : kernels::formats()) {
      const RandomMatrix table(format, 9, 300);
      const View out = rig.rows(Floats(3 * table.cols), table.cols);
      rig->embed(*rig.weights(table), std::array<Token, 3>{8, 0, 5}, 1.5F, out);
      std::ranges::copy(rig.read(out), std::back_inserter(all));
    }
    return all;
  });
}

// More weights than are decoded at a time.
TEST_P(OnDevice, MultipliesALargeMatrixInPieces) {
  const RandomMatrix matrix(*kernels::find_format("q4_0"), 8200, 4096);
  const Floats x = Random(1).normals(matrix.cols);
  const auto product = [&](Rig&& rig) {
    const View out = rig.rows(Floats(matrix.rows), matrix.rows);
    rig->matmul(rig.rows(x, matrix.cols), {{rig.weights(matrix), out}});
    return rig.read(out);
  };
  EXPECT_LT(distance(product(Rig({.isa_cap = {}, .activations = Activations::f32, .route = "dequant_gemm"},
                                 GetParam())),
                     product(Rig(kScalar))),
            1e-5);
}

TEST_P(OnDevice, MixesExpertsByEveryRoute) {
  const Mixture mixture;
  for (const auto& [route, tolerance] :
       {std::pair{"mmvq", 0.04F}, {"dmmv", 1e-5F}, {"dequant_gemm", 1e-5F}}) {
    Rig device({.isa_cap = {}, .route = route}, GetParam());
    const bool normalise = route != kernels::device::kDmmv;
    EXPECT_THAT(mixture.on(device, normalise), Pointwise(FloatNear(tolerance), mixture.plain(normalise)))
        << route;
  }
}

// On a CPU, each is decoded by itself.
TEST_P(OnDevice, MixesLargeExperts) {
  const RandomMatrix up(*kernels::find_format("q4_0"), 3 * 1056, 1024);
  const RandomMatrix down(*kernels::find_format("q4_0"), 3 * 1024, 1056);
  const auto mixed = [&](Rig&& rig) {
    const View out = rig.rows(Floats(9 * 1024), 1024);
    rig->mix_experts(rig.rows(Random(1).normals(9 * 1024), 1024), rig.rows(Random(2).normals(9 * 3), 3),
                     {{nullptr, rig.weights(up, 3)}, rig.weights(down, 3), 2, true}, out);
    return rig.read(out);
  };
  EXPECT_LT(distance(mixed(Rig(kExact, GetParam())), mixed(Rig(kScalar))), 1e-5);
}

TEST_P(OnDevice, ShowsAnObserverWhatTheCpuShows) {
  expect_match(1e-3F, [mixture = Mixture()](Rig& rig) {
    Floats sums(Mixture::kExperts);
    rig->observe([&](const kernels::Matrix& /*weights*/, size_t part, const kernels::Rows& x) {
      for (size_t t = 0; t < x.count; ++t) sums.at(part) += x[t][1];
    });
    mixture.on(rig);
    return sums;
  });
}

// Long caches are cut into parts, of which a window hides some from some queries.
TEST_P(OnDevice, AttendsOverEveryTypeOfCache) {
  for (const std::string_view type : kernels::kKvTypes) {
    SCOPED_TRACE(type);
    const auto attend = [](Rig& rig) {
      Random random(1);
      Floats all;
      for (size_t round = 0; round < 12; ++round) {
        const size_t batch = round == 3 ? 150 : 1 + random.below(9);
        const size_t kv_heads = 1 + random.below(3);
        const kernels::AttentionShape shape{kv_heads * (1 + random.below(9)),
                                            kv_heads,
                                            round == 5 ? 512 : 2 + 2 * random.below(64),
                                            batch + random.below(round % 2 == 0 ? 100 : 600),
                                            round % 3 == 1 ? 1 + random.below(200) : 0,
                                            round % 5 == 2 ? 0.1F : 0,
                                            round % 4 == 0 ? 5.0F : 0};
        // Each type holds these exactly, so rounding plays no part.
        const auto exact_rows = [&] {
          Floats values(shape.capacity * kv_heads * shape.head_size);
          for (size_t i = 0; i < values.size(); ++i) {
            values[i] =
                (static_cast<float>(i % shape.head_size % 32 == 0 ? 254 : random.below(255)) - 127) / 64;
          }
          return rig.rows(values, kv_heads * shape.head_size);
        };
        const View keys = exact_rows();
        const View values = exact_rows();
        const size_t depth = shape.capacity - batch;
        const std::unique_ptr<KvCache> cache = rig->allocate_cache(shape);
        rig->store(*cache, keys.slice(0, depth), values.slice(0, depth), 0);
        rig->store(*cache, keys.last(batch), values.last(batch), depth);
        const size_t width = shape.heads * shape.head_size;
        const View out = rig.rows(Floats(batch * width), width);
        rig->attention(*cache, rig.rows(random.normals(batch * width), width), depth, out);
        std::ranges::copy(rig.read(out), std::back_inserter(all));
      }
      return all;
    };
    Rig device({.isa_cap = {}, .kv_type = type}, GetParam());
    Rig scalar({kernels::Isa::scalar, 1, Activations::f32, "f32"});
    EXPECT_LT(distance(attend(device), attend(scalar)), 2e-6);
  }
}

TEST_P(OnDevice, MatchesOnRows) {
  expect_match(2e-5F, [](Rig& rig) {
    Random random(1);
    Floats all;
    for (const size_t width : {6, 130, 1030}) {
      const auto rows = [&](size_t count, float size = 1) {
        return rig.rows(random.normals(count * width, size), width);
      };
      const auto keep = [&](View result, const auto& operation) {
        operation(result);
        std::ranges::copy(rig.read(result), std::back_inserter(all));
      };
      Buffer* gain = rows(1).buffer;
      Buffer* bias = rows(1).buffer;
      const View x = rows(5);
      keep(rows(5), [&](View out) { rig->norm(x, {gain, nullptr, 1e-5F}, out); });
      keep(rows(5), [&](View out) { rig->norm(out, {gain, bias, 1e-5F}, out); });
      keep(rows(5, 60), [&](View out) { rig->softmax(out); });
      keep(rows(5, 60), [&](View out) { rig->soft_cap(out, 3); });
      keep(rows(5), [&](View out) { rig->add(x.last(2), {}, out.slice(1, 2)); });
      keep(rows(5), [&](View out) { rig->add(x, View{gain, 5, 1}, out); });
      keep(rows(3), [&](View out) { rig->gather(x, std::array<size_t, 3>{4, 0, 2}, out); });
      for (const kernels::Pairing pairing : {kernels::Pairing::neighbours, kernels::Pairing::halves}) {
        const View turns = rows(3);
        keep(turns, [&](View out) { rig->turns({gain, 1.25F, pairing}, 100'000, out); });
        keep({rows(6).buffer, 3, 2 * width}, [&](View out) { rig->rope(out, turns, pairing); });
      }
      all.resize(all.size() + 2);
      rig->log_probabilities(x.last(2), std::array<Token, 2>{5, 0}, std::span(all).last(2));
    }
    return all;
  });
}

TEST_P(OnDevice, RunsEveryArchitecture) {
  for (const char* shape : {"toy", "toy-mixtral", "toy-qwen2", "toy-qwen2moe", "toy-qwen3", "toy-qwen3moe",
                            "toy-gemma2", "toy-gemma3", "toy-gpt2"}) {
    Config config = find_shape(shape);
    if (config.architecture.windows) config.window = 7;
    synthesize_model(config, find_mix("q8_0"), 1, folder_ / "model.gguf");
    const Floats want = logits({kernels::Isa::scalar, 1, Activations::f32, "f32"}, "cpu");
    EXPECT_LT(distance(logits(kExact, GetParam()), want), 1e-5) << shape;
    // Rounding may send a token to another expert.
    EXPECT_LT(distance(logits({}, GetParam()), want), config.experts > 0 ? 0.1 : 0.02) << shape;
  }
}

TEST_P(OnDevice, CopiesOnlyTheTokenAndItsLogits) {
  for (const char* shape : {"toy-gemma3", "toy-mixtral"}) {
    synthesize_model(find_shape(shape), find_mix("q8_0"), 1, folder_ / "model.gguf");
    const auto backend = make_backend(GetParam(), {});
    const Model model(read_gguf(folder_ / "model.gguf"), *backend);
    Context context(model, {4});
    backend->begin_profile();
    context.evaluate(std::array<Token, 1>{7});
    std::map<std::string_view, size_t> copied;
    std::set<std::string> kernels;
    for (const OpRecord& record : backend->end_profile()) {
      if (record.copied_bytes > 0) copied[record.op] += record.copied_bytes;
      kernels.insert(record.kernel);
      EXPECT_THAT(record.kernel, testing::EndsWith(GetParam()));
    }
    EXPECT_EQ(copied, (decltype(copied){{"copy to the device", 4},
                                        {"copy to the host", 4 * model.config.vocabulary}}));
    EXPECT_THAT(kernels, testing::IsSupersetOf({"mmvq.q8_0." + GetParam(), "dmmv.q8_0.f32." + GetParam()}));
  }
}

TEST_P(OnDevice, RefusesWhatItCannotDo) {
  const auto refusal = [](const BackendOptions& options) {
    return error_from([&] { make_backend(GetParam(), options); });
  };
  EXPECT_THAT(refusal({.isa_cap = {}, .threads = 2}), HasSubstr("no ISA or threads"));
  EXPECT_THAT(refusal({.isa_cap = {}, .activations = Activations::bf16}), HasSubstr("no route with bf16"));
  EXPECT_THAT(refusal({.isa_cap = {}, .activations = Activations::f32, .route = "mmvq"}),
              HasSubstr("no mmvq with f32"));
  Rig device({}, GetParam());
  EXPECT_THAT(error_from([&] { device->allocate_cache({1, 1, 514, 1}); }), HasSubstr("limit of 512"));
  EXPECT_THAT(error_from([&] { device->allocate(device->device()->bytes); }),
              testing::StartsWith("out of device memory"));
  EXPECT_THAT(device.read(device.rows({1, 2}, 2)), testing::ElementsAre(1, 2));
}

TEST_P(OnDevice, MeasuresItsLimits) {
  const Limits limits = make_backend(GetParam(), {})->measure_limits(1 << 20).value_or(Limits{});
  EXPECT_TRUE(std::isnormal(limits.float_rate) && std::isnormal(limits.read_rate));
}

INSTANTIATE_TEST_SUITE_P(Of, OnDevice, testing::Values("opencl", "cuda", "sycl"),
                         [](const auto& info) { return info.param; });

TEST(DeviceRoutes, FollowTheBatchUnlessOneIsForced) {
  const std::vector<kernels::Kernel> all = kernels::device::kernels_of("cuda");
  const auto route = [&](std::string_view type, size_t batch, std::string_view family = "") {
    const kernels::Route r =
        choose_route(kernels::Op::matmul, type, {1, 1, batch}, {1, {}}, {{}, "cuda", family}, all);
    return name(*r.kernel) + ": " + explain(r);
  };
  EXPECT_EQ(route("q4_k", 1), "mmvq.q4_k.cuda: first choice in this build");
  EXPECT_EQ(route("q4_k", 9), "dequant_gemm.q4_k.cuda: batch above the maximum of 8 for mmvq.q4_k.cuda");
  EXPECT_EQ(route("f16", 8), "dmmv.f16.cuda: first choice in this build");
  EXPECT_EQ(route("q4_k", 99, "mmvq"), "mmvq.q4_k.cuda: this route was asked for");
  EXPECT_EQ(route("q4_k", 1, "dmmv"), "dmmv.q4_k.f32.cuda: this route was asked for");
}

TEST(PciLink, IsReadFromTheDevicesFolder) {
  const TempFolder folder;
  folder.write("0000:01:00.0/max_link_speed", "16.0 GT/s PCIe\n");
  folder.write("0000:01:00.0/current_link_width", "8\n");
  EXPECT_EQ(kernels::device::pci_link("0000:01:00.0", folder.path), "16.0 GT/s PCIe x8");
  EXPECT_EQ(kernels::device::pci_link("", folder.path), "");
}

}  // namespace
}  // namespace inferlab::engine
