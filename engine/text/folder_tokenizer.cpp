#include "engine/text/folder_tokenizer.h"

#include <charconv>

#include "engine/files/json.h"
#include "engine/text/conventions.h"
#include "engine/text/sentencepiece_model.h"
#include "engine/text/tokenizer_json.h"
#include "engine/text/utf8.h"

namespace inferlab::engine {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Null if the file is absent.
struct JsonFile {
  explicit JsonFile(const fs::path& file, size_t most_values = kMostJsonValues)
      : path(file), value(fs::exists(file) ? read_json(file, most_values) : json()) {}

  // Errors inside `use` name the file.
  void with(const auto& use) const {
    in_file(path, [&] { use(value); });
  }

  std::string path;
  json value;
};

// Makers forget to mark some control tokens, so llama.cpp's converter goes by their look too.
bool looks_like_control(std::string_view token) {
  const auto framed = [&](std::string_view open, std::string_view close) {
    return token.starts_with(open) && token.ends_with(close);
  };
  return framed("<|", "|>") || framed("<｜", "｜>") || framed("<unused", ">") || token == "<pad>" ||
         token == "<mask>" || token == "<2mass>" || token == "[@BOS@]";
}

// One beyond the model's rows is left out: Gemma 3's text models list a token for images there.
void add_token(Vocabulary& v, uint64_t id, const std::string& token, bool control) {
  if (id >= v.tokens.size()) return;
  v.tokens[id] = control ? token : replace_all(token, kSpaceMark, " ");
  v.kinds[id] = control ? Vocabulary::kControl : Vocabulary::kUserDefined;
  if (v.sentencepiece) v.scores[id] = -1000;
}

void add_described_token(Vocabulary& v, uint64_t id, const json& entry) {
  const std::string token = entry.at("content");
  add_token(v, id, token, field(entry, "special") == true || looks_like_control(token));
}

// Three files may list them, and the later ones here know better.
void add_tokens(const fs::path& folder, const JsonFile& tokenizer, const JsonFile& settings, Vocabulary& v) {
  JsonFile(folder / "added_tokens.json").with([&](const json& file) {
    for (const auto& [token, id] : file.items()) add_token(v, whole_number(id, "a token's id"), token, false);
  });
  tokenizer.with([&](const json& file) {
    for (const json& entry : field(file, "added_tokens")) {
      const uint64_t id = whole_number(field(entry, "id"), "a token's id");
      const bool known =
          id < v.kinds.size() && (v.kinds[id] == Vocabulary::kControl || v.kinds[id] == Vocabulary::kUnknown);
      if (!known || field(entry, "content") != v.tokens[id]) add_described_token(v, id, entry);
    }
  });
  settings.with([&](const json& file) {
    for (const auto& [key, entry] : field(file, "added_tokens_decoder").items()) {
      uint64_t id = 0;
      if (std::from_chars(key.data(), key.data() + key.size(), id).ec != std::errc()) {
        throw Error("the keys of added_tokens_decoder should be ids");
      }
      add_described_token(v, id, entry);
    }
  });
}

// tokenizer_config.json spells the tokens that have a role. Failing that, config.json gives their ids.
void assign_roles(const json& settings, const json& config, Vocabulary& v) {
  for (const auto& [role, id] : {std::pair{"bos", &v.begin_of_text},
                                 {"eos", &v.end_of_text},
                                 {"unk", &v.unknown},
                                 {"sep", &v.separator},
                                 {"pad", &v.padding},
                                 {"mask", &v.mask}}) {
    const std::string key = fmt::format("{}_token_id", role);
    for (const json* part : {&field(config, "text_config"), &config}) {
      const json& number = field(*part, key.c_str());
      if (number.is_number_unsigned() && number.get<uint64_t>() < v.tokens.size()) *id = number.get<Token>();
    }
    const json& token = field(settings, fmt::format("{}_token", role).c_str());
    if (const auto found = find_token(v, token.is_object() ? field(token, "content") : token)) *id = found;
  }
}

void read_chat_templates(const fs::path& folder, const JsonFile& settings, Metadata& metadata) {
  constexpr const char* kKey = "tokenizer.chat_template";
  constexpr size_t kLongest = 1 << 20;
  // Each name becomes a key, and the GGUF reader has limits on those.
  constexpr size_t kMostNames = 256;
  constexpr size_t kLongestName = 255;
  if (const fs::path path = folder / "chat_template.jinja"; fs::exists(path)) {
    const MappedFile file(path);
    if (file.text().size() > kLongest)
      throw Error("{}: the template passes the limit of 1 MiB", path.string());
    metadata.set_text(
        kKey, replace_all(file.text().substr(file.text().starts_with("\xef\xbb\xbf") ? 3 : 0), "\r\n", "\n"));
  }
  const auto take = [&](const json& file) {
    const json& chat = field(file, "chat_template");
    if (chat.is_string()) return metadata.set_text(kKey, chat.get<std::string>());
    if (chat.size() > kMostNames) throw Error("there are more than {} chat templates", kMostNames);
    std::vector<std::string> names;
    for (const json& choice : chat) {
      std::string name = choice.at("name");
      if (name.size() > kLongestName) throw Error("a chat template's name is {} bytes long", name.size());
      std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
      metadata.set_text(name == "default" ? kKey : fmt::format("{}.{}", kKey, names.emplace_back(name)),
                        choice.at("template").get<std::string>());
    }
    if (!names.empty()) metadata.set_texts("tokenizer.chat_templates", names);
  };
  if (!metadata.has(kKey)) JsonFile(folder / "chat_template.json").with(take);
  settings.with(take);
}

// For SentencePiece, tokenizer.model is the original, and has the scores.
Vocabulary read_tokens(const fs::path& folder, const JsonFile& tokenizer, size_t size) {
  if (const fs::path path = folder / "tokenizer.model"; fs::exists(path) && !is_byte_level(tokenizer.value)) {
    const MappedFile file(path);
    return in_file(path.string(), [&] {
      Vocabulary v = parse_sentencepiece_model(file.text());
      if (v.tokens.size() > size)
        throw Error("its {} tokens pass the model's vocabulary of {}", v.tokens.size(), size);
      return v;
    });
  }
  if (tokenizer.value.is_null())
    throw Error("{} has neither tokenizer.json nor tokenizer.model", folder.string());
  return in_file(tokenizer.path, [&] { return parse_tokenizer_json(tokenizer.value, size); });
}

}  // namespace

