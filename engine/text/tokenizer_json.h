// The tokenizer.json of Hugging Face's tokenizers library.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/text/vocabulary.h"

namespace inferlab::engine {

bool is_byte_level(const nlohmann::json& file);

// The tokens of its model, which should be among the first `most`, without the added ones.
Vocabulary parse_tokenizer_json(const nlohmann::json& file, size_t most);

// Takes add_begin and add_end, and the tokens that they add, from the template that the file puts a text in.
void apply_template(const nlohmann::json& file, Vocabulary& vocabulary);

// Fills the vocabulary up to `size` with unused tokens.
void pad(Vocabulary& vocabulary, size_t size);

// The last token with this spelling, since added tokens come last.
std::optional<Token> find_token(const Vocabulary& vocabulary, const nlohmann::json& spelling);

}  // namespace inferlab::engine
