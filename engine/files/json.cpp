#include "engine/files/json.h"

namespace inferlab::engine {
namespace {

using nlohmann::json;

constexpr size_t kLongestText = 64 << 20;  // twice the tokenizer.json of a vocabulary of 262,144 tokens
constexpr size_t kDeepest = 64;            // the library copies, compares and prints by recursion

// Returns a bound on the number of values.
size_t check_limits(std::string_view text, size_t most_values) {
  if (text.size() > kLongestText)
    throw Error("the JSON is {} bytes long, and the limit is 64 MiB", text.size());
  size_t depth = 0;
  size_t values = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') quoted = !quoted;
    if (c == '\\') ++i;
    if (quoted) continue;
    const bool opens = c == '[' || c == '{';
    if (opens && ++depth > kDeepest) throw Error("the JSON is nested more than {} deep", kDeepest);
    if ((c == ']' || c == '}') && depth > 0) --depth;
    if ((opens || c == ',') && ++values > most_values)
      throw Error("the JSON has more than {} values", most_values);
  }
  return values;
}

// The library's destructor allocates, so to run out of memory while parsing would abort the program.
void require_memory(size_t values, size_t text_bytes) {
  constexpr size_t kValueBytes = 200;  // a member that holds a string, and room on the destructor's stack
  const size_t copied = std::min(values, kMostJsonValues);  // readers of settings may copy them once
  ::operator delete(::operator new((values + copied) * kValueBytes + 4 * text_bytes));
}

}  // namespace

json parse_json(std::string_view text, size_t most_values) {
  require_memory(check_limits(text, most_values), text.size());
  try {
    return json::parse(text);
  } catch (const json::exception& error) {
    // The message opens with the library's code for it, and ends with the last token, of any length.
    const std::string_view message = error.what();
    throw Error("not valid JSON: {}", message.substr(message.find(' ') + 1, 200));
  }
}

json read_json(const std::filesystem::path& path, size_t most_values) {
  const MappedFile file(path);
  return in_file(path.string(), [&] {
    refuse_lfs_pointer(file.text());
    return parse_json(file.text(), most_values);
  });
}

const json& field(const json& object, const char* key) {
  static const json null;
  return object.is_object() && object.contains(key) ? object[key] : null;
}

uint64_t whole_number(const json& value, std::string_view what) {
  if (!value.is_number_unsigned()) {
    throw Error("{} should be a whole number, and is {:.40}", what,
                value.is_null() ? "missing" : value.dump());
  }
  return value;
}

}  // namespace inferlab::engine
