#include <fmt/format.h>

#include <cmath>

#include "ci/testing.h"
#include "engine/files/gguf.h"
#include "engine/files/safetensors.h"
#include "kernels/formats/random.h"

namespace inferlab::engine {
namespace {

using testing::HasSubstr;

TensorSource counting(const std::string& name, std::string_view type, size_t rows, size_t cols) {
  return {name, {kernels::find_format(type), rows, cols}, [](size_t /*first_row*/, std::span<std::byte> out) {
            for (size_t i = 0; i < out.size(); ++i) out[i] = static_cast<std::byte>(i);
          }};
}

std::string small_file(const TempFolder& folder) {
  Metadata metadata;
  metadata.set_count("count", 7);
  metadata.set_texts("texts", std::vector<std::string>{"a", "bc"});
  write_gguf(folder / "good.gguf", metadata,
             std::array{counting("v", "f32", 1, 3), counting("m", "q4_0", 16, 32)});
  return contents(folder / "good.gguf");
}

RC_GTEST_PROP(Gguf, ReadsBackWhatWasWritten,
              (uint32_t count, bool flag, const std::string& text, const std::vector<std::string>& texts,
               const std::vector<int32_t>& integers)) {
  const TempFolder folder;
  Metadata metadata;
  metadata.set_count("count", count);
  metadata.set_flag("flag", flag);
  metadata.set_text("text", text);
  metadata.set_texts("texts", texts);
  metadata.set_integers("integers", integers);
  const std::vector<float> reals(integers.begin(), integers.end());
  metadata.set_reals("reals", reals);
  metadata.set_flags("flags", {flag, true});
  const size_t rows = *rc::gen::inRange(1, 9);
  write_gguf(folder / "a.gguf", metadata,
             std::array{counting("v", "f16", 1, 5), counting("m", "q6_k", rows, 256)});

  const Gguf gguf = read_gguf(folder / "a.gguf");
  RC_ASSERT(gguf.metadata.count("count") == count);
  RC_ASSERT(gguf.metadata.flag("flag", !flag) == flag);
  RC_ASSERT(gguf.metadata.text("text") == text);
  RC_ASSERT(std::ranges::equal(gguf.metadata.texts("texts"), texts));
  RC_ASSERT(gguf.metadata.integers("integers") == integers);
  RC_ASSERT(gguf.metadata.reals("reals") == reals);
  RC_ASSERT(gguf.metadata.integers("flags") == (std::vector<int32_t>{flag, 1}));
  RC_ASSERT(gguf.metadata.has_list("flags") && !gguf.metadata.has_list("flag"));
  const kernels::Matrix& m = gguf.tensors.at("m");
  RC_ASSERT(m.bytes() == rows * 210);
  RC_ASSERT(m.data[m.bytes() - 1] == static_cast<std::byte>(m.bytes() - 1));
}

TEST(Gguf, EveryTruncationIsRefusedByName) {
  const TempFolder folder;
  const std::string whole = small_file(folder);
  for (size_t size = 4; size < whole.size(); ++size) {
    ASSERT_THAT(error_from([&] { read_gguf(folder.write("cut.gguf", whole.substr(0, size))); }),
                HasSubstr("cut.gguf: the file is truncated"))
        << size;
  }
}

RC_GTEST_PROP(Gguf, DamageNeverYieldsATensorOutsideTheFile, (uint64_t seed)) {
  const TempFolder folder;
  std::string bytes = small_file(folder);
  kernels::Random random(seed);
  for (int i = 0; i < 2; ++i) bytes[random.below(190)] = static_cast<char>(random.next());
  std::optional<Gguf> gguf;
  try {
    gguf = read_gguf(folder.write("bad.gguf", bytes));
  } catch (const std::runtime_error& error) {
    RC_ASSERT(std::string_view(error.what()).find("bad.gguf: ") != std::string_view::npos);
    return;
  }
  for (const auto& [name, tensor] : gguf->tensors) {
    RC_ASSERT(tensor.data + tensor.bytes() <= gguf->files[0].bytes().data() + bytes.size());
  }
}

TEST(Gguf, NamesForeignFilesAndTypes) {
  const TempFolder folder;
  const auto error = [&](const std::string& bytes) {
    return error_from([&] { read_gguf(folder.write("x", bytes)); });
  };
  EXPECT_THAT(error("<!DOCTYPE html>"), HasSubstr("not a GGUF file"));
  EXPECT_THAT(error(""), HasSubstr("not a GGUF file"));
  EXPECT_THAT(error("version https://git-lfs.github.com/spec/v1"), HasSubstr("git lfs pull"));
  std::string bytes = small_file(folder);
  bytes[bytes.find(std::string("\1\0\0\0\0\0\0\0m", 9)) + 9 + 4 + 16] = 16;
  EXPECT_THAT(error(bytes), HasSubstr("tensor m has type iq2_xxs"));
  EXPECT_THAT(error_from([&] { read_gguf(folder / "absent"); }), HasSubstr("No such file"));
}

TEST(Gguf, AFailedWriteLeavesTheOldFile) {
  const TempFolder folder;
  TensorSource tensor = counting("v", "f32", 1, 3);
  tensor.fill = [](size_t, std::span<std::byte>) { throw std::runtime_error("stop"); };
  EXPECT_EQ(error_from([&] { write_gguf(folder.write("a.gguf", "old"), {}, {&tensor, 1}); }), "stop");
  EXPECT_EQ(contents(folder / "a.gguf"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path), {}), 1);
}

TEST(Gguf, WritesPartsAsAThirdDimension) {
  const TempFolder folder;
  TensorSource tensor = counting("experts", "f32", 6, 5);
  tensor.parts = 3;
  write_gguf(folder / "a.gguf", {}, {&tensor, 1});
  std::string entry = "experts";
  append<uint32_t>(entry, 3);
  for (const uint64_t size : {5, 2, 3}) append(entry, size);
  EXPECT_THAT(contents(folder / "a.gguf"), HasSubstr(entry));
  EXPECT_EQ(read_gguf(folder / "a.gguf").tensors.at("experts").rows, 6);
  tensor.parts = 4;
  EXPECT_THAT(error_from([&] { write_gguf(folder / "a.gguf", {}, {&tensor, 1}); }),
              HasSubstr("4 equal parts"));
}

TEST(Gguf, KeepsScalesAndDropsStaleOnes) {
  const TempFolder folder;
  TensorSource tensor = counting("m", "f32", 2, 2);
  const auto rewrite = [&](const Metadata& metadata, float scale) {
    tensor.shape.scale = scale;
    write_gguf(folder / "a.gguf", metadata, {&tensor, 1});
    return read_gguf(folder / "a.gguf");
  };
  const Gguf scaled = rewrite({}, 2.5F);
  EXPECT_EQ(scaled.tensors.at("m").scale, 2.5F);
  std::string bytes = contents(scaled.path());
  EXPECT_EQ(rewrite(scaled.metadata, 1).metadata.size(), 0);
  for (const float bad : {0.0F, -1.0F, HUGE_VALF, NAN}) {
    EXPECT_THAT(error_from([&] { rewrite({}, bad); }), HasSubstr("finite and positive"));
    std::memcpy(&bytes[bytes.find("scale.m") + 7 + 4], &bad, sizeof bad);
    EXPECT_THAT(error_from([&] { read_gguf(folder.write("bad.gguf", bytes)); }),
                HasSubstr("bad.gguf: the scale of tensor m"));
  }
}

TEST(Gguf, RefusesTensorsThatOverlap) {
  const TempFolder folder;
  std::string bytes = small_file(folder);
  bytes[bytes.find(std::string("\1\0\0\0\0\0\0\0m", 9)) + 9 + 4 + 16 + 4] = 0;
  EXPECT_THAT(error_from([&] { read_gguf(folder.write("x", bytes)); }), HasSubstr("overlap"));
}

class SplitGguf : public testing::Test {
 protected:
  SplitGguf() {
    for (size_t i = 0; i < 3; ++i) write(i, i, 3, fmt::format("t{}", i));
  }

