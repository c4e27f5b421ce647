#include "engine/text/tokenizer_json.h"

#include <algorithm>
#include <ranges>

#include "engine/files/json.h"
#include "engine/text/flat_map.h"
#include "engine/text/pre_tokenizer.h"
#include "engine/text/utf8.h"

namespace inferlab::engine {
namespace {

using nlohmann::json;

// The steps of a pipeline's stage, which is absent, one step, or a sequence under `list`.
std::span<const json> steps(const json& file, const char* stage, const char* list) {
  const json& value = field(file, stage);
  if (field(value, list).is_array()) return value[list].get_ref<const json::array_t&>();
  return {&value, value.is_null() ? 0U : 1U};
}
std::span<const json> pre_tokenizer_steps(const json& file) {
  return steps(file, "pre_tokenizer", "pretokenizers");
}
std::span<const json> normalizer_steps(const json& file) { return steps(file, "normalizer", "normalizers"); }

[[noreturn]] void refuse_step(std::string_view stage, const json& step) {
  throw Error("this {} is not supported: {}", stage, step.dump(-1, ' ', true).substr(0, 300));
}

std::string name_pre_tokenizer(const json& file) {
  for (const json& step : normalizer_steps(file)) {
    if (field(step, "type") != "NFC") refuse_step("normalizer", step);  // which llama.cpp leaves out too
  }
  std::vector<std::string> patterns;
  for (const json& step : pre_tokenizer_steps(file)) {
    const json& type = field(step, "type");
    const json& regex = field(field(step, "pattern"), "Regex");
    if (type == "Digits" && field(step, "individual_digits") == true) {
      patterns.emplace_back(R"(\p{N})");
    } else if (type == "Split" && field(step, "behavior") == "Isolated" && regex.is_string()) {
      patterns.push_back(regex);
    } else if (type != "ByteLevel" || field(step, "add_prefix_space") == true) {
      refuse_step("pre-tokenizer", step);
    } else if (field(step, "use_regex") != false) {
      patterns.emplace_back(kGpt2Pattern);
    }
  }
  // Llama 3 and DBRX share a pattern, and differ in whether a word that is a token skips the merges.
  const bool whole_words_first = field(file["model"], "ignore_merges") == true;
  std::string_view name;
  for (const PreTokenizerRules& rules : pre_tokenizers()) {
    if (!std::ranges::equal(rules.patterns, patterns)) continue;
    if (name.empty() || rules.whole_words_first == whole_words_first) name = rules.names.front();
  }
  if (name.empty()) refuse_step("pre-tokenizer", file["pre_tokenizer"]);
  return std::string(name);
}

// Checks that the file does no more than mark spaces, and says whether it puts one first.
bool adds_space_prefix(const json& file) {
  bool adds = false;
  for (const json& step : normalizer_steps(file)) {
    if (field(step, "type") == "Prepend" && field(step, "prepend") == kSpaceMark) {
      adds = true;
    } else if (field(field(step, "pattern"), "String") != " " || field(step, "content") != kSpaceMark) {
      refuse_step("normalizer", step);
    }
  }
  for (const json& step : pre_tokenizer_steps(file)) {
    if (field(step, "type") == "Metaspace") {
      adds |= field(step, "prepend_scheme") != "never" && field(step, "add_prefix_space") != false;
    } else if (field(field(step, "pattern"), "String") != " ") {  // Gemma splits at spaces, once none is left
      refuse_step("pre-tokenizer", step);
    }
  }
  return adds;
}

std::pair<std::string_view, std::string_view> halves(const json& merge) {
  if (merge.is_string()) return split_merge(merge.get_ref<const std::string&>());
  return {merge.at(0).get_ref<const std::string&>(), merge.at(1).get_ref<const std::string&>()};
}

// A token ranks with the first merge that makes it. llama.cpp's converter gives all one score, which loses
// the order.
void score_by_merges(const json& merges, Vocabulary& v) {
  FlatMap<std::string_view, size_t> ids(v.tokens.size());
  for (size_t id = 0; id < v.tokens.size(); ++id) ids.insert(v.tokens[id], id);
  v.scores.assign(v.tokens.size(), -static_cast<float>(merges.size()));
  std::string joined;
  for (float score = 0; const json& merge : merges) {
    const auto [left, right] = halves(merge);
    if (const size_t* id = ids.find(joined.assign(left).append(right)))
      v.scores[*id] = std::max(v.scores[*id], score);
    --score;
  }
}

}  // namespace

bool is_byte_level(const json& file) {
  return std::ranges::any_of(pre_tokenizer_steps(file),
                             [](const json& step) { return field(step, "type") == "ByteLevel"; });
}

Vocabulary parse_tokenizer_json(const json& file, size_t most) {
  const json& model = field(file, "model");
  const json& merges = field(model, "merges");
  Vocabulary v;
  v.sentencepiece = !is_byte_level(file);
  if (!field(model, "vocab").is_object() || !merges.is_array() ||
      (v.sentencepiece && field(model, "byte_fallback") != true)) {
    throw Error("only BPE is supported, either byte-level or with SentencePiece's byte fallback");
  }
  for (const auto& [token, value] : model["vocab"].items()) {
    const uint64_t id = whole_number(value, "a token's id");
    if (id >= most) throw Error("token {} lies outside the model's vocabulary of {}", id, most);
    pad(v, id + 1);
    v.tokens[id] = token;
    v.kinds[id] = v.sentencepiece && byte_of_token(token) ? Vocabulary::kByte : Vocabulary::kNormal;
  }
  if (v.sentencepiece) {
    v.add_space_prefix = adds_space_prefix(file);
    v.unknown = find_token(v, field(model, "unk_token"));
    score_by_merges(merges, v);
    return v;
  }
  v.pre_tokenizer = name_pre_tokenizer(file);
  if (merges.size() > kLongestList)
    throw Error("there are {} merges, and the limit is {}", merges.size(), kLongestList);
  const std::string space = spell_bytes(" ");
  v.merges.reserve(merges.size());
  for (const json& merge : merges) {
    const auto [left, right] = halves(merge);
    if (left.empty()) throw Error("merge {} is not a pair of tokens", v.merges.size());
    v.merges.push_back(fmt::format("{} {}", replace_all(left, " ", space), replace_all(right, " ", space)));
  }
  return v;
}

void apply_template(const json& file, Vocabulary& v) {
  const std::span processors = steps(file, "post_processor", "processors");
  const auto step =
      std::ranges::find_if(processors, [](const json& s) { return field(s, "single").is_array(); });
  if (step == processors.end() || step->at("single").size() < 2) return;
  const auto special = [&](const json& item) {
    return find_token(v, field(field(item, "SpecialToken"), "id"));
  };
  const std::optional<Token> first = special(step->at("single").front());
  const std::optional<Token> last = special(step->at("single").back());
  v.add_begin = first.has_value();
  v.add_end = last.has_value();
  if (first) v.begin_of_text = first;
  if (last) v.end_of_text = last;
}

void pad(Vocabulary& v, size_t size) {
  while (v.tokens.size() < size) {
    v.tokens.push_back(fmt::format("[PAD{}]", v.tokens.size()));
    v.kinds.push_back(Vocabulary::kUnused);
    if (v.sentencepiece) v.scores.push_back(-10000);
  }
}

std::optional<Token> find_token(const Vocabulary& v, const json& spelling) {
  if (!spelling.is_string()) return std::nullopt;
  const auto found =
      std::ranges::find(v.tokens | std::views::reverse, spelling.get_ref<const std::string&>());
  return found != v.tokens.rend() ? std::optional(static_cast<Token>(v.tokens.rend() - found - 1))
                                  : std::nullopt;
}

}  // namespace inferlab::engine
