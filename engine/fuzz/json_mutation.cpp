#include "engine/fuzz/json_mutation.h"

#include "engine/files/json.h"
#include "engine/files/metadata.h"
#include "engine/fuzz/target.h"
#include "kernels/formats/random.h"

namespace inferlab::engine::fuzz {
namespace {

using nlohmann::json;

void collect(json& value, std::vector<json*>& all) {
  all.push_back(&value);
  if (!value.is_structured()) return;
  for (json& part : value) collect(part, all);
}

std::string mutate_value(std::string_view text, kernels::Random& random) {
  static const json awkward =
      json::parse(R"([null, true, false, 0, 1, 2, 3, -1, 0.5, 1e99, 1e-99, 255, 299, 300,
      65536, 2147483648, 4294967296, 9223372036854775808, 18446744073709551615, "", " ", "▁", "\u0000", "<0x00>",
      [], [[]], [0, 0], ["", ""], {}, {"": {}}])");
  json root = parse_json(text);
  std::vector<json*> all;
  collect(root, all);
  json& value = *all[random.below(all.size())];
  const json other =
      random.below(2) == 0 ? awkward[random.below(awkward.size())] : *all[random.below(all.size())];
  if (value.is_structured() && !value.empty() && random.below(2) == 0) {
    value.erase(std::next(value.begin(), static_cast<ptrdiff_t>(random.below(value.size()))));
  } else {
    value = other;
  }
  return root.dump();
}

std::string mutate_file(std::string_view file, kernels::Random& random) try {
  if (file.starts_with("{\"") || file.starts_with("{\n")) return mutate_value(file, random);
  Cursor in(file);
  std::string out;
  append(out, mutate_value(in.string(), random));
  return out.append(in.rest());
} catch (const Error&) {
  return std::string(file);
}

}  // namespace

std::string mutate_json(std::string_view input, uint64_t seed) {
  kernels::Random random(seed);
  std::vector<std::string> files = split_files(input);
  std::string& file = files[random.below(files.size())];
  file = mutate_file(file, random);
  return join_files(files);
}

}  // namespace inferlab::engine::fuzz
