#include "engine/files/metadata.h"

#include <array>
#include <bit>
#include <utility>

#include "engine/error.h"

namespace inferlab::engine {
namespace {

static_assert(std::endian::native == std::endian::little);

// NOLINTNEXTLINE(performance-enum-size): as wide as in the file
enum Type : uint32_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kArray, kU64, kI64, kF64 };
constexpr std::array<size_t, 13> kSizes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

void skip_values(Cursor& in, uint32_t type, uint64_t count, std::string_view key) {
  if (type >= kSizes.size() || type == kArray) {
    throw Error("metadata key {} has a value of unsupported type {}", key, type);
  }
  if (type != kString) in.take(count, kSizes[type]);
  for (uint64_t i = 0; type == kString && i < count; ++i) in.string();
}

void expect(Cursor& in, Type type, std::string_view key, std::string_view what) {
  if (in.read<uint32_t>() != type) throw Error("metadata key {} should hold {}", key, what);
}

std::string encode(Type type, auto... parts) {
  std::string out;
  append<uint32_t>(out, type);
  (append(out, parts), ...);
  return out;
}

std::string encode_array(Type type, const auto& values) {
  std::string out = encode(kArray, uint32_t{type}, uint64_t{values.size()});
  for (const auto& value : values) append(out, value);
  return out;
}

// Empty if the type is no integer's, or the value passes 63 bits.
std::optional<int64_t> read_integer(Cursor& in, uint32_t type) {
  // clang-format off
  switch (type) {
    case kU8:  return in.read<uint8_t>();
    case kI8:  return in.read<int8_t>();
    case kU16: return in.read<uint16_t>();
    case kI16: return in.read<int16_t>();
    case kU32: return in.read<uint32_t>();
    case kI32: return in.read<int32_t>();
    case kI64: return in.read<int64_t>();
    case kU64: if (const auto value = in.read<int64_t>(); value >= 0) return value; [[fallthrough]];
    default:   return std::nullopt;
  }
  // clang-format on
}

}  // namespace

std::string_view Cursor::take(uint64_t count, size_t each) {
  if (count > rest_.size() / each) throw Error("{}", past_end);
  const std::string_view taken = rest_.substr(0, count * each);
  rest_.remove_prefix(taken.size());
  return taken;
}

void Metadata::read_pair(Cursor& in) {
  const std::string_view key = in.string();
  constexpr size_t kLongestKey = 65535;  // from the GGUF specification
  if (key.size() > kLongestKey) {
    throw Error("the file is damaged: a metadata key is {} bytes long", key.size());
  }
  const std::string_view start = in.rest();
  auto type = in.read<uint32_t>();
  uint64_t count = 1;
  if (type == kArray) {
    type = in.read<uint32_t>();
    count = in.read<uint64_t>();
  }
  if (count > kLongestList) {
    throw Error("the file is damaged: metadata key {} claims {} items, and the limit is {}", key, count,
                kLongestList);
  }
  skip_values(in, type, count, key);
  if (!values_.emplace(key, start.substr(0, start.size() - in.rest().size())).second) {
    throw Error("metadata key {} appears twice", key);
  }
}

void Metadata::write_pairs(std::string& out) const {
  for (const auto& [key, value] : values_) {
    append(out, key);
    out += value;
  }
}

Cursor Metadata::find(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) throw Error("metadata key {} is missing", key);
  return Cursor(found->second);
}

bool Metadata::has_list(std::string_view key) const {
  return has(key) && find(key).read<uint32_t>() == kArray;
}

uint64_t Metadata::count(std::string_view key, std::optional<uint64_t> fallback) const {
  if (fallback && !has(key)) return *fallback;
  Cursor in = find(key);
  const int64_t value = read_integer(in, in.read<uint32_t>()).value_or(-1);
  if (value < 0) throw Error("metadata key {} should hold a whole number that is not negative", key);
  return value;
}

float Metadata::real(std::string_view key, std::optional<float> fallback) const {
  if (fallback && !has(key)) return *fallback;
  Cursor in = find(key);
  expect(in, kF32, key, "a 32-bit float");
  return in.read<float>();
}

bool Metadata::flag(std::string_view key, bool fallback) const {
  if (!has(key)) return fallback;
  Cursor in = find(key);
  expect(in, kBool, key, "true or false");
  return in.read<uint8_t>() != 0;
}

std::string_view Metadata::text(std::string_view key, std::optional<std::string_view> fallback) const {
  if (fallback && !has(key)) return *fallback;
  Cursor in = find(key);
  expect(in, kString, key, "a string");
  return in.string();
}

std::vector<std::string_view> Metadata::texts(std::string_view key) const {
  Cursor in = find(key);
  for (const Type type : {kArray, kString}) expect(in, type, key, "a list of strings");
  std::vector<std::string_view> values(in.read<uint64_t>());
  for (std::string_view& value : values) value = in.string();
  return values;
}

std::vector<int32_t> Metadata::integers(std::string_view key) const {
  Cursor in = find(key);
  expect(in, kArray, key, "a list of 32-bit integers");
  const auto type = in.read<uint32_t>();
  std::vector<int32_t> values(in.read<uint64_t>());
  for (int32_t& value : values) {
    const int64_t wide = read_integer(in, type == kBool ? uint32_t{kU8} : type).value_or(INT64_MAX);
    if (!std::in_range<int32_t>(wide))
      throw Error("metadata key {} should hold a list of 32-bit integers", key);
    value = static_cast<int32_t>(wide);
  }
  return values;
}

std::vector<float> Metadata::reals(std::string_view key) const {
  Cursor in = find(key);
  for (const Type type : {kArray, kF32}) expect(in, type, key, "a list of 32-bit floats");
  std::vector<float> values(in.read<uint64_t>());
  for (float& value : values) value = in.read<float>();
  return values;
}

void Metadata::set_count(const std::string& key, size_t value) {
  values_[key] = encode(kU32, static_cast<uint32_t>(value));
}
void Metadata::set_real(const std::string& key, float value) { values_[key] = encode(kF32, value); }
void Metadata::set_flag(const std::string& key, bool value) { values_[key] = encode(kBool, value); }
void Metadata::set_text(const std::string& key, std::string_view value) {
  values_[key] = encode(kString, value);
}
void Metadata::set_texts(const std::string& key, std::span<const std::string> values) {
  values_[key] = encode_array(kString, values);
}
void Metadata::set_integers(const std::string& key, std::span<const int32_t> values) {
  values_[key] = encode_array(kI32, values);
}
void Metadata::set_reals(const std::string& key, std::span<const float> values) {
  values_[key] = encode_array(kF32, values);
}
void Metadata::set_flags(const std::string& key, const std::vector<bool>& values) {
  values_[key] = encode_array(kBool, values);
}

void Metadata::erase_all(std::string_view prefix) {
  std::erase_if(values_, [&](const auto& pair) { return pair.first.starts_with(prefix); });
}

}  // namespace inferlab::engine
