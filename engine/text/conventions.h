// What llama.cpp infers where a file is silent or wrong. Published files rely on it.
#pragma once

#include "engine/text/vocabulary.h"

namespace inferlab::engine {

bool adds_begin_by_default(const Vocabulary& vocabulary);

// The id under `key`, if it is one of `size` tokens. Files carry ids such as 4294967295 for "none".
std::optional<Token> token_under(const Metadata& metadata, std::string_view key, size_t size);

// Makes control tokens of those with well-known names, and finds those that end generation or swallow blanks.
void apply_conventions(const Metadata& metadata, Vocabulary& vocabulary);

}  // namespace inferlab::engine