  [[nodiscard]] std::filesystem::path path(size_t place) const {
    return folder_ / fmt::format("m-0000{}-of-00003.gguf", place + 1);
  }

  // The writer drops the keys of a split, so they are written under another name and patched.
  void write(size_t place, size_t index, size_t all_tensors, const std::string& tensor) const {
    Metadata metadata;
    metadata.set_count("Split.no", index);
    metadata.set_count("Split.count", 3);
    metadata.set_count("Split.tensors.count", all_tensors);
    if (index == 0) metadata.set_text("name", "first");
    write_gguf(path(place), metadata, std::array{counting(tensor, "f32", 1, index + 1)});
    std::string bytes = contents(path(place));
    std::ranges::replace(bytes, 'S', 's');
    folder_.write(path(place), bytes);
  }

  [[nodiscard]] std::string error(size_t place = 0) const {
    return error_from([&] { read_gguf(path(place)); });
  }

  TempFolder folder_;
};

TEST_F(SplitGguf, AnyPartStandsForTheWhole) {
  for (size_t place = 0; place < 3; ++place) {
    const Gguf gguf = read_gguf(path(place));
    EXPECT_EQ(gguf.path(), path(0));
    EXPECT_EQ(gguf.files.size(), 3);
    EXPECT_EQ(gguf.metadata.text("name"), "first");
    EXPECT_EQ(gguf.tensors.at("t2").cols, 3);
    write_gguf(folder_ / "whole.gguf", gguf.metadata, {});
    EXPECT_EQ(read_gguf(folder_ / "whole.gguf").metadata.size(), 1);
  }
}

TEST_F(SplitGguf, NamesThePartAtFault) {
  write(2, 1, 3, "t1");
  EXPECT_THAT(error(), HasSubstr("00003-of-00003.gguf: this is a copy of part 2"));
  EXPECT_THAT(error(2), HasSubstr("should end in -00002-of-00003.gguf"));
  write(2, 2, 4, "t2");
  EXPECT_THAT(error(), HasSubstr("00003-of-00003.gguf: this is not a part of the same split"));
  write(2, 2, 3, "t0");
  EXPECT_THAT(error(), HasSubstr("00003-of-00003.gguf: tensor t0 is in an earlier part too"));
  for (size_t i = 0; i < 3; ++i) write(i, i, 4, fmt::format("t{}", i));
  EXPECT_THAT(error(), HasSubstr("3 tensors instead of 4"));
  std::filesystem::remove(path(0));
  EXPECT_THAT(error(1), HasSubstr("part 1 of 3 is missing: " + path(0).string()));
}

TEST(Metadata, SaysWhichKeyIsMissingOrMistyped) {
  Metadata metadata;
  metadata.set_text("name", "x");
  EXPECT_THAT(error_from([&] { return metadata.count("name"); }),
              HasSubstr("name should hold a whole number"));
  EXPECT_THAT(error_from([&] { return metadata.real("other"); }), HasSubstr("other is missing"));
}

TEST(Safetensors, ChecksShapesAgainstOffsets) {
  const TempFolder folder;
  const auto read = [&](const std::string& entry) {
    std::string bytes;
    append(bytes, R"({"__metadata__":{},"t":{)" + entry + "}}");
    const kernels::Matrix t =
        read_safetensors(MappedFile(folder.write("m", bytes + std::string(12, 'x')))).at("t");
    return std::pair(t.rows, t.cols);
  };
  const auto error = [&](const std::string& entry) { return error_from([&] { read(entry); }); };
  EXPECT_THAT(read(R"("dtype":"BF16","shape":[2,3],"data_offsets":[0,12])"), testing::Pair(2, 3));
  EXPECT_THAT(error(R"("dtype":"F32","shape":[2,3],"data_offsets":[0,24])"), HasSubstr("truncated"));
  EXPECT_THAT(error(R"("dtype":"F16","shape":[2],"data_offsets":[0,12])"), HasSubstr("do not match"));
  EXPECT_THAT(error(R"("dtype":"F16","shape":[4294967296,4294967296],"data_offsets":[0,0])"),
              HasSubstr("impossible"));
  EXPECT_THAT(error(R"("dtype":"I8","shape":[12],"data_offsets":[0,12])"), HasSubstr("has type i8"));
}

}  // namespace
}  // namespace inferlab::engine
