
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
  const size_t rows = *rc::gen::inRange(1, 9);
  write_gguf(folder / "a.gguf", metadata,
             std::array{counting("v", "f16", 1, 5), counting("m", "q6_k", rows, 256)});

  const Gguf gguf = read_gguf(folder / "a.gguf");
  RC_ASSERT(gguf.metadata.count("count") == count);
  RC_ASSERT(gguf.metadata.flag("flag", !flag) == flag);
  RC_ASSERT(gguf.metadata.text("text") == text);
  RC_ASSERT(std::ranges::equal(gguf.metadata.texts("texts"), texts));
  RC_ASSERT(gguf.metadata.integers("integers") == integers);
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
    RC_ASSERT(tensor.data + tensor.bytes() <= gguf->file.bytes().data() + bytes.size());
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
  bytes[bytes.find(std::string("\1\0\0\0\0\0\0\0m", 9)) + 9 + 4 + 16] = 23;
  EXPECT_THAT(error(bytes), HasSubstr("tensor m has type iq4_xs"));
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
