// GGUF's key-value pairs. Values stay in their encoded form until asked for, so unknown ones are copied
// whole.
#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace inferlab::engine {

constexpr size_t kLongestList = 1 << 21;  // items under one key

// Reads little-endian values, and refuses to run past the end.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(uint64_t count, size_t each = 1);
  std::string_view string() { return take(read<uint64_t>()); }
  [[nodiscard]] std::string_view rest() const { return rest_; }

  template <class T>
  T read() {
    T value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  const char* past_end = "the file is truncated or damaged: it ends inside its header";  // the error's text

 private:
  std::string_view rest_;
};

template <class T>
  requires std::is_arithmetic_v<T>
void append(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

inline void append(std::string& out, std::string_view text) {
  append<uint64_t>(out, text.size());
  out += text;
}

class Metadata {
 public:
  void read_pair(Cursor& in);
  void write_pairs(std::string& out) const;
  [[nodiscard]] size_t size() const { return values_.size(); }
  [[nodiscard]] bool has(std::string_view key) const { return values_.contains(key); }
  [[nodiscard]] bool has_list(std::string_view key) const;

  // These throw when the key holds another type, or is missing and has no fallback.
  [[nodiscard]] uint64_t count(std::string_view key, std::optional<uint64_t> fallback = {}) const;
  [[nodiscard]] float real(std::string_view key, std::optional<float> fallback = {}) const;
  [[nodiscard]] bool flag(std::string_view key, bool fallback) const;
  [[nodiscard]] std::string_view text(std::string_view key,
                                      std::optional<std::string_view> fallback = {}) const;
  [[nodiscard]] std::vector<std::string_view> texts(std::string_view key) const;
  [[nodiscard]] std::vector<int32_t> integers(std::string_view key) const;  // of any width, or flags
  [[nodiscard]] std::vector<float> reals(std::string_view key) const;

  void set_count(const std::string& key, size_t value);
  void set_real(const std::string& key, float value);
  void set_flag(const std::string& key, bool value);
  void set_text(const std::string& key, std::string_view value);
  void set_texts(const std::string& key, std::span<const std::string> values);
  void set_integers(const std::string& key, std::span<const int32_t> values);
  void set_reals(const std::string& key, std::span<const float> values);
  void set_flags(const std::string& key, const std::vector<bool>& values);
  void erase(const std::string& key) { values_.erase(key); }
  void erase_all(std::string_view prefix);

 private:
  [[nodiscard]] Cursor find(std::string_view key) const;

  std::map<std::string, std::string, std::less<>> values_;  // the type's number, then the value
};

}  // namespace inferlab::engine