void read_folder_tokenizer(const fs::path& folder, size_t vocabulary_size, Metadata& metadata) {
  in_file(folder.string(), [&] { check_token_count(vocabulary_size); });
  constexpr size_t kMostValues = 1 << 22;  // twice what 262,144 tokens and their merges need
  const JsonFile tokenizer(folder / "tokenizer.json", kMostValues);
  const JsonFile settings(folder / "tokenizer_config.json");
  Vocabulary v = read_tokens(folder, tokenizer, vocabulary_size);
  pad(v, vocabulary_size);
  add_tokens(folder, tokenizer, settings, v);
  assign_roles(settings.value, JsonFile(folder / "config.json").value, v);
  v.add_begin = adds_begin_by_default(v);
  apply_template(tokenizer.value, v);
  settings.with([&](const json& file) {
    v.add_begin = value_or(field(file, "add_bos_token"), v.add_begin) && v.begin_of_text;
    v.add_end = value_or(field(file, "add_eos_token"), v.add_end) && v.end_of_text;
    v.add_space_prefix = value_or(field(file, "add_prefix_space"), v.add_space_prefix);
  });
  in_file(folder.string(), [&] { validate(v); });
  write_vocabulary(v, metadata);
  read_chat_templates(folder, settings, metadata);
}

}  // namespace inferlab::engine
