#include "engine/text/conventions.h"

#include "engine/names.h"
#include "engine/text/pre_tokenizer.h"

namespace inferlab::engine {
namespace {

using Names = std::vector<std::string_view>;

// A token that the file names under one of `keys`, or else one that has one of `names`.
struct Role {
  Names keys;  // between "tokenizer.ggml." and "_token_id"
  Names names;
  bool ends_generation;
};

const std::vector<Role>& roles() {
  static const std::vector<Role> table{
      {{"eot"}, {}, true},
      {{"eom"}, {}, true},
      {{"fim_pad"}, {"<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"}, true},
      {{"fim_rep"}, {"<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"}, true},
      {{"fim_sep"}, {"<|file_sep|>"}, true},
      {{"fim_pre", "prefix"},
       {"<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>", "<｜fim▁begin｜>", "<PRE>", "▁<PRE>",
        "<|code_prefix|>", "<|prefix|>"},
       false},
      {{"fim_suf", "suffix"},
       {"<|fim_suffix|>", "<fim-suffix>", "<fim_suffix>", "<｜fim▁hole｜>", "<SUF>", "▁<SUF>",
        "<|code_suffix|>", "<|suffix|>"},
       false},
      {{"fim_mid", "middle"},
       {"<|fim_middle|>", "<fim-middle>", "<fim_middle>", "<｜fim▁end｜>", "<MID>", "▁<MID>",
        "<|code_middle|>", "<|middle|>"},
       false}};
  return table;
}

// Every token with one of these names ends generation.
const Names& end_names() {
  static const Names names{"<|eot_id|>",
                           "<|eom_id|>",
                           "<|im_end|>",
                           "<|end|>",
                           "<|return|>",
                           "<|call|>",
                           "<|calls|>",
                           "<|flush|>",
                           "<end_of_turn>",
                           "<|endoftext|>",
                           "<|end_of_text|>",
                           "</s>",
                           "<EOT>",
                           "_<EOT>",
                           "[EOT]",
                           "[EOS]",
                           "<end_of_utterance>",
                           "<eos>",
                           "<turn|>",
                           "<|tool_response>",
                           "<｜end▁of▁sentence｜>"};
  return names;
}

// The tokens that end in a bracket, as all the names here do.
class Bracketed {
 public:
  explicit Bracketed(const Vocabulary& v) {
    for (Token id = 0; id < std::ssize(v.tokens); ++id) {
      if (v.tokens[id].ends_with('>') || v.tokens[id].ends_with(']')) ids_.emplace(v.tokens[id], id);
    }
  }

  [[nodiscard]] std::vector<Token> named(const Names& names) const {
    std::vector<Token> found;
    for (const std::string_view name : names) {
      if (ids_.contains(name)) found.push_back(ids_.at(name));
    }
    return found;
  }

 private:
  std::map<std::string_view, Token> ids_;
};

void find_roles(const Metadata& metadata, const Bracketed& tokens, Vocabulary& v) {
  for (const Token id : tokens.named(end_names())) {
    v.kinds[id] = Vocabulary::kControl;
    v.other_ends.insert(id);
  }
  for (const Role& role : roles()) {
    std::optional<Token> id;
    for (const std::string_view key : role.keys) {
      if (!id) id = token_under(metadata, fmt::format("tokenizer.ggml.{}_token_id", key), v.tokens.size());
    }
    if (const std::vector<Token> found = tokens.named(role.names); !id && !found.empty()) {
      id = found.front();
      v.kinds[*id] = Vocabulary::kControl;
    }
    if (id && role.ends_generation) v.other_ends.insert(*id);
  }
  // In OpenAI's Harmony format and its kin, these frame the messages within a turn, and are shown.
  Names frames{"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>"};
  if (!tokens.named({"<|call|>", "<|calls|>"}).empty() &&
      !tokens.named({"<|return|>", "<|flush|>"}).empty()) {
    frames.emplace_back("<|end|>");
  }
  for (const Token id : tokens.named(frames)) {
    v.kinds[id] = Vocabulary::kUserDefined;
    v.other_ends.erase(id);
  }
}

void find_trimming(const Metadata& metadata, const Bracketed& tokens, Vocabulary& v) {
  const std::string model = lower_case(std::string(metadata.text("general.name", "")));
  const auto is = [&](std::string_view name) { return model.find(name) != std::string::npos; };
  if (is("phi-3") || is("phi3")) {
    for (Token id = 0; id < std::ssize(v.kinds); ++id) {
      if (is_special(v.kinds[id])) v.trim_after.insert(id);
    }
    for (const Token id : tokens.named({"<unk>", "<s>", "<|endoftext|>"})) v.trim_after.erase(id);
  } else if (is("modern-bert") || v.pre_tokenizer.starts_with("jina-v2-")) {
    for (const Token id : tokens.named({is("modern-bert") ? "[MASK]" : "<mask>"})) v.trim_before.insert(id);
  }
}

}  // namespace

bool adds_begin_by_default(const Vocabulary& v) {
  return v.sentencepiece || find_pre_tokenizer(v.pre_tokenizer).add_begin;
}

std::optional<Token> token_under(const Metadata& metadata, std::string_view key, size_t size) {
  const uint64_t id = metadata.count(key, size);
  return id < size ? std::optional(static_cast<Token>(id)) : std::nullopt;
}

void apply_conventions(const Metadata& metadata, Vocabulary& vocabulary) {
  const Bracketed tokens(vocabulary);
  find_roles(metadata, tokens, vocabulary);
  find_trimming(metadata, tokens, vocabulary);
}

}  // namespace inferlab::engine
