// JSON from files that nobody has vouched for.
#pragma once

#include <nlohmann/json.hpp>

#include "engine/error.h"
#include "engine/files/mapped_file.h"

namespace inferlab::engine {

constexpr size_t kMostJsonValues = 1 << 20;  // the safetensors header of 65,536 tensors has half as many

// Refuses text that is too long, too deep or has too many values, before it builds anything.
nlohmann::json parse_json(std::string_view text, size_t most_values = kMostJsonValues);
// Errors begin with the path.
nlohmann::json read_json(const std::filesystem::path& path, size_t most_values = kMostJsonValues);

// Errors inside `use` name the file too.
void with_json(const std::filesystem::path& path, const auto& use) {
  const nlohmann::json file = read_json(path);
  in_file(path.string(), [&] { use(file); });
}

// Null when the key is absent, which Hugging Face's files treat alike.
const nlohmann::json& field(const nlohmann::json& object, const char* key);

template <class T>
T value_or(const nlohmann::json& value, const T& fallback) {
  return value.is_null() ? fallback : value.get<T>();
}

// The library's own conversion would take -1, 0.5 and 1e99 too.
uint64_t whole_number(const nlohmann::json& value, std::string_view what);

}  // namespace inferlab::engine
