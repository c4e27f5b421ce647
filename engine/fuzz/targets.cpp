// What each target does with its files.
#include <numeric>

#include "engine/convert/convert.h"
#include "engine/convert/hugging_face.h"
#include "engine/files/json.h"
#include "engine/files/safetensors.h"
#include "engine/fuzz/seeds.h"
#include "engine/model/context.h"
#include "engine/text/folder_tokenizer.h"
#include "engine/text/pre_tokenizer.h"
#include "engine/text/tokenizer.h"
#include "engine/text/utf8.h"

namespace inferlab::engine::fuzz {
namespace {

constexpr std::string_view kFirstPart = "model-00001-of-00002.gguf";
constexpr std::string_view kSecondPart = "model-00002-of-00002.gguf";
constexpr size_t kFolderVocabulary = 300;

// Not an Error, which would pass for a refusal.
void expect(bool kept, const char* promise) {
  if (!kept) throw std::logic_error(promise);
}

void decode_rows(const Tensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    std::vector<float> values(tensor.cols);
    for (size_t row = 0; row < tensor.rows; ++row) tensor.decode_row(row, values);
  }
}

void use_gguf(Folder folder) {
  const Gguf gguf = read_gguf(folder / kFirstPart);
  decode_rows(gguf.tensors);
  const Metadata& m = gguf.metadata;
  in_file(folder.string(), [&] {
    return std::tuple(m.count("count", 0), m.real("real", 0), m.flag("flag", false), m.text("text", ""),
                      m.has("texts") ? m.texts("texts").size() : 0,
                      m.has("integers") ? m.integers("integers").size() : 0,
                      m.has("reals") ? m.reals("reals").size() : 0);
  });
}

void use_model(Folder folder) {
  static const std::unique_ptr<Backend> backend = make_backend("cpu", {.isa_cap = {}, .threads = 1});
  const Model model(read_gguf(folder / "model.gguf"), *backend);
  const std::vector<Token> prompt(std::min<size_t>(3, model.config.trained_context));
  in_file(folder.string(), [&] { Context(model, {prompt.size(), 2}).evaluate(prompt); });
}

void use_folder(Folder folder) {
  const Source source = read_source(folder);
  in_file(folder.string(), [&] { convert(source, find_mix("f16"), folder / "out.gguf", 1); });
  try {
    read_config(read_gguf(folder / "out.gguf"));
  } catch (const Error& error) {
    expect(false, error.what());
  }
}

void use_settings(Folder folder) {
  with_json(folder / "config.json", [](const nlohmann::json& file) { read_settings(file); });
}

void use_safetensors(Folder folder) {
  decode_rows(read_safetensors(MappedFile(folder / "model.safetensors")));
}

void use_tokenizer(const Metadata& metadata, Folder folder) {
  const Vocabulary vocabulary = in_file(folder.string(), [&] { return read_vocabulary(metadata); });
  const Tokenizer tokenizer = in_file(folder.string(), [&] { return Tokenizer(vocabulary); });
  std::vector<Token> all(vocabulary.tokens.size() + 2);
  std::iota(all.begin(), all.end(), -1);
  const std::string text = std::string(MappedFile(folder / "text").text()) + tokenizer.decode(all);
  for (const bool special : {true, false}) {
    const std::vector<Token> tokens = tokenizer.encode(text, {special, special});
    expect(
        std::ranges::all_of(tokens, [&](Token id) { return id >= 0 && id < std::ssize(vocabulary.tokens); }),
        "every id is a token's");
    std::ignore = tokenizer.decode(tokens);
  }
  if (vocabulary.sentencepiece) return;
  std::string joined;
  PreTokenizer(find_pre_tokenizer(vocabulary.pre_tokenizer)).split(text, [&](std::string_view word) {
    joined += word;
  });
  expect(joined == mend_utf8(text), "the words make up the text");
}

void use_vocabulary(Folder folder) { use_tokenizer(read_gguf(folder / "model.gguf").metadata, folder); }

void use_folder_tokenizer(Folder folder) {
  Metadata metadata;
  read_folder_tokenizer(folder, kFolderVocabulary, metadata);
  use_tokenizer(metadata, folder);
}

}  // namespace

std::span<const Target> targets() {
  static const std::vector<Target> all{
      {"gguf", {kFirstPart, kSecondPart}, use_gguf, gguf_seeds},
      {"model", {"model.gguf"}, use_model, model_seeds},
      {"folder",
       {"config.json", "tokenizer.json", "model.safetensors", "model.safetensors.index.json", "shard"},
       use_folder,
       folder_seeds},
      {"settings", {"config.json"}, use_settings, settings_seeds},
      {"safetensors", {"model.safetensors"}, use_safetensors, safetensors_seeds},
      {"vocabulary", {"model.gguf", "text"}, use_vocabulary, vocabulary_seeds},
      {"tokenizer-json",
       {"tokenizer.json", "text", "tokenizer_config.json", "added_tokens.json", "config.json"},
       use_folder_tokenizer,
       tokenizer_json_seeds},
      {"tokenizer-model",
       {"tokenizer.model", "text", "tokenizer_config.json"},
       use_folder_tokenizer,
       tokenizer_model_seeds}};
  return all;
}

}  // namespace inferlab::engine::fuzz
